package log_test

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

// harms are the ways to damage a file of a given size.
var harms = map[string]func(fs *storetest.MemFS, path string, size int64) error{
	"first byte":  func(fs *storetest.MemFS, path string, _ int64) error { return fs.Corrupt(path, 0) },
	"early byte":  func(fs *storetest.MemFS, path string, _ int64) error { return fs.Corrupt(path, 10) },
	"middle byte": func(fs *storetest.MemFS, path string, size int64) error { return fs.Corrupt(path, size/2) },
	"last byte":   func(fs *storetest.MemFS, path string, size int64) error { return fs.Corrupt(path, size-1) },
	"missing":     func(fs *storetest.MemFS, path string, _ int64) error { return fs.Remove(path) },
	"cut short": func(fs *storetest.MemFS, path string, size int64) error {
		file, err := fs.Open(path, store.ReadWrite)
		if err != nil {
			return err
		}
		return errors.Join(file.Truncate(size/2), file.Close())
	},
}

// populate leaves a stopped machine with two logs that share no segment, and some state.
func (m *machine) populate() (logs []log.ID) {
	for _, id := range m.newLogs(2) {
		m.fill(100_000, id)
		m.commit(func(r *log.Record) {
			for i := range uint64(200) {
				r.Put(fmt.Sprint("key/", id, "/", i), payload(id, i, 100))
			}
		})
		m.restart()
		logs = append(logs, id)
	}
	m.quiesce()
	m.must(m.stop())
	return logs
}

// readEverything starts the machine, lets it tidy up, and returns every error of a full read.
func (m *machine) readEverything(logs []log.ID) (errs []error) {
	if err := m.tryStart(); err != nil {
		return []error{err}
	}
	settle()
	for _, id := range logs {
		bounds, err := m.readAll(id)
		if err == nil && bounds.Bytes < 100_000 {
			m.t.Fatalf("log %d was cut to %+v in silence", id, bounds)
		}
		errs = append(errs, err)
	}
	var keys int
	err := m.Scan(ctx, "key/", func(string, []byte) bool { keys++; return true })
	if err == nil && keys != 400 {
		m.t.Fatalf("the state was cut to %d keys in silence", keys)
	}
	return slices.DeleteFunc(append(errs, err), func(err error) bool { return err == nil })
}

func (m *machine) wantNamed(errs []error, name string) {
	m.t.Helper()
	for _, err := range errs {
		if !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), name) {
			m.t.Fatalf("got error %q, want damage to %s", err, name)
		}
	}
}

func (m *machine) wantNoneDeleted(before map[string]int64) {
	m.t.Helper()
	after := m.fs.Files("data/blobs")
	for path := range before {
		if _, ok := after[path]; !ok {
			m.t.Fatalf("%s was deleted", path)
		}
	}
}

func TestDamagedBlobIsNamedAndDeletesNothing(t *testing.T) {
	for _, kind := range []string{".run", ".segment"} {
		for name, harm := range harms {
			t.Run(kind+"/"+name, func(t *testing.T) {
				inBubble(t, func(t *testing.T, m *machine) {
					logs := m.populate()
					sizes, _ := m.files(kind)
					path := slices.MaxFunc(slices.Sorted(maps.Keys(sizes)), func(a, b string) int { return int(sizes[a] - sizes[b]) })
					m.must(harm(m.fs, path, sizes[path]))
					before := m.fs.Files("data/blobs")
					errs := m.readEverything(logs)
					m.wantNamed(errs, path)
					m.wantNoneDeleted(before)
					switch unneeded := kind == ".segment" && (name == "first byte" || name == "last byte"); {
					case unneeded && len(errs) > 0:
						t.Fatalf("reads need neither a segment's header nor its directory, but got %v", errs)
					case !unneeded && len(errs) == 0, kind == ".segment" && len(errs) > 1:
						t.Fatalf("got errors %v", errs)
					}
				})
			})
		}
	}
}

func TestDamagedBlockFailsOnlyItsOwnEntries(t *testing.T) {
	inBubble(t, func(t *testing.T, m *machine) {
		id := m.populate()[0]
		sizes, _ := m.files(".segment")
		path := slices.Min(slices.Collect(maps.Keys(sizes)))
		m.must(m.fs.Corrupt(path, sizes[path]/2))
		m.start()
		var failed int
		for offset := range uint64(200) {
			if _, err := m.Read(ctx, id, offset, 1<<20, new(log.ReadBuffer)); err != nil {
				m.wantNamed([]error{err}, path)
				failed++
			}
		}
		if failed == 0 || failed > 4 {
			t.Fatalf("%d entries are unreadable, and a block holds 4", failed)
		}
	})
}

