package local

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"weir/internal/fault"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

// filled returns a machine with a journal of several files, whose last holds several appends of two blocks each.
func filled(t *testing.T) *machine {
	m := startMachine(t, 1, SmallOptions())
	for range 13 {
		check(t, m.append(store.Ordinary, 3000, 8<<10-3000-80))
	}
	check(t, errors.Join(m.set("a", "1", store.Ordinary), m.set("b", "2", store.Ordinary)))
	m.core().spares.preparing.Wait()
	return m
}

// ways to end a process after which every append is known to be durable.
var settledEnds = map[string]func(*machine){
	"closed": (*machine).mustStop,
	"idle": func(m *machine) {
		m.core().settle()
		m.stores.(*stores).kv.journal.settle()
		m.crash(kill)
	},
}

func expectDamaged(t *testing.T, m *machine, what string, mentions ...string) {
	t.Helper()
	defer func() { _ = m.stop() }()
	err := m.start()
	if !errors.Is(err, fault.Damaged) {
		t.Fatalf("%s: got %v, want damage", what, err)
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			t.Fatalf("%s: %q does not mention %q", what, err, mention)
		}
	}
}

// onCopy runs a test on a copy of a stopped machine's disk.
func onCopy(m *machine, test func(*machine)) {
	copied := *m
	copied.fs = m.fs.Kill().PowerCut()
	test(&copied)
}

func TestFlippedBitIsNamedOrHarmless(t *testing.T) {
	for name, end := range settledEnds {
		t.Run(name, func(t *testing.T) {
			m := filled(t)
			end(m)
			named := 0
			for path, size := range m.fs.Files("data") {
				for offset := int64(0); offset < size && path != "data/reserve"; offset++ {
					if offset%509 != 0 && (offset%store.BlockSize >= 80 || offset >= 2*store.BlockSize || offset%3 != 0) {
						continue
					}
					onCopy(m, func(m *machine) {
						check(t, m.fs.Corrupt(path, offset))
						err := m.start() // which fails the test if anything is cut or changed
						if _ = m.stop(); err == nil {
							return
						}
						if named++; !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), path) {
							t.Fatalf("a flip at %d of %s gives %v", offset, path, err)
						}
					})
				}
			}
			if named < 200 {
				t.Fatalf("only %d flips struck anything", named)
			}
		})
	}
}

func TestDamageBeforeALaterAppendIsNotATornTail(t *testing.T) {
	m := filled(t)
	paths, end := m.journalFiles(), m.core().last.End
	last := paths[len(paths)-1]
	m.crash(kill)
	if end < 7*store.BlockSize {
		t.Fatalf("the last file ends at %d, with too few appends", end)
	}
	for start := int64(store.BlockSize); start < end-2*store.BlockSize; start += 2 * store.BlockSize {
		for _, within := range []int64{0, 8, 16, 30, 100, 8191} {
			onCopy(m, func(m *machine) {
				check(t, m.fs.Corrupt(last, start+within))
				for range 2 { // the first start has not cut it away
					expectDamaged(t, m, fmt.Sprint("a flip at ", start+within), last, fmt.Sprint("offset ", start))
				}
			})
		}
		onCopy(m, func(m *machine) {
			overwrite(t, m.fs, last, make([]byte, 2*store.BlockSize), start)
			expectDamaged(t, m, "zeros", last, fmt.Sprint("offset ", start))
		})
	}
}

func TestMissingOrTruncatedFileIsNamed(t *testing.T) {
	m := filled(t)
	paths := append(m.journalFiles(), shardDir+"/head", "data/kv/head", filePath("data/kv", 1))
	m.crash(kill)
	for _, path := range paths {
		onCopy(m, func(m *machine) {
			check(t, m.fs.Remove(path))
			expectDamaged(t, m, "removing "+path, path)
		})
		sizes := []int64{0, 20}
		if strings.HasSuffix(path, fileSuffix) {
			sizes = append(sizes, store.BlockSize, m.fs.Files(path)[path]/2, m.fs.Files(path)[path]-1)
		}
		for _, size := range sizes {
			onCopy(m, func(m *machine) {
				file, err := m.fs.Open(path, store.ReadWrite)
				check(t, err)
				check(t, errors.Join(file.Truncate(size), file.Close()))
				expectDamaged(t, m, fmt.Sprint("cutting ", path, " to ", size), path)
			})
		}
	}
	for _, dir := range []string{shardDir, "data/journal", "data/kv"} {
		onCopy(m, func(m *machine) {
			check(t, store.RemoveAll(m.fs, dir))
			expectDamaged(t, m, "removing "+dir, dir)
		})
	}
	onCopy(m, func(m *machine) {
		check(t, m.fs.Rename(paths[0], paths[1]))
		expectDamaged(t, m, "one file in another's place", paths[1])
	})
}

func TestAnySubsetOfTheLastAppendIsATornTail(t *testing.T) {
	const sectors = store.BlockSize / storetest.SectorSize
	m := startMachine(t, 1, SmallOptions())
	for range 70 { // until the files are recycled, and hold stale appends at the same offsets
		check(t, errors.Join(m.append(store.Ordinary, store.BlockSize-52), m.trim(len(m.frames)-2)))
		m.core().spares.preparing.Wait()
	}
	at, path := m.core().last.End, filePath(shardDir, m.core().last.ID)
	before, err := store.ReadFile(m.fs, path)
	check(t, err)
	if at == int64(len(before)) || before[at]|before[at+1]|before[at+2] == 0 {
		t.Fatalf("offset %d of %s holds nothing stale", at, path)
	}
	check(t, m.append(store.Ordinary, store.BlockSize-52))
	m.frames = m.frames[:len(m.frames)-1]
	m.crash(kill)
	for lost := 1; lost < 1<<sectors; lost++ {
		onCopy(m, func(m *machine) {
			for i := range int64(sectors) {
				if offset := at + i*storetest.SectorSize; lost>>i&1 == 1 {
					overwrite(t, m.fs, path, before[offset:][:storetest.SectorSize], offset)
				}
			}
			check(t, m.start())
			m.mustStop()
		})
	}
}

// A writer retries with the same data, so new sectors beside a remnant's could make whole what a fence ruled out.
func TestRemnantOfATornAppendIsNeverWrittenOver(t *testing.T) {
	m := filled(t)
	m.core().settle() // so that recovery has no whole append to move
	check(t, m.append(store.Ordinary, 2000))
	last := m.core().last
	path := filePath(shardDir, last.ID)
	overwrite(t, m.fs, path, make([]byte, storetest.SectorSize), last.End-store.BlockSize+storetest.SectorSize)
	m.frames = m.frames[:len(m.frames)-1]
	m.restart(kill)
	m.mustStop() // a clean close does not make the file clean
	before, err := store.ReadFile(m.fs, path)
	check(t, errors.Join(err, m.start(), m.append(store.Ordinary, 2000), m.stop()))
	if after, err := store.ReadFile(m.fs, path); err != nil || !bytes.Equal(before, after) {
		t.Errorf("%s has changed: %v", path, err)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	m := filled(t)
	formats := map[string]store.Format{"data/layout": layoutFormat, shardDir + "/head": headFormat, m.journalFiles()[0]: journalFormat}
	m.mustStop()
	for path, format := range formats {
		onCopy(m, func(m *machine) {
			format.Version++
			overwrite(t, m.fs, path, format.AppendHeader(nil), 0)
			if err := m.start(); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), path+" has format version 2") {
				t.Errorf("a newer %s gives %v", path, err)
			}
			m.mustStop()
		})
	}
}
