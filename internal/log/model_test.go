package log_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

// shardModel is what a shard should hold.
type shardModel struct {
	ids   []log.ID
	logs  map[log.ID]*logModel
	state map[string][]byte
	blobs map[string]bool // kept, or else dropped
}

type logModel struct {
	entries []log.Entry // trimmed ones too
	start   uint64
	dropped bool
}

// attempt is a record, what it does to the model, and how it went.
type attempt struct {
	shard   int
	record  log.Record
	marker  string // a key that it puts, which tells whether it was applied
	effects []func(*shardModel)
	chained bool
	err     error
}

type world struct {
	*machine
	t       *rapid.T
	random  *rand.Rand
	models  []*shardModel
	records int
	hostile bool
	seenIDs map[log.ID]bool
}

// TestModel checks, through faults of every kind, that what was acknowledged is there, that what was refused is not,
// and that a record of unknown outcome is there whole or not at all.
//
// A seed fixes the records and the faults, but not the order in which the shards' goroutines run. So the first failure
// logs the disk's history, and from then on each case is run many times, which lets rapid confirm and shrink it.
// To see it again, add -cpu 1 -count 20 to the command that rapid prints.
func TestModel(t *testing.T) {
	for _, shards := range []int{1, 4} {
		for _, hostile := range []bool{false, true} {
			t.Run(fmt.Sprintf("shards=%d,hostile=%t", shards, hostile), func(t *testing.T) {
				t.Parallel()
				checkModel(t, shards, hostile)
			})
		}
	}
}

var actions = map[string]func(*world){
	"write": (*world).write, "write more": (*world).write, "write again": (*world).write, "verify": (*world).verify,
	"rest": func(*world) { settle() }, "restart": (*world).reopen, "crash": (*world).crashWhileWriting,
	"fail": (*world).failWhileWriting, "fill the disk": (*world).writeToFullDisk,
}

func checkModel(outer *testing.T, shards int, hostile bool) {
	const runsAfterFailure = 20
	runs := 1
	rapid.Check(outer, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		names := rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(actions))), 4, 30).Draw(t, "actions")
		for range runs {
			rapid.SyncTest(t, func(t *rapid.T) {
				w := newWorld(t, seed, shards, hostile)
				defer w.abandon()
				defer func() {
					if t.Failed() && runs == 1 {
						runs = runsAfterFailure
						outer.Logf("seed %d and actions %q failed after:\n%s", seed, names, w.fs.History())
					}
				}()
				w.run(names)
			})
		}
	})
}

func newWorld(t *rapid.T, seed uint64, shards int, hostile bool) *world {
	w := &world{
		machine: &machine{t: t, fs: storetest.NewMemFS(seed), count: shards},
		t:       t, random: rand.New(rand.NewPCG(seed, 0)), hostile: hostile, seenIDs: map[log.ID]bool{},
	}
	if hostile {
		w.wrap = func(s store.Stores) store.Stores { return storetest.Hostile(s, w.random.Uint64()) }
	}
	for range shards {
		w.models = append(w.models, &shardModel{logs: map[log.ID]*logModel{}, state: map[string][]byte{}, blobs: map[string]bool{}})
	}
	return w
}

func (w *world) run(names []string) {
	w.start()
	for _, name := range names {
		actions[name](w)
	}
	w.verify()
	w.verifyNoLeaks()
}

func (w *world) write() {
	attempts := w.burst()
	for _, a := range attempts {
		if a.err != nil && !w.hostile && !errors.Is(a.err, fault.Invalid) {
			w.t.Fatalf("a record failed on sound stores: %v", a.err)
		}
	}
	w.resolve(attempts)
}

func (w *world) reopen() {
	w.must(w.stop())
	w.start()
}

func (w *world) crashWhileWriting() {
	w.fs.CutAfter(w.random.IntN(60))
	attempts := w.burst()
	time.Sleep(time.Duration(w.random.IntN(100)) * time.Millisecond) // so that the cut may fall in a merge
	for {
		if w.random.IntN(2) == 0 {
			w.crash((*storetest.MemFS).Kill)
		} else {
			w.crash((*storetest.MemFS).PowerCut)
		}
		if w.random.IntN(3) > 0 {
			break
		}
		w.fs.CutAfter(w.random.IntN(40)) // and again, during recovery
		_ = w.tryStart()
	}
	w.start()
	w.resolve(attempts)
}

