package local

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/fault"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

// script does some of everything, and stops at the first error.
func script(m *machine) error {
	for round := range 5 {
		for _, step := range []func() error{
			func() error { return m.append(store.Ordinary, 100) },
			func() error { return m.append(store.Ordinary, 9000, 0, 16000) },
			func() error {
				return m.set(fmt.Sprint("k", round%2), strings.Repeat("v", 1+round*30_000), store.Ordinary)
			},
			func() error { return m.append(store.Essential, 700) },
			func() error { return m.putBlob(round*9000, store.Ordinary) },
			func() error { return m.trim(len(m.frames) - 3) },
			func() error { return m.set("k1", "", store.Ordinary) },
			func() error { return m.deleteBlobs("d1") },
		} {
			if err := step(); err != nil {
				return err
			}
		}
	}
	return m.stop()
}

func TestCrashAtEveryCall(t *testing.T) {
	for name, how := range map[string]func(*storetest.MemFS) *storetest.MemFS{"power cut": powerCut, "kill": kill} {
		t.Run(name, func(t *testing.T) {
			for calls := 0; ; calls++ {
				m := newMachine(t, uint64(calls), SmallOptions())
				m.fs.CutAfter(calls)
				if m.start() == nil && script(m) == nil && !m.fs.Down() {
					return
				}
				m.crash(how)
				m.fs.CutAfter(calls % 31) // and again while it recovers
				_ = m.start()
				m.restart(how)
				check(t, errors.Join(m.putBlob(1, store.Ordinary), m.putBlob(2, store.Ordinary), m.putBlob(3, store.Ordinary)))
				m.restart(powerCut) // what was replayed stays, and so do directories that the crash left half made
				check(t, errors.Join(m.append(store.Ordinary, 10), m.stop()))
			}
		})
	}
}

// failOnce makes the nth call from now fail, and returns whether it has.
func failOnce(fsys *storetest.MemFS, n int, err error) (failed func() bool) {
	var calls atomic.Int64
	fsys.Inject(func(storetest.Op, string) error {
		if calls.Add(1) == int64(n)+1 {
			return err
		}
		return nil
	})
	return func() bool { return calls.Load() > int64(n) }
}

func TestErrorAtEveryCall(t *testing.T) {
	for _, injected := range []error{syscall.EIO, syscall.ENOSPC} {
		t.Run(injected.Error(), func(t *testing.T) {
			for calls := 0; ; calls++ {
				m := newMachine(t, uint64(calls), SmallOptions())
				failed := failOnce(m.fs, calls, injected)
				err := m.start()
				if err == nil {
					err = script(m)
				}
				if !failed() {
					check(t, err)
					return
				}
				if kind := fault.KindOf(err); err != nil && kind != fault.Unavailable && kind != fault.Full {
					t.Fatalf("call %d: %v is of the kind %q", calls, err, kind)
				}
				if m.journal == nil {
					_ = m.stop()
					check(t, m.start())
				}
				check(t, errors.Join(m.recoverJournal(), m.verifyKV(), m.append(store.Ordinary, 10), m.set("k0", "after", store.Ordinary)))
				m.restart(powerCut)
				m.mustStop()
			}
		})
	}
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := startMachine(t, rapid.Uint64().Draw(t, "seed"), SmallOptions())
		defer func() { _ = m.stop() }()
		need := func() store.Need { return store.Need(rapid.Bool().Draw(t, "essential")) }
		reboot := func(how func(*storetest.MemFS) *storetest.MemFS) {
			m.crash(how)
			if err := m.start(); errors.Is(err, fault.Full) {
				t.Fatalf("no restart on a full disk: %v", err)
			} else {
				check(t, err)
			}
		}
		// after deals with a call's error as a shard would.
		after := func(err error) {
			if kind := fault.KindOf(err); err != nil && kind != fault.Unavailable && kind != fault.Full {
				t.Fatalf("%v is of the kind %q", err, kind)
			}
			if errors.Is(err, fault.Unavailable) && (rapid.Bool().Draw(t, "dies") || m.recoverJournal() != nil) {
				reboot(kill)
			}
		}
		appendSome := func(t *rapid.T) {
			after(m.append(need(), rapid.SliceOfN(rapid.IntRange(0, 16<<10), 1, 6).Draw(t, "sizes")...))
		}
		t.Repeat(map[string]func(*rapid.T){
			"append": appendSome, "append too": appendSome, "append more": appendSome,
			"trim":   func(t *rapid.T) { after(m.trim(len(m.frames) + 1 - rapid.IntRange(0, len(m.frames)).Draw(t, "keep"))) },
			"settle": func(*rapid.T) { m.core().settle() },
			"set": func(t *rapid.T) {
				key := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "key")
				after(m.set(key, strings.Repeat(key, rapid.IntRange(0, 90_000).Draw(t, "size")), need()))
			},
			"put blob":     func(t *rapid.T) { after(m.putBlob(rapid.IntRange(0, 70_000).Draw(t, "size"), need())) },
			"delete blobs": func(t *rapid.T) { after(m.deleteBlobs(fmt.Sprint("d", rapid.IntRange(0, 2).Draw(t, "dir")))) },
			"fail":         func(t *rapid.T) { failOnce(m.fs, rapid.IntRange(0, 20).Draw(t, "call"), syscall.EIO) },
			"cut soon":     func(t *rapid.T) { m.fs.CutAfter(rapid.IntRange(0, 20).Draw(t, "calls")) },
			"fill":         func(t *rapid.T) { m.fs.SetCapacity(m.fs.Used() + rapid.Int64Range(0, 100_000).Draw(t, "room")) },
			"free":         func(*rapid.T) { m.fs.SetCapacity(0) },
			"kill":         func(*rapid.T) { reboot(kill) },
			"power cut":    func(*rapid.T) { reboot(powerCut) },
			"stop": func(*rapid.T) {
				_ = m.stop() // a planned fault may strike here
				reboot(powerCut)
			},
		})
		reboot(powerCut)
	})
}

func TestFenceMakesDurableWhatOnlyTheCacheHolds(t *testing.T) {
	for _, dies := range []bool{false, true} {
		for seed := range uint64(20) {
			m := startMachine(t, seed, SmallOptions())
			check(t, errors.Join(m.append(store.Ordinary, 10), m.append(store.Ordinary, 10)))
			m.fs.Inject(func(op storetest.Op, _ string) error {
				if op == storetest.OpSync {
					return syscall.EIO
				}
				return nil
			})
			if err := m.append(store.Ordinary, 9000); !errors.Is(err, fault.Unavailable) {
				t.Fatalf("a failed sync gives %v", err)
			}
			m.fs.Inject(nil)
			if err := m.append(store.Ordinary, 1); !errors.Is(err, fault.Unavailable) {
				t.Fatalf("an append before the fence gives %v", err)
			}
			if dies {
				m.restart(kill)
			} else {
				check(t, m.recoverJournal())
			}
			if len(m.frames) != 3 {
				t.Fatalf("the cache held the append, but %d frames were replayed", len(m.frames))
			}
			m.restart(powerCut)
			m.mustStop()
		}
	}
}
