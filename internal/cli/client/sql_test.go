package client

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
)

const wholeAnswer = `{"columns":[{"name":"a","type":"STRING"},{"name":"b","type":"DOUBLE"}],"rows":[
["x,\"]\\",1e3],
[null,-0.5]
],"stats":{"rows":2}}
`

func readAll(answer string) (cells []string, err error) {
	rows, err := readRows(io.NopCloser(strings.NewReader(answer)))
	if err != nil {
		return nil, err
	}
	for rows.Next() {
		for _, cell := range rows.Cells() {
			cells = append(cells, string(cell))
		}
	}
	return cells, rows.Err()
}

func TestOnlyAWholeAnswerIsAResult(t *testing.T) {
	if got, err := readAll(wholeAnswer); err != nil || !reflect.DeepEqual(got, []string{`"x,\"]\\"`, "1e3", "null", "-0.5"}) {
		t.Errorf("got %q, %v", got, err)
	}
	for size := range len(wholeAnswer) - 1 {
		if _, err := readAll(wholeAnswer[:size]); err == nil {
			t.Errorf("no error for %s", wholeAnswer[:size])
		}
	}
}

func FuzzSplitCells(f *testing.F) {
	f.Add(`a","b`, 1.5)
	f.Add(`]\`, -1e300)
	f.Fuzz(func(t *testing.T, text string, number float64) {
		_, _ = readAll(strings.Replace(wholeAnswer, "null", text, 1)) // it must not panic
		line, err := json.Marshal([]any{text, number, nil, text})
		var want []json.RawMessage
		if err != nil || json.Unmarshal(line, &want) != nil {
			t.Skip("not a number that JSON has")
		}
		if got := splitCells(nil, append(bytes.Clone(line), ',')); !reflect.DeepEqual(got, want) {
			t.Fatalf("%s was cut into %q", line, got)
		}
	})
}