func (w *world) failWhileWriting() {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
	w.fs.Inject(func(storetest.Op, string) error {
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(25) == 0 {
			return syscall.EIO
		}
		return nil
	})
	attempts := w.burst()
	time.Sleep(100 * time.Millisecond)
	w.fs.Inject(nil)
	settle()
	w.resolve(attempts)
}

func (w *world) writeToFullDisk() {
	w.fs.SetCapacity(w.fs.Used() + w.random.Int64N(50<<10))
	attempts := w.burst()
	w.resolve(attempts)
	w.verify()
	w.fs.SetCapacity(0)
	settle()
}

// burst submits records without waiting for the ones before, and waits for all.
func (w *world) burst() []*attempt {
	attempts := make([]*attempt, 1+w.random.IntN(12))
	chains := make([]log.Chain, len(w.models))
	answered := make([][]*attempt, len(w.models))
	var pending sync.WaitGroup
	for i := range attempts {
		a := w.newAttempt()
		if a.chained {
			a.record.Chain(&chains[a.shard])
		}
		attempts[i] = a
		pending.Add(1)
		w.shards.All()[a.shard].Submit(&a.record, func(err error) {
			a.err, answered[a.shard] = err, append(answered[a.shard], a)
			pending.Done()
		})
		if w.random.IntN(3) == 0 {
			pending.Wait()
		}
	}
	pending.Wait()
	for shard, got := range answered {
		if want := slices.DeleteFunc(slices.Clone(attempts), func(a *attempt) bool { return a.shard != shard }); !slices.Equal(got, want) {
			w.t.Fatalf("shard %d answered out of order", shard)
		}
	}
	return attempts
}

func (w *world) newAttempt() *attempt {
	w.records++
	a := &attempt{shard: w.random.IntN(1 + w.random.IntN(len(w.models))), marker: fmt.Sprint("record/", w.records), chained: w.random.IntN(2) == 0}
	if w.random.IntN(4) == 0 {
		a.record.Essential()
	}
	var appends int
	for range w.random.IntN(10) {
		switch choice := w.random.IntN(40); {
		case choice < 22:
			w.addAppend(a, appends)
			appends++
		case choice < 26:
			w.addTrim(a, choice == 22 && w.random.IntN(2) == 0)
		case choice < 39:
			w.addStateChange(a)
		default:
			w.addBlobChange(a)
		}
	}
	a.record.Put(a.marker, nil) // last, so that it is in the last frame
	a.effects = append(a.effects, func(m *shardModel) { m.state[a.marker] = nil })
	return a
}

func (w *world) pickLog(shard int) log.ID {
	m := w.models[shard]
	m.ids = slices.DeleteFunc(m.ids, func(id log.ID) bool { return m.logs[id].dropped && w.random.IntN(2) == 0 })
	if len(m.ids) < 4 {
		id := w.shards.All()[shard].NewID()
		if w.seenIDs[id] {
			w.t.Fatalf("id %d was reused", id)
		}
		w.seenIDs[id], m.ids, m.logs[id] = true, append(m.ids, id), &logModel{}
	}
	return m.ids[w.random.IntN(len(m.ids))]
}

func (w *world) data() []byte {
	limit := []int{1, 40, 40, 400, 400, 3000, 3000, 24000}[w.random.IntN(8)] // the largest span frames
	return payload(0, w.random.Uint64(), w.random.IntN(limit))
}

func (w *world) addAppend(a *attempt, index int) {
	id, data, count := w.pickLog(a.shard), w.data(), w.random.Uint32N(300)
	a.record.Append(id, data, count)
	a.effects = append(a.effects, func(m *shardModel) {
		l := m.logs[id]
		offset := uint64(len(l.entries))
		if l.dropped || a.err == nil && a.record.Offset(index) != offset {
			w.t.Fatalf("an append to log %d (dropped: %t) did not get offset %d", id, l.dropped, offset)
		}
		l.entries = append(l.entries, log.Entry{Offset: offset, Count: count, Data: data})
	})
}

