package spec_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"weir/internal/fault"
	"weir/internal/spec"
)

func header(kind string) string {
	return "apiVersion: weir.dev/v1\nkind: " + kind + "\nmetadata: {name: x}\n"
}

func parse(text string) ([]spec.Manifest, error) {
	return spec.ParseManifests([]spec.File{{Name: "m.yaml", Text: []byte(text)}}, spec.Namespace{})
}

func mustParse(t *testing.T, text string) []spec.Manifest {
	t.Helper()
	manifests, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return manifests
}

func example(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "examples", "flights", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestExamplePipeline(t *testing.T) {
	day := spec.Duration(24 * time.Hour)
	want := &spec.Resource{Kind: spec.KindPipeline, Name: spec.DefaultNamespace.Name("delays"), Spec: &spec.Pipeline{
		Watermark: &spec.Watermark{MaxDelay: &day},
		Vertices: []spec.Vertex{
			{Name: "in", Source: &spec.Source{Topic: &spec.TopicSource{Name: "flights", EventTime: "time_hour"}}},
			{Name: "daily", UDF: &spec.UDF{
				SQL:     "SELECT origin, window_start, COUNT(*) AS late FROM input WHERE dep_delay > 15 GROUP BY origin",
				GroupBy: &spec.GroupBy{Window: spec.Window{Fixed: &spec.FixedWindow{Length: day}}},
			}},
			{Name: "out", Sink: &spec.Sink{Topic: &spec.TopicSink{Name: "delays"}}},
		},
		Edges: []spec.Edge{{From: "in", To: "daily"}, {From: "daily", To: "out"}},
	}}
	text := example(t, "pipeline.yaml")
	indented, err := json.MarshalIndent([]*spec.Resource{want}, "", "\t")
	if err != nil {
		t.Fatal(err)
	}
	for name, variant := range map[string]string{
		"as written":      text,
		"Windows":         "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"empty documents": "---\n# nothing\n---\n" + text + "---\n",
		"a JSON list":     string(indented),
	} {
		if got := mustParse(t, variant); len(got) != 1 || !reflect.DeepEqual(got[0].Resource, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestColumnNamesStayTextAndInOrder(t *testing.T) {
	got := mustParse(t, header("Topic")+"spec:\n  columns: {on: INT, no: bool, 1: LONG, null: text, 0x10: INT, 1.50: DOUBLE}")
	names := got[0].Resource.Spec.(*spec.Topic).Columns.Names()
	if want := []string{"on", "no", "1", "null", "0x10", "1.50"}; !reflect.DeepEqual(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}

func TestEveryEscapeOfJSON(t *testing.T) {
	got := mustParse(t, `{"apiVersion": "weir.dev\/v1", "kind": "Table", "metadata": {"name": "t"},
		"spec": {"time": "\ud83d\ude00 \\ud83d\\ude00 \u00e9\b\f\n\r\t\""}}`)
	if name := got[0].Resource.Spec.(*spec.Table).Time; name != "😀 \\ud83d\\ude00 é\b\f\n\r\t\"" {
		t.Errorf("got %q", name)
	}
}

func TestMergeKey(t *testing.T) {
	got := mustParse(t, `
- {apiVersion: weir.dev/v1, kind: Topic, metadata: {name: a}, spec: {columns: &shared {x: INT, y: INT}}}
- {apiVersion: weir.dev/v1, kind: Topic, metadata: {name: b}, spec: {columns: {<<: *shared, y: STRING}}}`)
	want := spec.Columns{{Name: "y", Type: spec.String}, {Name: "x", Type: spec.Int}}
	if columns := got[1].Resource.Spec.(*spec.Topic).Columns; !reflect.DeepEqual(columns, want) {
		t.Errorf("got %v, want %v", columns, want)
	}
}

func TestMistakesHaveTheirLine(t *testing.T) {
	for _, test := range []struct{ text, want string }{
		{header("Topic") + "spec:\n  colums: {a: INT}", `m.yaml:5: spec: unknown field "colums"; did you mean "columns"?`},
		{header("Topic") + "spec:\n  columns:\n    a: INT\n    a: LONG", `m.yaml:7: spec.columns: "a" is given twice; the first is at line 6`},
		{header("Topic") + "spec:\n  columns:\n    a: STRNG", `m.yaml:6: spec.columns.a: "STRNG" is not one of the column types`},
		{header("Topic") + "spec:\n  columns: {a:INT}", `m.yaml:5: spec.columns.a:INT: expected a type`},
		{header("Topic") + "spec:\n  columns: [a]", `m.yaml:5: spec.columns: expected a map of names to types`},
		{header("Topic") + "spec:\n  retention: 7", `m.yaml:5: spec.retention: "7" is not a length of time`},
		{header("Topic") + "spec:\n\tretention: 7d", `, in "\tretention: 7d"; indent with spaces`},
		{header("Topic") + "spec:\u00a0{}\nstatus: {}", `m.yaml:5: not valid YAML`},
		{header("Topic") + "spec:\n  retention: \xff", `m.yaml:5: not valid YAML`},
		{header("Topic") + "kind: Table", `m.yaml:4: "kind" is given twice`},
		{header("Topic") + "---\n" + header("Topic"), `m.yaml:7: topic public/default/x is declared twice; the first is at m.yaml:3`},
		{header("Table") + "spec:\n  primaryKey: [a]", `m.yaml:5: spec: the field "primaryKey" is not supported yet`},
		{header("Job"), `m.yaml:2: kind: the kind Job is not supported yet`},
		{header("Topik"), `did you mean "Topic"?`},
		{header("Pipeline"), `m.yaml:1: spec: the field "vertices" is missing`},
		{header("Pipeline") + "spec:\n  edges: []\n  vertices:\n  - {name: a, udf: {sql: SELECT a, b FROM input}}", `quotes around a value that has a comma`},
		{header("Pipeline") + "spec:\n  edges: []\n  vertices:\n  - name: a\n    udf: {container: {}}", `m.yaml:8: spec.vertices[0].udf: the field "container" is not supported yet`},
		{"apiVersion: v1\nkind: Pod\nmetadata: {}", `m.yaml:1: apiVersion: "v1" is not supported`},
		{"apiVersion: weir.dev/v1\nkind: Topic\nmetadata:\n  name: a b", `m.yaml:4: metadata.name: the name "a b" cannot have ' '`},
		{"hello", `m.yaml:1: expected a map, found "hello"`},
		{"# nothing", `found no manifest`},
	} {
		_, err := parse(test.text)
		if !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q:\n got %v\nwant %s", test.text, err, test.want)
		}
	}
}

func TestLimits(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 20; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 8))
	}
	for name, test := range map[string]struct{ text, want string }{
		"many aliases":  {laughs, "aliases expanded"},
		"long aliases":  {"[&a " + strings.Repeat("x", 10_000) + strings.Repeat(", *a", 1000) + "]", "aliases expanded"},
		"a cycle":       {"&a [*a]", "m.yaml:1:"},
		"deep nesting":  {strings.Repeat("[", 100_000), "depth"},
		"a large file":  {strings.Repeat("#\n", spec.MaxManifestBytes), "more than 1024 KiB"},
		"many mistakes": {strings.Repeat("- a\n", 100), "and 80 more"},
	} {
		if _, err := parse(test.text); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %.200v, want %q", name, err, test.want)
		}
	}
}

