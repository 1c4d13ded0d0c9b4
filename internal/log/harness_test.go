package log_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"weir/internal/log"
	"weir/internal/log/logtest"
	"weir/internal/store"
	"weir/internal/store/local"
	"weir/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ctx = context.Background()

// machine is a disk, and the process that has it open.
type machine struct {
	t          logtest.TB
	fs         *storetest.MemFS
	wrap       func(store.Stores) store.Stores
	tune       func(*log.Config)
	count      int
	stores     store.Stores
	shards     *log.Shards
	*log.Shard // the first
}

// inBubble runs a test on a machine with one shard and a clock that moves only when all is at rest.
func inBubble(t *testing.T, test func(t *testing.T, m *machine)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		m := &machine{t: t, fs: storetest.NewMemFS(1), count: 1}
		defer m.abandon()
		test(t, m.start())
	})
}

func (m *machine) tryStart() (err error) {
	if m.stores, err = local.Open(m.fs, "data", local.SmallOptions()); err != nil {
		return err
	}
	config := logtest.Config(m.stores, m.count)
	if m.wrap != nil {
		config.Stores = m.wrap(m.stores)
	}
	if m.tune != nil {
		m.tune(&config)
	}
	if m.shards, err = log.Open(ctx, config); err != nil {
		m.abandon()
		return err
	}
	m.Shard = m.shards.All()[0]
	return nil
}

func (m *machine) start() *machine {
	m.t.Helper()
	m.must(m.tryStart())
	return m
}

func (m *machine) stop() (err error) {
	if m.shards != nil {
		err = m.shards.Close()
	}
	if m.stores != nil {
		err = errors.Join(err, m.stores.Close())
	}
	m.shards, m.stores = nil, nil
	return err
}

// abandon stops a machine whose disk may be gone.
func (m *machine) abandon() { _ = m.stop() }

// crash leaves the machine stopped, with the disk that a kill or a power cut left.
func (m *machine) crash(how func(*storetest.MemFS) *storetest.MemFS) {
	next := how(m.fs)
	m.abandon()
	m.fs = next
}

func (m *machine) restart() {
	m.t.Helper()
	m.must(m.stop())
	m.start()
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("unexpected error: %v", err)
	}
}

func (m *machine) wantKind(err, kind error) {
	m.t.Helper()
	if !errors.Is(err, kind) {
		m.t.Fatalf("got error %v, want one of kind %v", err, kind)
	}
}

// settle lets the background work finish. The time is the bubble's.
func settle() {
	time.Sleep(time.Minute)
	synctest.Wait()
}

// quiesce leaves no background work for the next start. A stop writes a run, which can make a compaction due.
func (m *machine) quiesce() {
	settle()
	m.restart()
	settle()
}

func (m *machine) try(build func(*log.Record)) error {
	var r log.Record
	build(&r)
	return m.Commit(ctx, &r)
}

func (m *machine) commit(build func(*log.Record)) {
	m.t.Helper()
	m.must(m.try(build))
}

// payload is the data that tests put at an offset of a log. It does not compress.
func payload(id log.ID, offset uint64, size int) []byte {
	random := rand.NewPCG(uint64(id), offset)
	p := make([]byte, 0, size+8)
	for len(p) < size {
		p = binary.LittleEndian.AppendUint64(p, random.Uint64())
	}
	return p[:size]
}

// tryAppend adds count entries to each log, in one record.
func (m *machine) tryAppend(count, size int, logs ...log.ID) error {
	var r log.Record
	for _, id := range logs {
		bounds, err := m.Bounds(ctx, id)
		if err != nil {
			return err
		}
		for i := range uint64(count) {
			r.Append(id, payload(id, bounds.End+i, size), 1)
		}
	}
	return m.Commit(ctx, &r)
}

// fill appends about so many bytes, spread over some logs.
func (m *machine) fill(total int, logs ...log.ID) {
	m.t.Helper()
	const count, size = 8, 500
	for range total / (count * size * len(logs)) {
		m.must(m.tryAppend(count, size, logs...))
	}
}

// readAll reads a log of payloads, and returns its bounds or the first error.
func (m *machine) readAll(id log.ID) (log.Bounds, error) {
	bounds, err := m.Bounds(ctx, id)
	var buf log.ReadBuffer
	for next := bounds.Start; next < bounds.End && err == nil; {
		var entries []log.Entry
		entries, err = m.Read(ctx, id, next, 8<<10, &buf)
		for _, e := range entries {
			if e.Offset != next || !bytes.Equal(e.Data, payload(id, next, len(e.Data))) {
				return bounds, fmt.Errorf("log %d has the wrong entry at offset %d", id, next)
			}
			next++
		}
	}
	return bounds, err
}

func (m *machine) check(id log.ID) log.Bounds {
	m.t.Helper()
	bounds, err := m.readAll(id)
	m.must(err)
	return bounds
}

func (m *machine) has(key string) bool {
	m.t.Helper()
	_, ok, err := m.Get(ctx, key)
	m.must(err)
	return ok
}

// files returns the sizes of the files whose paths end in suffix, and their sum.
func (m *machine) files(suffix string) (sizes map[string]int64, total int64) {
	sizes = map[string]int64{}
	for path, size := range m.fs.Files("data") {
		if strings.HasSuffix(path, suffix) {
			sizes[path], total = size, total+size
		}
	}
	return sizes, total
}

// countReads counts the bytes of the frames that are replayed and of what is read from blobs.
func countReads(bytes *atomic.Int64) func(store.Stores) store.Stores {
	return func(stores store.Stores) store.Stores { return countingStores{stores, bytes} }
}

type countingStores struct {
	store.Stores
	bytes *atomic.Int64
}

type countingBlobs struct {
	store.Blobs
	bytes *atomic.Int64
}

type countingJournal struct {
	store.Journal
	bytes *atomic.Int64
}

func (c countingStores) Blobs() store.Blobs { return countingBlobs{c.Stores.Blobs(), c.bytes} }

func (c countingStores) Journal(ctx context.Context, shard string) (store.Journal, error) {
	journal, err := c.Stores.Journal(ctx, shard)
	return countingJournal{journal, c.bytes}, err
}

func (c countingBlobs) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	c.bytes.Add(int64(len(p)))
	return c.Blobs.ReadAt(ctx, name, p, offset)
}

func (c countingBlobs) ReadOnce(ctx context.Context, name string, p []byte, offset int64) error {
	return c.ReadAt(ctx, name, p, offset)
}

// List is slow, as it is with many blobs, so that what follows it in the background is not counted as recovery.
func (c countingBlobs) List(ctx context.Context, prefix string) ([]string, error) {
	time.Sleep(time.Second)
	return c.Blobs.List(ctx, prefix)
}

func (c countingJournal) Replay(ctx context.Context, from uint64, yield func(store.Frame) error) error {
	return c.Journal.Replay(ctx, from, func(frame store.Frame) error {
		c.bytes.Add(int64(len(frame.Data)))
		return yield(frame)
	})
}
