package format

import (
	"errors"
	"io"
	"strings"
	"testing"

	"weir/internal/fault"
)

func TestRecords(t *testing.T) {
	whole := gzipped("one\n" + strings.Repeat("two ", 1000))
	for _, c := range []struct {
		in    Input
		want  string
		fails bool
	}{
		{in: input("-", gzipped("\uFEFF{\"a\": 1}\r\n\n  \n not\xff json")), want: "{\"a\": 1}| not\xff json"},
		{in: input("F.CSV.gz", gzipped("a;b\n007;1,5\nx;NA\n")), want: `{"a":"007","b":1.5}|{"a":"x","b":null}`},
		{in: input("-", whole[:len(whole)-4]), want: "one", fails: true},
		{in: input("-", "one\n"+strings.Repeat("x", MaxRecordSize+3)), want: "one", fails: true},
	} {
		var got []string
		err := Records(t.Context(), c.in, Options{}, func(record []byte) error { got = append(got, string(record)); return nil })
		if strings.Join(got, "|") != c.want || errors.Is(err, fault.Invalid) != c.fails {
			t.Errorf("got %.80q, %v; want %q", got, err, c.want)
		}
	}
}

func TestRecordsDoNotWaitForMoreInput(t *testing.T) {
	for _, line := range []string{"a\n", "{}\n"} {
		r, w := io.Pipe()
		go func() { _, _ = io.WriteString(w, line) }()
		in := Input{Name: "-", Open: func() (io.ReadCloser, error) { return r, nil }}
		if err := Records(t.Context(), in, Options{}, func([]byte) error { return w.Close() }); err != nil {
			t.Error(err)
		}
	}
}
