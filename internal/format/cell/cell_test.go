package cell

import (
	"strconv"
	"testing"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"pgregory.net/rapid"

	"weir/internal/spec"
	"weir/internal/vector"
)

// convert types a column of one value in the given spelling, and reads the value as that type.
func convert(text string, given Spelling) (*vector.Vector, error) {
	var p Profile
	p.Add([]byte(text), func() int { return 1 })
	v := &vector.Vector{Type: p.Kind(given)}
	if v.Type == spec.Null || v.Type == spec.String {
		return v, nil
	}
	return v, (&Reader{Given: given}).Append(v, []byte(text))
}

func TestNumbersAsLocalesWriteThem(t *testing.T) {
	marks := map[string]byte{"en": '.', "en-IN": '.', "de-CH": '.', "de": ',', "fr": ',', "sv": ',', "pt-BR": ','}
	for locale, mark := range marks {
		printer := message.NewPrinter(language.MustParse(locale))
		rapid.Check(t, func(t *rapid.T) {
			x, places := rapid.Float64Range(-1e11, 1e11).Draw(t, "x"), rapid.IntRange(0, 4).Draw(t, "places")
			want, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'f', places, 64), 64)
			text := printer.Sprintf("%."+strconv.Itoa(places)+"f", want)
			if v, err := convert(text, Spelling{Decimal: mark}); err != nil || v.Type != spec.Double || v.Floats[0] != want {
				t.Fatalf("%s: %q gave %v, %v", locale, text, v, err)
			}
		})
	}
}

func TestDatesAsLayoutsWriteThem(t *testing.T) {
	for layout, order := range map[string]DateOrder{
		"2/1/2006 15:04": DayFirst, "02.01.06 15:04:05.000": DayFirst, "02-Jan-06": DayFirst, time.RFC1123Z: MonthFirst,
		"1/2/2006, 3:04:05 PM": MonthFirst, "01-02-06 3:04pm": MonthFirst, "Monday, January 2, 2006": DayFirst,
		"06/01/02": YearFirst, "2006/1/2 15:04:05 MST": DayFirst, "2006-01-02 3:04 PM": MonthFirst,
	} {
		rapid.Check(t, func(t *rapid.T) {
			text := time.UnixMilli(rapid.Int64Range(-3e10, 3.1e12).Draw(t, "time")).UTC().Format(layout)
			want, _ := time.Parse(layout, text)
			if v, err := convert(text, Spelling{Order: order}); err != nil || v.Type != spec.Timestamp || v.Ints[0] != want.UnixMicro() {
				t.Fatalf("%q gave %v, %v; want %v", text, v, err, want)
			}
		})
	}
}

// FuzzCell checks that a value reads as the type that it is given, and that plain numbers agree with strconv.
func FuzzCell(f *testing.F) {
	for _, seed := range []string{"-12345678", "1.5e3", "1.234e-5", "1,234E5", "($1,234.50)", "1.234,5-", "Tue, 2 Jan 2024 5:00 PM GMT", "1/2/2024", "true"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, mark := range []byte{'.', ','} {
			v, err := convert(text, Spelling{Decimal: mark, Order: DayFirst})
			if err != nil && v.Type != spec.Timestamp { // a date may be in another order
				t.Fatalf("%q is %s, but %v", text, v.Type, err)
			}
			if want, err := strconv.ParseFloat(text, 64); err == nil && mark == '.' && v.Type == spec.Double && v.Floats[0] != want {
				t.Fatalf("%q gave %v", text, v.Floats)
			}
		}
	})
}
