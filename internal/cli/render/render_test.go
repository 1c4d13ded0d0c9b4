package render

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"weir/internal/gateway/api"
	"weir/internal/spec"
)

type fakeRows struct {
	rows [][]any
	now  []json.RawMessage
	err  error
}

func (r *fakeRows) Next() bool {
	if len(r.rows) == 0 {
		return false
	}
	r.now = nil
	for _, value := range r.rows[0] {
		text, _ := json.Marshal(value)
		r.now = append(r.now, text)
	}
	r.rows = r.rows[1:]
	return true
}

func (r *fakeRows) Cells() []json.RawMessage { return r.now }
func (r *fakeRows) Err() error               { return r.err }

var textAndNumber = spec.Columns{{Name: "text", Type: spec.String}, {Name: "n", Type: spec.Long}}

func TestLineLeavesNothingForATerminalToObey(t *testing.T) {
	if got, want := Line("é\x1b[2J\u009b\u202e\xff\n日本"), `é\x1b[2J\u009b\u202e\xff\n日本`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		got := Line(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text"))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestTableAlignsWideTextAndKeepsEveryRow(t *testing.T) {
	rows := &fakeRows{rows: [][]any{{"日本語", 1}, {"a", nil}}}
	for range gridSample {
		rows.rows = append(rows.rows, []any{"b", 2})
	}
	rows.rows = append(rows.rows, []any{"wider than the sample", 3})
	var out strings.Builder
	if err := Table(&out, textAndNumber, rows); err != nil {
		t.Fatal(err)
	}
	want := "text       n\n------  ----\n日本語     1\na       NULL\n" +
		strings.Repeat("b          2\n", gridSample) + "wider than the sample     3\n"
	if out.String() != want {
		t.Errorf("got\n%.200s", out.String())
	}
}

func TestAFailedResultIsAnErrorInEveryForm(t *testing.T) {
	failure := errors.New("failed midway")
	for _, write := range []func(io.Writer, spec.Columns, Rows) error{Table, JSON, new(CSV).Write} {
		if err := write(io.Discard, textAndNumber, &fakeRows{rows: [][]any{{"a", 1}}, err: failure}); !errors.Is(err, failure) {
			t.Errorf("got %v", err)
		}
	}
}

func TestCSVReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune("=+-@1a ,;\t\"\né"))).Draw(t, "text")
		form := &CSV{Verbatim: rapid.Bool().Draw(t, "verbatim")}
		var out strings.Builder
		if err := form.Write(&out, textAndNumber, &fakeRows{rows: [][]any{{text, -1}}}); err != nil {
			t.Fatal(err)
		}
		records, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if want := []string{strings.Repeat("'", form.Guarded) + text, "-1"}; err != nil || !slices.Equal(records[1], want) {
			t.Fatalf("got %q, %v; want %q", records, err, want)
		}
	})
}

func TestIsFormula(t *testing.T) {
	for text, want := range map[string]bool{
		"=A1": true, "+A1": true, "-1+A1": true, "@SUM(A1)": true, "\t=A1": true, "-5": false, "-": false, "a=b": false,
	} {
		if isFormula([]byte(text)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestDistinctNames(t *testing.T) {
	if got := fmt.Sprint(distinctNames([]string{"a", "a", "a_2", "a"})); got != "[a a_3 a_2 a_4]" {
		t.Errorf("got %s", got)
	}
}

func TestYAMLAppliesAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		awkward := rapid.SampledFrom([]string{"null", "~", "no", "1e3", "<<", "- a", "a: b", "a #b", "a\n b \n", " a", "---", "\ufeff"})
		name := rapid.OneOf(awkward, rapid.StringN(1, 200, -1)).Draw(t, "name")
		want := &spec.Table{Columns: spec.Columns{{Name: name, Type: spec.Int}}, Time: name}
		var out bytes.Buffer
		if err := YAML(&out, spec.Resource{Kind: spec.KindTable, Name: spec.DefaultNamespace.Name("t"), Spec: want}); err != nil {
			t.Fatal(err)
		}
		got, err := spec.ParseManifests([]spec.File{{Text: out.Bytes()}}, spec.Namespace{})
		if err != nil || !reflect.DeepEqual(got[0].Resource.Spec, want) {
			t.Fatalf("%s\nwas read as %v, %v", &out, got, err)
		}
	})
}

func TestDescribeAnyStatus(t *testing.T) {
	resource := api.Resource{
		Kind:     spec.KindTopic,
		Metadata: spec.Metadata{Name: "a", Namespace: spec.DefaultNamespace, Version: 2, Created: time.Unix(0, 0)},
		Spec:     json.RawMessage(`{"retention":"7d"}`),
		Status: json.RawMessage(`{"openWindows":2,"bytes":2048,"tags":["x","y"],"nothing":[],"error":"two\nlines\u001b",
			"columns":{"dep_delay":"INT","tailNum":"STRING"},
			"windows":[{"end":"noon"},{"end":"night","waitsFor":"an event"}],
			"subscriptions":[{"name":"s","consumers":[{"name":"c"}]}]}`),
	}
	const want = `Topic public/default/a
Version 2, created 1970-01-01T00:00:00Z

Spec:
  retention: 7d

Status:
  Open windows:  2
  Bytes:         2.0 KiB
  Tags:          x, y
  Nothing:       none
  Error:
    two
    lines\x1b
  Columns:
    dep_delay  INT
    tailNum    STRING
  Windows:
    END    WAITS FOR
    noon
    night  an event
  Subscriptions:
    - Name:  s
      Consumers:
        NAME
        c
`
	var out strings.Builder
	if err := Describe(&out, resource); err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}
