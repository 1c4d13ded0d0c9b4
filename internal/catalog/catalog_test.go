package catalog_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/spec"
)

func TestVersionsAndIdentity(t *testing.T) {
	s := startServer(t)
	s.expect(s.apply(topic("a", 1)), "created 1")
	first := s.Find(spec.KindTopic, name("a"))
	s.expect(s.apply(topic("a", 1)), "unchanged 1")
	s.expect(s.apply(topic("b", 1), topic("a", 2)), "created 1, configured 2")
	s.cutPower()
	s.expect(s.apply(topic("a", 2)), "unchanged 2")
	if now := s.Find(spec.KindTopic, name("a")); now.UID != first.UID || !now.Created.Equal(first.Created) || now.UID == "" {
		t.Errorf("%+v has become %+v", first, now)
	}
	check(t, s.Delete(ctx, refs(first), true))
	s.expect(s.apply(first), "created 1")
	if s.Find(spec.KindTopic, name("a")).UID == first.UID {
		t.Error("a UID is reused")
	}
}

func TestOrderOfCalls(t *testing.T) {
	s := startServer(t)
	elsewhere := table("other", "z")
	elsewhere.Name.Namespace.Project = "elsewhere"
	s.apply(table("t", "z"), topic("z", 1))
	s.expect(s.services.takeCalls(), "reconcile topic z, reconcile table t")
	s.apply(table("t", "z"), topic("z", 1), elsewhere)
	s.expect(s.services.takeCalls(), "reconcile table other")
	s.apply(topic("z", 2))
	s.expect(s.services.takeCalls(), "reconcile topic z, reconcile table t")
	s.cutPower()
	s.expect(s.services.takeCalls(), "reconcile topic z, reconcile table t, reconcile table other")
	check(t, s.Delete(ctx, refs(topic("z", 0), table("t", ""), elsewhere), true))
	s.expect(s.services.takeCalls(), "remove table other, remove table t, remove topic z")
	s.cutPower()
	s.expect(s.services.takeCalls()+s.declared(), "")
}

func TestRefusalChangesNothing(t *testing.T) {
	s := startServer(t)
	s.apply(topic("flights", 1), table("t", "flights"))
	s.services.takeCalls()
	apply := func(bad *spec.Resource) error {
		_, err := s.Apply(ctx, []*spec.Resource{topic("new", 1), topic("flights", 2), bad}, false)
		return err
	}
	_, denied := s.ApplyIf(ctx, []*spec.Resource{topic("new", 1), topic("flights", 2)}, false, func(a catalog.Applied) error {
		if a.Outcome != catalog.Created {
			return fault.Denied.Errorf("only creation")
		}
		return nil
	})
	huge := table("huge", "flights")
	huge.Spec.(*spec.Table).Time = strings.Repeat("x", 1<<20)
	for _, c := range []struct {
		err  error
		kind fault.Kind
		text string
	}{
		{apply(table("u", "missing")), fault.Invalid, "table public/default/u: spec.from.topic: no such topic"},
		{apply(topic("new", 2)), fault.Invalid, "topic public/default/new: it appears twice"},
		{apply(topic("$own", 1)), fault.Invalid, "cannot have '$'"},
		{apply(&spec.Resource{Kind: spec.KindPipeline, Name: name("p"), Spec: &spec.Pipeline{}}), fault.Invalid, "no resources of the kind"},
		{apply(huge), fault.TooLarge, "table public/default/huge"},
		{denied, fault.Denied, "topic public/default/flights"},
		{s.Delete(ctx, refs(table("t", "")), false), fault.Conflict, "data would go"},
		{s.Delete(ctx, refs(topic("flights", 0)), true), fault.Invalid, "table public/default/t: this request would break it"},
		{s.Delete(ctx, refs(table("t", ""), topic("flihgts", 0)), true), fault.NotFound, `did you mean "flights"?`},
	} {
		if _, blamed := errors.AsType[*catalog.ResourceError](c.err); !blamed || fault.KindOf(c.err) != c.kind || !strings.Contains(c.err.Error(), c.text) {
			t.Errorf("got %v, want %s: %s", c.err, c.kind, c.text)
		}
	}
	s.expect(s.services.takeCalls(), "")
	s.cutPower()
	s.expect(s.declared(), "topic flights 1, table t 1")
}

func TestUndeclaredResources(t *testing.T) {
	s := startServer(t)
	s.apply(topic("b", 1))
	for _, local := range []string{"c", "a"} {
		check(t, s.services.Reconcile(ctx, topic(local, 0))) // as a write would create it
	}
	list := func() (text string) {
		resources, err := s.List(ctx, spec.KindTopic, spec.DefaultNamespace)
		check(t, err)
		for _, resource := range resources {
			got, err := s.Get(ctx, spec.KindTopic, resource.Name)
			check(t, err)
			text += fmt.Sprint(resource.Name.Local, resource.Version, got.Version, ";")
		}
		return text
	}
	s.expect(list(), "a0 0;b1 1;c0 0;")
	s.expect(s.apply(topic("a", 1)), "configured 1")
	check(t, s.Delete(ctx, refs(topic("c", 0)), true))
	s.expect(list(), "a1 1;b1 1;")
	if _, err := s.Get(ctx, spec.KindTopic, name("c")); !errors.Is(err, fault.NotFound) {
		t.Errorf("a deleted topic gives %v", err)
	}
}

func TestConcurrentAppliesEachGetAVersion(t *testing.T) {
	s := startServer(t)
	versions := make(chan string)
	for i := range 20 {
		go func() { versions <- s.apply(topic("a", i+1)) }()
	}
	seen := map[string]bool{}
	for range 20 {
		seen[<-versions] = true
	}
	if s.expect(s.declared(), "topic a 20"); len(seen) != 20 {
		t.Errorf("the outcomes are %v", seen)
	}
}

func BenchmarkApplyAmongThousands(b *testing.B) {
	s := newServer(b, 1)
	s.start()
	defer s.stop()
	many := make([]*spec.Resource, 5000)
	for i := range many {
		many[i] = topic(fmt.Sprint("t", i), 1)
	}
	s.apply(many...)
	for hours := 2; b.Loop(); hours++ {
		s.apply(topic("t0", hours))
	}
}
