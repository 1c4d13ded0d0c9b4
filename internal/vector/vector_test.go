package vector

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/spec"
)

// texts is the model of a vector: the text of each row.
func texts(v *Vector) []string {
	rows := make([]string, v.Len())
	for i := range rows {
		if rows[i] = string(AppendText(nil, v, i)); v.IsNull(i) {
			rows[i] = "null"
		}
	}
	return rows
}

func drawVector(t *rapid.T, typ spec.Type, mayBeCoded bool) *Vector {
	v, nullEvery := &Vector{Type: typ}, rapid.IntRange(1, 100).Draw(t, "nullEvery")
	for i := range rapid.IntRange(0, 200).Draw(t, "rows") {
		switch {
		case i%nullEvery == nullEvery-1:
			v.AppendNull()
		case typ == spec.String:
			v.AppendString([]byte("abcdefg"[:i%7]))
		case typ == spec.Double:
			v.AppendFloat(float64(i) / 2)
		default:
			v.AppendInt(int64(i))
		}
	}
	if typ == spec.String && mayBeCoded && rapid.Bool().Draw(t, "coded") {
		var distinct Interner
		for i := range v.Len() {
			v.Codes = append(v.Codes, distinct.Intern(v.Text.At(i)))
		}
		v.Dict, v.Text = NewDictionary(distinct.Values), Strings{}
	}
	return v
}

func check(t *rapid.T, what string, v *Vector, want []string) {
	if got := texts(v); !slices.Equal(got, want) {
		t.Fatalf("%s: got %q, want %q", what, got, want)
	}
	nulls := slices.Collect(v.Nulls.All())
	if (len(v.Nulls) == 0) != (len(nulls) == 0) || len(nulls) > 0 && nulls[len(nulls)-1] >= v.Len() {
		t.Fatalf("%s: %d rows have the nulls %b", what, v.Len(), v.Nulls)
	}
}

func TestVectorsAgreeWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ := rapid.SampledFrom([]spec.Type{spec.Long, spec.Double, spec.String}).Draw(t, "type")
		whole, v := drawVector(t, typ, true), drawVector(t, typ, false)
		from := rapid.IntRange(0, whole.Len()).Draw(t, "from")
		to := rapid.IntRange(from, whole.Len()).Draw(t, "to")
		var src, selected Vector
		src.View(whole, from, to)
		picked := texts(whole)[from:to]
		check(t, "View", &src, picked)

		var rows Selection
		if src.Len() > 0 && rapid.Bool().Draw(t, "some") {
			rows = rapid.SliceOfN(rapid.Int32Range(0, int32(src.Len()-1)), 1, 150).Draw(t, "selection")
			picked = Gather(nil, picked, rows)
		}
		selected.Select(&src, rows)
		check(t, "Select", &selected, picked)

		want, textBefore := append(texts(v), picked...), len(v.Text.Data)
		v.AppendFrom(&src, rows)
		check(t, "AppendFrom", v, want)
		if copied := len(v.Text.Data) - textBefore; copied > src.FlatSize(rows) {
			t.Fatalf("%d bytes were copied, and FlatSize is %d", copied, src.FlatSize(rows))
		}

		n := rapid.IntRange(0, len(want)).Draw(t, "kept")
		v.Truncate(n)
		v.AppendFrom(&src, rows)
		check(t, "Truncate", v, append(want[:n], picked...))
	})
}

func TestInternerNumbersInOrderOfFirstSight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var interner Interner
		numbers := map[string]uint32{}
		for _, s := range rapid.SliceOfN(rapid.StringMatching("[a-c]{0,5}"), 0, 300).Draw(t, "strings") {
			want, known := numbers[s]
			if got, found := interner.Find([]byte(s)); found != known || found && got != want {
				t.Fatalf("Find(%q) = %d, %v", s, got, found)
			}
			if !known {
				want = uint32(len(numbers))
				numbers[s] = want
			}
			if got := interner.Intern([]byte(s)); got != want || string(interner.Values.At(int(got))) != s {
				t.Fatalf("Intern(%q) = %d, want %d", s, got, want)
			}
		}
	})
}

func TestAppendText(t *testing.T) {
	for want, v := range map[string]*Vector{
		"true":                   {Type: spec.Boolean, Ints: []int64{1}},
		"0.1":                    {Type: spec.Float, Floats: []float64{float64(float32(0.1))}},
		"123456789012":           {Type: spec.Double, Floats: []float64{123456789012}},
		"1e+21":                  {Type: spec.Double, Floats: []float64{1e21}},
		"1969-12-31T23:59:59.5Z": {Type: spec.Timestamp, Ints: []int64{-500000}},
	} {
		if got := string(AppendText(nil, v, 0)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
