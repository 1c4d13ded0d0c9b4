package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"weir/internal/fault"
	"weir/internal/store"
)

func kvContract() []contractCase {
	return []contractCase{
		{"writes are conditional", kvIsConditional},
		{"revisions are never reused", kvRevisionsRise},
		{"one of many rivals wins", kvHasOneWinner},
		{"lists a prefix in order", kvLists},
		{"a watch misses and repeats nothing", kvWatches},
	}
}

// put writes a value that the key has never had, and learns its revision even if the reply is lost.
func (s *subject) put(key, value string, revision uint64) (written uint64) {
	s.Helper()
	kv := s.stores.KV()
	err := s.persist(func() (err error) {
		written, err = kv.Put(s.Context(), key, []byte(value), revision, store.Ordinary)
		return err
	})
	if !errors.Is(err, fault.Conflict) {
		s.must(err)
	}
	s.eventually(key+" is "+value, func() bool {
		item, getErr := kv.Get(s.Context(), key)
		if getErr != nil || string(item.Value) != value {
			return false
		}
		if err == nil && item.Revision != written {
			s.Fatalf("%s was written at revision %d and read at %d", key, written, item.Revision)
		}
		written = item.Revision
		return true
	})
	return written
}

func (s *subject) delete(key string, revision uint64) {
	s.Helper()
	kv := s.stores.KV()
	if err := s.persist(func() error { return kv.Delete(s.Context(), key, revision) }); !errors.Is(err, fault.Conflict) {
		s.must(err)
	}
	s.eventually(key+" is gone", func() bool {
		_, err := kv.Get(s.Context(), key)
		return errors.Is(err, fault.NotFound)
	})
}

func kvIsConditional(s *subject) {
	refuseAll := func(revisions ...uint64) {
		for _, revision := range revisions {
			s.refused(fault.Conflict, fmt.Sprint("a put at revision ", revision), func() error {
				_, err := s.stores.KV().Put(s.Context(), "k", []byte("wrong"), revision, store.Ordinary)
				return err
			})
			s.refused(fault.Conflict, fmt.Sprint("a delete at revision ", revision), func() error {
				return s.stores.KV().Delete(s.Context(), "k", revision)
			})
		}
	}
	refuseAll(1)
	first := s.put("k", "one", 0)
	second := s.put("k", "", first)
	s.reopen()
	refuseAll(0, first, second+1)
	s.delete("k", second)
	refuseAll(first, second)
	s.put("k", "three", 0)
}

func kvRevisionsRise(s *subject) {
	var last uint64
	for i := range 120 {
		key := fmt.Sprint("k", i%3)
		revision := s.put(key, fmt.Sprint(i), 0)
		if revision <= last {
			s.Fatalf("revision %d follows %d", revision, last)
		}
		last = revision
		if s.delete(key, revision); i%40 == 0 {
			s.reopen()
		}
	}
}

func kvHasOneWinner(s *subject) {
	revision := s.put("k", "start", 0)
	var winners atomic.Int32
	var rivals sync.WaitGroup
	for i := range 8 {
		rivals.Go(func() {
			_ = s.persist(func() error { // the losers' errors are the point
				_, err := s.stores.KV().Put(s.Context(), "k", fmt.Append(nil, i), revision, store.Ordinary)
				if err == nil {
					winners.Add(1)
				}
				return err
			})
		})
	}
	if rivals.Wait(); winners.Load() > 1 {
		s.Fatalf("%d rivals won", winners.Load())
	}
	s.eventually("one rival's value is stored", func() bool {
		item, err := s.stores.KV().Get(s.Context(), "k")
		return err == nil && item.Revision > revision
	})
}

func kvLists(s *subject) {
	for _, key := range []string{"b/2", "a/1", "b/10", "b", "b/ü ../x", "c"} {
		s.put(key, "of "+key, 0)
	}
	s.delete("b/3", s.put("b/3", "gone", 0))
	s.reopen()
	s.eventually("the list is whole", func() bool {
		items, err := s.stores.KV().List(s.Context(), "b/")
		return err == nil && slices.EqualFunc(items, []string{"b/10", "b/2", "b/ü ../x"}, func(item store.Item, key string) bool {
			return item.Key == key && string(item.Value) == "of "+key
		})
	})
}

func kvWatches(s *subject) {
	ctx, cancel := context.WithCancel(s.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	seen := make(chan store.Item, patience)
	expect := func(key, value string, deleted bool, after uint64) uint64 {
		s.Helper()
		item := <-seen
		if item.Key != key || string(item.Value) != value || item.Deleted != deleted || item.Revision <= after {
			s.Fatalf("the watch yields %+v; want %s=%q, deleted %t, after revision %d", item, key, value, deleted, after)
		}
		return item.Revision
	}

	s.put("w/z", "first", 0)
	revision := s.put("w/a", "second", 0)
	watching.Go(func() { _ = s.stores.KV().Watch(ctx, "w/", func(item store.Item) { seen <- item }) }) // it ends with ctx
	expect("w/a", "second", false, expect("w/z", "first", false, 0))
	for i := range 100 {
		s.put(fmt.Sprint("x/", i), "elsewhere", 0)
		before := revision
		if revision = s.put("w/a", fmt.Sprint(i), before); expect("w/a", fmt.Sprint(i), false, before) != revision {
			s.Fatalf("the watch does not yield revision %d", revision)
		}
	}
	s.delete("w/a", revision)
	expect("w/a", "", true, revision)
}
