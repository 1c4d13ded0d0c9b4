package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"pgregory.net/rapid"

	"weir/internal/fault"
	"weir/internal/log/blobtest"
	"weir/internal/store"
)

var ctx = context.Background()

func newStorage(cacheSize int) *Storage {
	return &Storage{Blobs: blobtest.Blobs{}, Cache: NewCache(cacheSize), BlockSize: 32}
}

func TestStackMatchesAMap(t *testing.T) {
	keys := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]byte{'a', 'b', 0xff}), 1, 5), func(p []byte) string { return string(p) })
	rapid.Check(t, func(t *rapid.T) {
		storage, model := newStorage(2000), map[string][]byte{}
		stack, names := Stack{Memtables: []*Memtable{{}}}, 0
		write := func(source Stack, below []*Run) {
			names++
			run, err := storage.Write(ctx, fmt.Sprint(names), store.Ordinary, source, below)
			if err != nil {
				t.Fatal(err)
			}
			stack.Runs = append([]*Run{run}, below...)
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				for key, value := range rapid.MapOf(keys, rapid.SliceOf(rapid.Byte())).Draw(t, "items") {
					stack.Memtables[0].Put(key, value)
					model[key] = value
				}
			},
			"delete": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				stack.Memtables[0].Delete(key)
				delete(model, key)
			},
			"delete prefix": func(t *rapid.T) {
				prefix := keys.Draw(t, "prefix")
				stack.Memtables[0].DeletePrefix(prefix)
				maps.DeleteFunc(model, func(key string, _ []byte) bool { return strings.HasPrefix(key, prefix) })
			},
			"freeze": func(*rapid.T) { stack.Memtables = slices.Insert(stack.Memtables, 0, new(Memtable)) },
			"flush": func(*rapid.T) {
				write(Stack{Memtables: stack.Memtables}, stack.Runs)
				stack.Memtables = []*Memtable{{}}
			},
			"compact": func(t *rapid.T) {
				count := rapid.IntRange(0, len(stack.Runs)).Draw(t, "runs")
				write(Stack{Runs: stack.Runs[:count]}, stack.Runs[count:])
			},
			"": func(t *rapid.T) {
				from := keys.Draw(t, "from")
				compare(t, stack, model, "", "")
				compare(t, stack, model, from[:len(from)/2], from)
				if storage.Cache.size > 2000 {
					t.Fatalf("the cache holds %d bytes", storage.Cache.size)
				}
			},
		})
	})
}

func compare(t *rapid.T, stack Stack, model map[string][]byte, prefix, from string) {
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key string) bool { return key < from || !strings.HasPrefix(key, prefix) })
	var got []string
	err := stack.Scan(ctx, prefix, from, func(key string, value []byte) bool {
		got = append(got, key)
		return bytes.Equal(value, model[key])
	})
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("scanned %q with error %v, want %q", got, err, want)
	}
	for _, key := range append(want, from) {
		wanted, present := model[key]
		if value, err := stack.Get(ctx, key); err != nil || present != (value != nil) || !bytes.Equal(value, wanted) {
			t.Fatalf("key %q has value %q with error %v, want %q", key, value, err, wanted)
		}
	}
}

func TestSnapshotIgnoresLaterChanges(t *testing.T) {
	var m Memtable
	m.Put("a", []byte("old"))
	snapshot := m.Snapshot()
	m.Put("a", []byte("new"))
	m.DeletePrefix("b")
	value, _ := snapshot.Get("a")
	if _, hidden := snapshot.Get("b"); string(value) != "old" || hidden {
		t.Fatal("a later change reached the snapshot")
	}
}

func TestCompactionKeepsRunsAndRewritesFew(t *testing.T) {
	const flushes = 100_000
	var runs []*Run
	var rewritten int64
	for range flushes {
		runs = slices.Insert(runs, 0, &Run{Size: 1})
		for count := PlanCompaction(runs); count > 0; count = PlanCompaction(runs) {
			merged := new(Run)
			for _, run := range runs[:count] {
				merged.Size += run.Size
			}
			runs, rewritten = slices.Replace(runs, 0, count, merged), rewritten+merged.Size
		}
		if len(runs) > 17 {
			t.Fatalf("there are %d runs", len(runs))
		}
	}
	if rewritten > 12*flushes {
		t.Fatalf("each byte was rewritten %d times", rewritten/flushes)
	}
}

func sampleRun(t testing.TB) []byte {
	storage, memtable := newStorage(0), new(Memtable)
	below, err := storage.Write(ctx, "below", store.Ordinary, Stack{}, nil)
	for i := range 20 {
		memtable.Put(fmt.Sprint("key", i), []byte("value"))
	}
	memtable.Delete("gone")
	memtable.DeletePrefix("prefix")
	if err == nil {
		_, err = storage.Write(ctx, "run", store.Ordinary, Stack{Memtables: []*Memtable{memtable}}, []*Run{below})
	}
	if err != nil {
		t.Fatal(err)
	}
	return storage.Blobs.(blobtest.Blobs)["run"]
}

func readRun(stored []byte) error {
	storage := &Storage{Blobs: blobtest.Blobs{"run": stored}, Cache: NewCache(1 << 10)}
	run, err := storage.Open(ctx, "run", int64(len(stored)))
	if err != nil {
		return err
	}
	stack := Stack{Runs: []*Run{run}}
	_, err = stack.Get(ctx, "key7")
	return errors.Join(err, stack.Scan(ctx, "", "", func(string, []byte) bool { return true }))
}

func TestEveryByteOfARunIsChecked(t *testing.T) {
	stored := sampleRun(t)
	for i := range stored {
		stored[i] ^= 0x10
		if err := readRun(stored); !errors.Is(err, fault.Damaged) {
			t.Errorf("with byte %d flipped the error is %v", i, err)
		}
		stored[i] ^= 0x10
	}
}

func FuzzRun(f *testing.F) {
	f.Add(sampleRun(f))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if err := readRun(stored); err != nil && fault.KindOf(err) == "" {
			t.Fatalf("an error has no kind: %v", err)
		}
	})
}

// FuzzBlock compresses and seals its input, to get past the checksum.
func FuzzBlock(f *testing.F) {
	f.Add(appendItem(appendItem(nil, "a", []byte("value")), "b", nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, ok := decodeBlock(store.AppendChecksum(s2.Encode(nil, data), 0))
		for i := 0; ok && i < len(b.starts); i++ {
			key, _ := b.item(i)
			if b.child(i); b.search(string(key)) > len(b.starts) {
				t.Fatal("a search left the block")
			}
		}
	})
}