func TestMergeLeavesDamagedSegmentUntilAllOfItIsDropped(t *testing.T) {
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, m *machine) {
				logs := m.newLogs(5)
				m.fill(400_000, logs...)
				m.must(m.stop())
				sizes, total := m.files(".segment")
				path := slices.Min(slices.Collect(maps.Keys(sizes)))
				m.must(harm(m.fs, path, sizes[path]))
				m.start().commit(func(r *log.Record) { r.Drop(logs[3]); r.Drop(logs[4]) })
				settle()
				after, left := m.files(".segment")
				if _, there := after[path]; !there && name != "missing" || left > total*3/4 {
					t.Fatalf("the damaged segment is there: %t; %d bytes of %d are left", there, left, total)
				}
				m.commit(func(r *log.Record) { r.Drop(logs[0]); r.Drop(logs[1]); r.Drop(logs[2]) })
				settle()
				if after, _ := m.files(".segment"); len(after) > 0 {
					t.Fatalf("segments are left: %v", after)
				}
			})
		})
	}
}

func TestLostOrDamagedCheckpointDeletesNothing(t *testing.T) {
	const key = "log/shards/shard-0"
	for _, at := range []float64{-1, 0, 0.5, 1} {
		inBubble(t, func(_ *testing.T, m *machine) {
			logs := m.populate()
			m.start()
			m.must(m.shards.Close())
			kv := m.stores.KV()
			item, err := kv.Get(ctx, key)
			m.must(err)
			if at < 0 {
				err = kv.Delete(ctx, key, item.Revision)
			} else {
				value := slices.Clone(item.Value)
				value[int(at*float64(len(value)-1))] ^= 1
				_, err = kv.Put(ctx, key, value, item.Revision, store.Ordinary)
			}
			m.must(errors.Join(err, m.stop()))
			before := m.fs.Files("data/blobs")
			for range 2 { // the first attempt must not paper over it
				m.wantNamed([]error{errors.Join(m.readEverything(logs)...)}, key)
				m.wantNoneDeleted(before)
			}
		})
	}
}

func TestDamagedJournalIsNamed(t *testing.T) {
	for _, offset := range []int64{0, store.BlockSize + 100, 5*store.BlockSize + 100, 8*store.BlockSize + 100} {
		inBubble(t, func(_ *testing.T, m *machine) {
			m.tune = func(c *log.Config) { c.SealBytes = 1 << 20 }
			m.restart()
			id := m.NewID()
			for range 9 { // a block each; the first has a small file to itself
				m.must(m.tryAppend(1, 1000, id))
			}
			time.Sleep(2 * time.Hour) // an idle journal records its end
			m.crash((*storetest.MemFS).Kill)
			path := slices.Max(slices.DeleteFunc(slices.Collect(maps.Keys(m.fs.Files("data/journal"))), func(path string) bool {
				return filepath.Ext(path) != ".wal" || !m.startsWith(path, "WJNL")
			}))
			m.must(m.fs.Corrupt(path, offset))
			m.wantNamed([]error{m.tryStart()}, path)
		})
	}
}

func (m *machine) startsWith(path, magic string) bool {
	data, err := store.ReadFile(m.fs, path)
	m.must(err)
	return strings.HasPrefix(string(data), magic)
}

func TestBrokenFrameChainIsDamage(t *testing.T) {
	for name, forge := range map[string]func(*store.Frame){
		"wrong predecessor": func(f *store.Frame) { f.Previous++ },
		"not a record":      func(f *store.Frame) { f.Data = make([]byte, 40) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(_ *testing.T, m *machine) {
				m.must(m.tryAppend(1, 10, m.NewID()))
				journal, err := m.stores.Journal(ctx, "shard-0")
				m.must(err)
				var next store.Frame
				m.must(journal.Replay(ctx, 1, func(f store.Frame) error {
					next = store.Frame{Epoch: f.Epoch, Sequence: f.Sequence + 1, Previous: f.Checksum, Data: slices.Clone(f.Data)}
					return nil
				}))
				forge(&next)
				next.Checksum = next.Sum()
				m.must(journal.Append(ctx, []store.Frame{next}, store.Ordinary))
				m.crash((*storetest.MemFS).Kill)
				m.wantNamed([]error{m.tryStart()}, "journal of shard-0")
			})
		})
	}
}