func (w *world) addTrim(a *attempt, drop bool) {
	id := w.pickLog(a.shard)
	if drop {
		a.record.Drop(id)
		a.effects = append(a.effects, func(m *shardModel) { *m.logs[id] = logModel{dropped: true} })
		return
	}
	before := w.random.Uint64N(uint64(len(w.models[a.shard].logs[id].entries) + 3))
	a.record.Trim(id, before)
	a.effects = append(a.effects, func(m *shardModel) {
		l := m.logs[id]
		l.start = max(l.start, min(before, uint64(len(l.entries))))
	})
}

func (w *world) addStateChange(a *attempt) {
	key := fmt.Sprintf("k/%o", w.random.IntN(100))
	switch w.random.IntN(10) {
	case 0:
		prefix := key[:min(len(key), 2+w.random.IntN(3))]
		a.record.DeletePrefix(prefix)
		a.effects = append(a.effects, func(m *shardModel) {
			maps.DeleteFunc(m.state, func(key string, _ []byte) bool { return strings.HasPrefix(key, prefix) })
		})
	case 1, 2:
		a.record.Delete(key)
		a.effects = append(a.effects, func(m *shardModel) { delete(m.state, key) })
	default:
		value := w.data()
		a.record.Put(key, value)
		a.effects = append(a.effects, func(m *shardModel) { m.state[key] = value })
	}
}

func (w *world) addBlobChange(a *attempt) {
	shard, blobs := w.shards.All()[a.shard], w.models[a.shard].blobs
	if names := slices.Sorted(maps.Keys(blobs)); len(names) > 1 && w.random.IntN(2) == 0 {
		name := names[w.random.IntN(len(names))]
		a.record.DropBlob(name)
		a.effects = append(a.effects, func(m *shardModel) { m.blobs[name] = false })
	} else if name := shard.NewBlobName("test"); putBlob(shard, name) == nil {
		a.record.KeepBlob(name)
		a.effects = append(a.effects, func(m *shardModel) { m.blobs[name] = true })
	}
}

func putBlob(shard *log.Shard, name string) error {
	return shard.Blobs().Put(ctx, name, store.Ordinary, func(w io.Writer) error {
		_, err := io.WriteString(w, name)
		return err
	})
}

// resolve brings the model up to date, asking the state about the records of unknown outcome.
func (w *world) resolve(attempts []*attempt) {
	failed, lost := map[int]bool{}, map[int]bool{} // by shard, of its chain
	for _, a := range attempts {
		_, applied, err := w.shards.All()[a.shard].Get(ctx, a.marker)
		w.must(err)
		if applied != (a.err == nil) && !errors.Is(a.err, fault.Unavailable) {
			w.t.Fatalf("%s ended with error %v, but applied is %t", a.marker, a.err, applied)
		}
		if a.chained {
			if failed[a.shard] && a.err == nil || lost[a.shard] && applied {
				w.t.Fatalf("%s went on after a gap in its chain", a.marker)
			}
			failed[a.shard], lost[a.shard] = a.err != nil, !applied
		}
		for _, effect := range a.effects {
			if applied {
				effect(w.models[a.shard])
			}
		}
	}
}

func (w *world) verify() {
	for i, shard := range w.shards.All() {
		m := w.models[i]
		w.verifyState(shard, m.state)
		for _, id := range slices.Sorted(maps.Keys(m.logs)) {
			w.verifyLog(shard, id, m.logs[id])
		}
		for name, kept := range m.blobs {
			if kept {
				w.must(shard.Blobs().ReadAt(ctx, name, make([]byte, len(name)), 0))
			}
		}
	}
}

