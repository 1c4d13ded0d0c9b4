package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/store"
	"weir/internal/store/storetest"
)

// inBubble runs a test on a fake clock, which moves only when every goroutine waits.
func inBubble(t *testing.T, test func(t *testing.T, s *server)) {
	synctest.Test(t, func(t *testing.T) { test(t, startServer(t)) })
}

func letRetriesRun() {
	time.Sleep(5 * time.Second)
	synctest.Wait()
}

func (s *server) status(resource *spec.Resource) string {
	status, err := s.Status(ctx, resource)
	check(s.t, err)
	return fmt.Sprint(status)
}

func TestFailedReconcileIsShownAndRetried(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server) {
		s.services.fail("reconcile topic a", fault.Full.Errorf("no room"))
		_, err := s.Apply(ctx, []*spec.Resource{topic("a", 1), topic("b", 1)}, false)
		if !errors.Is(err, fault.Full) || !strings.Contains(err.Error(), "stored but not yet in effect") {
			t.Fatal(err)
		}
		s.cutPower()
		s.expect(s.status(topic("a", 1))+s.status(topic("b", 1)), "{Failing no room}fine")
		s.expect(s.apply(topic("c", 1)), "created 1")

		s.services.takeCalls()
		time.Sleep(time.Minute)
		if attempts := strings.Count(s.services.takeCalls(), "reconcile"); attempts < 50 || attempts > 80 {
			t.Errorf("%d attempts in a minute", attempts)
		}
		s.services.fail("reconcile topic a", nil)
		letRetriesRun()
		s.expect(s.status(topic("a", 1)), "fine")

		s.services.takeCalls()
		changes := s.fs.Changes()
		time.Sleep(10 * time.Minute)
		if s.expect(s.services.takeCalls(), ""); s.fs.Changes() != changes {
			t.Error("an idle catalog writes")
		}
	})
}

func TestFailedRemoveGoesOnAcrossRestarts(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server) {
		s.apply(topic("a", 1), table("t", "a"))
		s.services.fail("remove table t", fault.Unavailable.Errorf("not now"))
		for range 2 {
			if err := s.Delete(ctx, refs(table("t", "")), true); !errors.Is(err, fault.Unavailable) {
				t.Fatal(err)
			}
			s.cutPower()
		}
		if _, err := s.Apply(ctx, []*spec.Resource{table("t", "a")}, false); !errors.Is(err, fault.Conflict) {
			t.Fatalf("reusing the name gives %v", err)
		}
		s.expect(s.declared(), "topic a 1")
		s.services.fail("remove table t", nil)
		if letRetriesRun(); len(s.services.snapshot()) != 1 {
			t.Fatalf("still running: %v", s.services.snapshot())
		}
		s.expect(s.apply(table("t", "a")), "created 1")
	})
}

func TestVanishedKeyDeletesNoDataAndBlocksNoRequest(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server) {
		s.apply(topic("a", 1), table("t", "a"))
		item, err := s.stores.KV().Get(ctx, "catalog/Topic/public/default/a")
		check(t, errors.Join(err, s.stores.KV().Delete(ctx, item.Key, item.Revision)))
		letRetriesRun()
		s.expect(s.declared(), "table t 1")
		s.cutPower()
		s.expect(s.apply(topic("b", 1)), "created 1") // although table t is now broken
		if calls := s.services.takeCalls(); strings.Contains(calls, "remove") {
			t.Error(calls)
		}
	})
}

func TestUnreadableRecordStopsTheStart(t *testing.T) {
	for value, want := range map[string]fault.Kind{
		"{": fault.Damaged, "{}": fault.Damaged,
		`{"resource":{"apiVersion":"weir.dev/v1","kind":"Topic","metadata":{"name":"b","namespace":"public/default"},"spec":{}}}`: fault.Damaged,
		`{"resource":{"apiVersion":"weir.dev/v2","kind":"Topic"}}`:                                                                fault.Invalid,
	} {
		s, key := startServer(t), "catalog/Topic/public/default/a"
		_, err := s.stores.KV().Put(ctx, key, []byte(value), 0, store.Ordinary)
		check(t, err)
		if _, err := catalog.Open(ctx, catalog.Config{KV: s.stores.KV()}); fault.KindOf(err) != want || !strings.Contains(err.Error(), key) {
			t.Errorf("%s gives %v", value, err)
		}
	}
}

// brittleKV ends its first watch when told to.
type brittleKV struct {
	store.KV
	broken context.Context
}

