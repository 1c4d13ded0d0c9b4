package expr

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/fault"
)

func TestLongPatternsAgreeWithRegularExpressions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// A pattern made from the text itself matches, or just fails to.
		text := rapid.SliceOfN(rapid.SampledFrom([]rune("aaabé日")), rapid.IntRange(0, 300).Draw(t, "least"), 400).Draw(t, "text")
		from := rapid.IntRange(0, len(text)).Draw(t, "from")
		middle := []rune(string(text[from:rapid.IntRange(from, len(text)).Draw(t, "to")]) + "_")
		place := rapid.IntRange(0, len(middle)-1)
		for range 8 {
			middle[place.Draw(t, "underscore")] = '_'
		}
		middle[place.Draw(t, "changed")] = rapid.SampledFrom([]rune("_ab日z%")).Draw(t, "change")
		source := "%" + string(middle) + rapid.SampledFrom([]string{"%", "%_", "%b%"}).Draw(t, "end")
		var p pattern
		if err := p.compile([]byte(source), nil, false); err != nil {
			t.Fatal(err)
		}
		want := regexp.MustCompile("^" + strings.NewReplacer("%", ".*", "_", ".").Replace(source) + "$").MatchString(string(text))
		if got := p.matches([]byte(string(text))); got != want {
			t.Fatalf("%q LIKE %q is %v", string(text), source, got)
		}
	})
}

func TestOnlyWhatIsSearchedForWithUnderscoresIsLimited(t *testing.T) {
	most := strings.Repeat("é_", 256)
	text := []byte(strings.Repeat("é", 2000))
	for source, refused := range map[string]bool{
		"%" + most + "%":                      false,
		"%" + most + "_%":                     true,
		most + "_%" + most + "_":              false,
		"%" + strings.Repeat("é", 1000) + "%": false,
	} {
		var p pattern
		if err := p.compile([]byte(source), nil, false); errors.Is(err, fault.TooLarge) != refused || !refused && !p.matches(text) {
			t.Errorf("%.20q of %d bytes: no match, or the error is %v", source, len(source), err)
		}
	}
}

func BenchmarkLike(b *testing.B) {
	text := []byte(strings.Repeat("a", 1<<20))
	for name, source := range map[string]string{
		"plain":       "%ab%",
		"few":         "%a_a_b%",
		"underscores": "%" + strings.Repeat("_", 511) + "b%",
		"alternating": "%" + strings.Repeat("a_", 255) + "b%",
	} {
		b.Run(name, func(b *testing.B) {
			var p pattern
			if err := p.compile([]byte(source), nil, false); err != nil {
				b.Fatal(err)
			}
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				p.matches(text)
			}
		})
	}
}