func TestNamespaces(t *testing.T) {
	team := spec.Namespace{Tenant: "team", Project: "a"}
	plain := spec.File{Name: "m.yaml", Text: []byte(header("Topic"))}
	if got, err := spec.ParseManifests([]spec.File{plain}, team); err != nil || got[0].Resource.Name != team.Name("x") {
		t.Errorf("got %v, %v", got, err)
	}
	named := strings.Replace(header("Topic"), "x}", "x, namespace: other}", 1)
	if got := mustParse(t, named)[0].Resource.Name.String(); got != "public/other/x" {
		t.Errorf("got %s", got)
	}
	if _, err := spec.ParseManifests([]spec.File{{Name: "m.yaml", Text: []byte(named)}}, team); !errors.Is(err, fault.Invalid) {
		t.Errorf("two namespaces gave %v", err)
	}
}

func TestLocate(t *testing.T) {
	manifest := mustParse(t, example(t, "pipeline.yaml"))[0]
	for path, want := range map[string]int{
		"spec.vertices[1].udf.sql": 12, "spec.vertices[2].udf.sql": 14, "spec.edges[7]": 16, "nowhere": 2,
	} {
		err := manifest.Locate(fmt.Errorf("wrapped: %w", &spec.FieldError{Path: path, Err: fault.Invalid}))
		if located, ok := errors.AsType[*spec.LineError](err); !ok || located.Line != want {
			t.Errorf("%s: got %v, want line %d", path, err, want)
		}
	}
}

// Whatever is accepted must survive being stored.
func FuzzParseManifests(f *testing.F) {
	for _, name := range []string{"topic.yaml", "pipeline.yaml", "table.yaml"} {
		f.Add(example(f, name))
	}
	f.Add(header("Topic") + "spec: {<<: &a {retention: 1d}, columns: {\"\\u00e9\": INT}}")
	f.Fuzz(func(t *testing.T, text string) {
		manifests, err := parse(text)
		if err != nil && fault.KindOf(err) == "" {
			t.Fatalf("an error of no kind: %v", err)
		}
		for _, manifest := range manifests {
			stored, err := json.Marshal(manifest.Resource)
			if err != nil {
				t.Fatal(err)
			}
			read := new(spec.Resource)
			if err := json.Unmarshal(stored, read); err != nil || !reflect.DeepEqual(read, manifest.Resource) {
				t.Fatalf("%s was read back as %+v, %v", stored, read, err)
			}
		}
	})
}