func (w *world) verifyState(shard *log.Shard, want map[string][]byte) {
	var keys []string
	w.must(shard.Scan(ctx, "", func(key string, value []byte) bool {
		got, ok, err := shard.Get(ctx, key)
		if w.must(err); !ok || !bytes.Equal(value, want[key]) || !bytes.Equal(got, value) {
			w.t.Fatalf("key %q has the wrong value", key)
		}
		keys = append(keys, key)
		return true
	}))
	if wantKeys := slices.Sorted(maps.Keys(want)); !slices.Equal(keys, wantKeys) {
		w.t.Fatalf("the state has keys %q, want %q", keys, wantKeys)
	}
}

func totals(entries []log.Entry) (messages, bytes uint64) {
	for _, e := range entries {
		messages, bytes = messages+uint64(e.Count), bytes+uint64(len(e.Data))
	}
	return messages, bytes
}

func (w *world) verifyLog(shard *log.Shard, id log.ID, l *logModel) {
	want := log.Bounds{Start: l.start, End: uint64(len(l.entries))}
	want.Messages, want.Bytes = totals(l.entries)
	if got, err := shard.Bounds(ctx, id); got != want || err != nil {
		w.t.Fatalf("log %d has bounds %+v (error %v), want %+v", id, got, err, want)
	}
	var buf log.ReadBuffer
	for _, outside := range []uint64{want.Start - 1, want.End + 1} {
		_, err := shard.Read(ctx, id, outside, 1, &buf)
		w.wantKind(err, fault.NotFound)
	}
	for next := want.Start; next < want.End; {
		maxBytes := w.random.IntN(10_000)
		entries, err := shard.Read(ctx, id, next, maxBytes, &buf)
		if _, size := totals(entries); err != nil || len(entries) == 0 || len(entries) > 1 && size > uint64(maxBytes) {
			w.t.Fatalf("reading %d bytes at %d of log %d gave %d entries of %d bytes and error %v", maxBytes, next, id, len(entries), size, err)
		}
		for _, got := range entries {
			e := &l.entries[next]
			if e.Time == 0 { // learnt at the first read, and never to change
				e.Time = got.Time
			}
			if got.Offset != next || got.Count != e.Count || !bytes.Equal(got.Data, e.Data) || got.Time != e.Time || next > 0 && e.Time < l.entries[next-1].Time {
				w.t.Fatalf("log %d has the wrong entry at offset %d", id, next)
			}
			next++
		}
	}
	if want.Start < want.End {
		w.verifySeeks(shard, id, l)
	}
}

func (w *world) verifySeeks(shard *log.Shard, id log.ID, l *logModel) {
	kept := l.entries[l.start:]
	for range 3 {
		e := kept[w.random.IntN(len(kept))]
		at := e.Time + w.random.Int64N(3) - 1
		want := l.start + uint64(sort.Search(len(kept), func(i int) bool { return kept[i].Time >= at }))
		if got, err := shard.OffsetAt(ctx, id, at); got != want || err != nil {
			w.t.Fatalf("log %d has offset %d at time %d (error %v), want %d", id, got, at, err, want)
		}
		wantMessages, wantBytes := totals(l.entries[:e.Offset])
		if messages, bytes, err := shard.TotalsAt(ctx, id, e.Offset); messages != wantMessages || bytes != wantBytes || err != nil {
			w.t.Fatalf("log %d has totals %d and %d at %d (error %v), want %d and %d", id, messages, bytes, e.Offset, err, wantMessages, wantBytes)
		}
	}
}

// verifyNoLeaks drops every log and blob, and checks that only a few runs are left of them, whatever went before.
func (w *world) verifyNoLeaks() {
	w.wrap = nil
	w.reopen()
	for i, shard := range w.shards.All() {
		var r log.Record
		for id := range w.models[i].logs {
			r.Drop(id)
		}
		for name := range w.models[i].blobs {
			r.DropBlob(name)
		}
		w.must(shard.Commit(ctx, &r))
	}
	settle()
	segments, _ := w.files(".segment")
	blobs, _ := w.files(".test")
	if runs, _ := w.files(".run"); len(segments)+len(blobs) > 0 || len(runs) > 10*len(w.models) {
		w.t.Fatalf("files are left: %v %v %v", segments, blobs, runs)
	}
}
