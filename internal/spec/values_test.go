package spec_test

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir/internal/spec"
)

func TestDurationText(t *testing.T) {
	for text, want := range map[string]string{
		"24h": "24h", "1d": "24h", "168h": "7d", "1d12h": "36h", "90s": "1m30s", "600s": "10m", "0": "0s", "forever": "forever",
	} {
		if got, err := spec.ParseDuration(text); err != nil || got.String() != want {
			t.Errorf("%s: got %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "7", "d", "-1s", "1d-1h", "1.5d", "1 day", "106752d", "99999999999999999999d"} {
		if got, err := spec.ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestDurationRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]time.Duration{1, time.Second, time.Minute, time.Hour, 24 * time.Hour}).Draw(t, "unit")
		want := spec.Duration(unit) * spec.Duration(rapid.Int64Range(0, int64(spec.Forever)/int64(unit)).Draw(t, "count"))
		if got, err := spec.ParseDuration(want.String()); err != nil || got != want {
			t.Fatalf("%s was read as %v, %v", want, got, err)
		}
	})
}

func TestParseName(t *testing.T) {
	for text, want := range map[string]string{"a": "public/default/a", "t/n/a.b-c": "t/n/a.b-c"} {
		if got, err := spec.ParseName(text, spec.DefaultNamespace); err != nil || got.String() != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "n/a", "t/n/a/b", "t//a", "..", "../../a", "$a", "-a", "a\x00", "é", strings.Repeat("a", 256)} {
		if got, err := spec.ParseName(text, spec.DefaultNamespace); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestColumnsIndexPrefersTheExactName(t *testing.T) {
	columns := spec.Columns{{Name: "ID"}, {Name: "id"}}
	for name, want := range map[string]int{"id": 1, "Id": 0, "other": -1} {
		if got := columns.Index(name); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}