func (k brittleKV) Watch(ctx context.Context, prefix string, yield func(store.Item)) error {
	if k.broken.Err() == nil {
		ctx = k.broken
	}
	return k.KV.Watch(ctx, prefix, yield)
}

func TestChangesMadeElsewhereAreFollowed(t *testing.T) {
	inBubble(t, func(t *testing.T, s *server) {
		broken, breakWatch := context.WithCancel(ctx)
		other := newServer(t, 1)
		other.stores, other.wrap = s.stores, func(stores store.Stores) store.KV { return brittleKV{stores.KV(), broken} }
		other.startCatalog()
		defer other.Close()
		s.apply(topic("a", 1), topic("b", 1))
		synctest.Wait()
		if len(other.services.snapshot()) != 2 {
			t.Fatalf("running: %v", other.services.snapshot())
		}
		breakWatch()
		synctest.Wait()
		check(t, s.Delete(ctx, refs(topic("a", 0)), true))
		s.apply(topic("b", 2))
		other.expect(other.apply(topic("b", 3)), "configured 3")
		other.expect(other.declared(), "topic b 3")
	})
}

func TestFullDisk(t *testing.T) {
	s := startServer(t)
	s.apply(topic("a", 1), topic("b", 1))
	fill := func(need store.Need) {
		s.fs.SetCapacity(s.fs.Used())
		for i, err := 0, error(nil); err == nil; i++ {
			err = s.stores.Blobs().Put(ctx, fmt.Sprint(need, i), need, func(w io.Writer) error {
				_, err := w.Write(make([]byte, 4000))
				return err
			})
		}
	}
	fill(store.Ordinary)
	if _, err := s.Apply(ctx, []*spec.Resource{topic("c", 1)}, false); !errors.Is(err, fault.Full) {
		t.Fatalf("an apply gives %v", err)
	}
	s.expect(s.apply(topic("a", 1)), "unchanged 1")
	check(t, s.Delete(ctx, refs(topic("a", 0)), true))
	fill(store.Essential)
	s.cutPower()
	s.expect(s.declared(), "topic b 1")
	s.fs.SetCapacity(0)
	s.expect(s.apply(topic("c", 1)), "created 1")
}

// TestAgainstModel checks that whatever is acknowledged holds, on a store that loses replies and power.
func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, runModel) })
}

func runModel(t *rapid.T) {
	seed := rapid.Uint64().Draw(t, "seed")
	s := newServer(t, seed)
	s.wrap = func(stores store.Stores) store.KV { seed++; return storetest.Hostile(stores, seed).KV() }
	s.start()
	defer func() { s.stop() }()
	type state struct {
		retention spec.Duration
		version   uint64
	}
	stateOf := func(resource *spec.Resource) state {
		if resource == nil {
			return state{}
		}
		return state{*resource.Spec.(*spec.Topic).Retention, resource.Version}
	}
	model := map[string]state{"a": {}, "b": {}, "c": {}}
	for range 15 {
		next, deleting := maps.Clone(model), rapid.Bool().Draw(t, "deleting")
		var resources []*spec.Resource
		for _, local := range rapid.SliceOfNDistinct(rapid.SampledFrom(slices.Sorted(maps.Keys(model))), 1, 3, rapid.ID).Draw(t, "names") {
			resource := topic(local, rapid.IntRange(1, 2).Draw(t, "hours"))
			if deleting && model[local].version == 0 {
				continue
			}
			if resources = append(resources, resource); deleting {
				next[local] = state{}
			} else if retention := stateOf(resource).retention; retention != model[local].retention {
				next[local] = state{retention, model[local].version + 1}
			}
		}
		cut := rapid.IntRange(0, 3).Draw(t, "cut") == 0
		if cut {
			s.fs.CutAfter(rapid.IntRange(0, 20).Draw(t, "calls"))
		}
		var err error
		if deleting {
			err = s.Delete(ctx, refs(resources...), true)
		} else {
			_, err = s.Apply(ctx, resources, false)
		}
		if !s.fs.Down() {
			check(t, err)
		}
		if cut {
			s.cutPower()
		}
		for local := range model {
			got, running := stateOf(s.Find(spec.KindTopic, name(local))), stateOf(s.services.snapshot()["topic "+local])
			if got != next[local] && (err == nil || got != model[local]) || running != got {
				t.Fatalf("after %v, %s is %v and runs as %v; it was %v and should be %v", err, local, got, running, model[local], next[local])
			}
			model[local] = got
		}
	}
}
