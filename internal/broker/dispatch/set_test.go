package dispatch

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSetAgreesWithAMap(t *testing.T) {
	// Offsets crowd around the edges of words and pages.
	offsets := rapid.Custom(func(t *rapid.T) uint64 {
		edge := rapid.SampledFrom([]uint64{2, 64, PageSize, 2 * PageSize, 3*PageSize - 64, 5 * PageSize}).Draw(t, "edge")
		return edge - 2 + rapid.Uint64Range(0, 4).Draw(t, "near")
	})
	rapid.Check(t, func(t *rapid.T) {
		var s set
		model := map[uint64]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				from := offsets.Draw(t, "from")
				for i := range rapid.SampledFrom([]uint64{1, 3, 70, PageSize + 5}).Draw(t, "run") {
					s.add(from + i)
					model[from+i] = true
				}
			},
			"remove": func(t *rapid.T) {
				offset := offsets.Draw(t, "offset")
				if s.remove(offset) != model[offset] {
					t.Fatalf("remove(%d) should report %t", offset, model[offset])
				}
				delete(model, offset)
			},
			"removeBelow": func(t *rapid.T) {
				limit := offsets.Draw(t, "limit")
				s.removeBelow(limit)
				maps.DeleteFunc(model, func(offset uint64, _ bool) bool { return offset < limit })
			},
			"": func(t *rapid.T) {
				want := slices.Sorted(maps.Keys(model))
				if got := slices.Collect(s.all()); !slices.Equal(got, want) || s.size != len(want) {
					t.Fatalf("the set of size %d has %v, want %v", s.size, got, want)
				}
				if slices.ContainsFunc(s.pages, func(p Page) bool { return p.Empty() }) {
					t.Fatal("an empty page is kept")
				}
				from := offsets.Draw(t, "from")
				absent := from
				for model[absent] {
					absent++
				}
				if s.has(from) != model[from] || s.nextAbsent(from) != absent {
					t.Fatalf("from %d: has %t, next absent %d, want %d", from, s.has(from), s.nextAbsent(from), absent)
				}
			},
		})
	})
}
