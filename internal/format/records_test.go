package format

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"weir/internal/fault"
	"weir/internal/message"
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
		{in: input("f.csv", "a,b\n")},
		{in: input("-", whole[:len(whole)-4]), want: "one", fails: true},
		{in: input("-", "one\n\x00\n"), want: "one|\x00"},
		{in: input("-", "\x00\none"), want: "\x00|one"},
		{in: input("a.parquet", "PAR1\x15\x00\none"), fails: true},

		// Records that are not lines.
		{in: input("-", ` [ {"a": "x y"}, 1, {"b": [2]} ]`), want: `{"a":"x y"}|1|{"b":[2]}`},
		{in: input("-", "[\n]\n[{}]"), want: `{}`},
		{in: input("-", "{\r\n \"a\": 1\r\n}\r\n{}\r\n{\"a\":\r\n2}"), want: `{"a":1}|{}|{"a":2}`},
		{in: input("-", "{\"a\": 1,\n\"b\": 2}"), want: `{"a":1,"b":2}`},
		{in: input("-", "{} {}{}\r{}"), want: `{}|{}|{}|{}`},
		{in: input("-", `[{},{}`), want: `{}|{}`, fails: true},
		{in: input("-", `[{},`), want: `{}`, fails: true},
		{in: input("-", `[{}]]`), want: `{}`, fails: true},
		{in: input("-", "{\n  \"a\": NaN\n}"), fails: true},

		// Lines that start as those do. A bad one takes no other with it.
		{in: input("-", "[INFO] a\n[{}]"), want: "[INFO] a|[{}]"},
		{in: input("-", "[1, 2]\n{}"), want: "[1, 2]|{}"},
		{in: input("-", "{\"a\":\n{}\n{ }"), want: `{"a":|{}|{ }`},
		{in: input("-", "{\n{}"), want: `{|{}`},
		{in: input("-", "{\"a\": 1"), want: `{"a": 1`},
	} {
		var got []string
		err := Records(t.Context(), c.in, Options{}, func(record []byte) error { got = append(got, string(record)); return nil })
		if strings.Join(got, "|") != c.want || errors.Is(err, fault.Invalid) != c.fails {
			t.Errorf("got %.80q, %v; want %q", got, err, c.want)
		}
	}
}

func TestABadRecordIsNamedByItsLine(t *testing.T) {
	large := strings.Repeat("x", message.MaxSize)
	for _, c := range []struct {
		text string
		kind fault.Kind
	}{
		{"a\n\n" + large + "x", fault.TooLarge},
		{"a\n\n" + large + "xxx\n", fault.TooLarge},
		{"[{},\n\n{\n\"" + large + "\":1}]", fault.TooLarge},
		{"[\n{},\n{\n\"a\":,}]", fault.Invalid},
		{"{\n}\n{\n\"a\"", fault.Invalid},
	} {
		err := Records(t.Context(), input("f", c.text), Options{}, func([]byte) error { return nil })
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), "f, line 3:") {
			t.Errorf("%.20q: got %v", c.text, err)
		}
	}
}

func TestAnEndlessRowIsNamedByItsLine(t *testing.T) {
	_, err := Infer(t.Context(), []Input{input("f", "{}\n\n{\"a\":\""+strings.Repeat("x", MaxRecordSize))}, Options{})
	if !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "f, line 3:") {
		t.Errorf("got %v", err)
	}
}

// However the input is cut into reads, its records are the same; and as lines, they are all that is not blank.
func FuzzRecords(f *testing.F) {
	for _, seed := range []string{"a\r\n\n \t\n b\n\nc", `[{"a":1},2]`, "{\n \"a\":1}{}", "{\"a\":\n{}\n{}", "{} {}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = "   " + text // so that it is not taken for gzip or UTF-16
		records := func(r io.Reader, opts Options) (all []string) {
			in := Input{Name: "-", Open: func() (io.ReadCloser, error) { return io.NopCloser(r), nil }}
			if Records(t.Context(), in, opts, func(record []byte) error { all = append(all, string(record)); return nil }) != nil {
				all = append(all, "failed")
			}
			return all
		}
		whole, trickled := records(strings.NewReader(text), Options{}), records(iotest.OneByteReader(strings.NewReader(text)), Options{})
		if !slices.Equal(whole, trickled) {
			t.Errorf("got %q at once and %q a byte at a time", whole, trickled)
		}
		var lines []string
		for line := range strings.SplitSeq(text, "\n") {
			if strings.TrimSpace(line) != "" {
				lines = append(lines, strings.TrimSuffix(line, "\r"))
			}
		}
		if got := records(strings.NewReader(text), Options{Format: "lines"}); !slices.Equal(got, lines) {
			t.Errorf("got the lines %q, want %q", got, lines)
		}
	})
}

func TestRecordsDoNotWaitForMoreInput(t *testing.T) {
	for _, line := range []string{"a\n", "{}\n", "[a\n", "{a\n", "{\n}"} {
		r, w := io.Pipe()
		go func() { _, _ = io.WriteString(w, line) }()
		in := Input{Name: "-", Open: func() (io.ReadCloser, error) { return r, nil }}
		if err := Records(t.Context(), in, Options{}, func([]byte) error { return w.Close() }); err != nil {
			t.Error(err)
		}
	}
}
