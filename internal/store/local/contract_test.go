package local

import (
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"weir/internal/store"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func mustOpen(t failer, fsys store.FS, dir string, options Options) store.Stores {
	t.Helper()
	stores, err := Open(fsys, dir, options)
	check(t, err)
	return stores
}

func TestContractOnDisk(t *testing.T) {
	for name, options := range map[string]Options{"small": SmallOptions(), "default": {MaxFrameSize: 3 << 20}} {
		t.Run(name, func(t *testing.T) {
			storetest.RunContract(t, func(t *testing.T) storetest.Opener {
				dir := t.TempDir()
				return func() store.Stores { return mustOpen(t, store.OS, dir, options) }
			})
		})
	}
}

func TestContractAcrossPowerCuts(t *testing.T) {
	storetest.RunContract(t, func(t *testing.T) storetest.Opener {
		fsys := storetest.NewMemFS(1)
		return func() store.Stores {
			fsys = fsys.PowerCut()
			return mustOpen(t, fsys, "data", SmallOptions())
		}
	})
}

func TestContractOfHostileDrivers(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			storetest.RunContract(t, func(t *testing.T) storetest.Opener {
				fsys, opened := storetest.NewMemFS(seed), seed<<32
				return func() store.Stores {
					opened++
					return storetest.Hostile(mustOpen(t, fsys, "data", SmallOptions()), opened)
				}
			})
		})
	}
}
