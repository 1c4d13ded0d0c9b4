package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"weir/internal/fault"
	"weir/internal/format/jsontext"
	"weir/internal/sample"
	"weir/internal/spec"
	"weir/internal/vector"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// columnsOf reads a list such as "a LONG, b STRING".
func columnsOf(list string) (columns spec.Columns) {
	for pair := range strings.SplitSeq(list, ", ") {
		i := strings.LastIndexByte(pair, ' ')
		t, _ := spec.ParseType(pair[i+1:])
		columns = append(columns, spec.Column{Name: pair[:i], Type: t})
	}
	return columns
}

// rowText writes a row as its JSON values with spaces between them.
func rowText(b *vector.Batch, row int) string {
	var values []string
	for _, v := range b.Columns {
		if v != nil {
			values = append(values, string(AppendJSONValue(nil, v, row)))
		}
	}
	return strings.Join(values, " ")
}

func TestJSONConversions(t *testing.T) {
	for _, c := range [][3]string{ // type, JSON, and the value or, after !, the reason
		{"INT", "-2147483648", "-2147483648"},
		{"INT", "2147483648", `!column "v" is INT, but "2147483648" is out of range`},
		{"INT", "3.0", "3"},
		{"INT", "1.50e1", "15"},
		{"INT", "0e999999999999", "0"},
		{"INT", "3.5", "!not a whole number"},
		{"INT", `"42"`, "42"},
		{"INT", `"NA"`, `!"NA" is not a number`},
		{"INT", `""`, "!not a number"},
		{"INT", "true", "!not a number"},
		{"INT", "[1]", "!not a number"},
		{"LONG", "-9223372036854775808", "-9223372036854775808"},
		{"LONG", "9223372036854775808", "!out of range"},
		{"LONG", "9007199254740993.0", "9007199254740993"},
		{"FLOAT", "0.1", "0.1"},
		{"FLOAT", "1e39", "!out of range"},
		{"DOUBLE", "1e999", "!out of range"},
		{"DOUBLE", `"NaN"`, "!not a number"},
		{"BOOLEAN", `"true"`, "true"},
		{"BOOLEAN", "1", "!not true or false"},
		{"TIMESTAMP", `"2013-01-01 05:00\u002b01:00"`, `"2013-01-01T04:00:00Z"`},
		{"TIMESTAMP", "1500.2509", `"1970-01-01T00:00:01.50025Z"`},
		{"TIMESTAMP", "1700000000000000000", "!out of range"},
		{"TIMESTAMP", `"01/02/2013"`, "!not a time"},
		{"STRING", `{"a": [1, null]}`, `"{\"a\": [1, null]}"`},
		{"STRING", "1.50", `"1.50"`},
		{"STRING", `"\ud83d\ude00\ud83d\/\u0000"`, "\"😀\uFFFD/\\u0000\""},
		{"STRING", "\"\xff\"", "!not UTF-8"},
		{"STRING", "null", "null"},
		{"STRING", strings.Repeat("[", 1e6), "!nest more than"},
	} {
		d := NewJSONDecoder(columnsOf("before STRING, v "+c[0]), nil)
		err := d.Append([]byte(`{"before":"x","v":` + c[1] + "}"))
		if reason, fails := strings.CutPrefix(c[2], "!"); fails {
			if !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), reason) || d.Batch().Len+d.Batch().Columns[0].Len() != 0 {
				t.Errorf("%.80q: got %v", c, err)
			}
		} else if err != nil {
			t.Errorf("%q: %v", c, err)
		} else if got := rowText(d.Batch(), 0); got != `"x" `+c[2] {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestJSONKeys(t *testing.T) {
	d := NewJSONDecoder(columnsOf("name INT, e INT, E INT, unused INT"), []int{0, 1, 2})
	for i, c := range [][2]string{
		{`{"NAME":1,"E":2,"unused":"text","other":{}}`, "1 null 2"},
		{`{"name":1,"NAME":2,"e":3,"e":4}`, "1 4 null"},
		{` { "n\u0061me" : 5 } `, "5 null null"},
		{`{}`, "null null null"},
	} {
		if err := d.Append([]byte(c[0])); err != nil || rowText(d.Batch(), i) != c[1] {
			t.Fatalf("%s: got %s, %v", c[0], rowText(d.Batch(), i), err)
		}
	}
}

func TestJSONKeysThatNeverRepeat(t *testing.T) {
	d := NewJSONDecoder(columnsOf("v LONG"), nil)
	for i := range 30000 {
		if err := d.Append(fmt.Appendf(nil, `{"key%d":0,"v":%d}`, i, i)); err != nil || d.Batch().Columns[0].Ints[i] != int64(i) {
			t.Fatalf("object %d: %v", i, err)
		}
	}
}

// checkAgainstStandard decodes payload and compares verdict and values with encoding/json's. All columns are STRING.
func checkAgainstStandard(t interface{ Fatalf(string, ...any) }, d *JSONDecoder, payload []byte) {
	d.Reset()
	err := d.Append(payload)
	var object map[string]json.RawMessage
	valid := json.Unmarshal(payload, &object) == nil && object != nil && utf8.Valid(payload)
	if (err == nil) != valid && (err == nil || bytes.Count(payload, []byte("["))+bytes.Count(payload, []byte("{")) <= jsontext.MaxDepth) {
		t.Fatalf("%q: valid is %t, but got %v", payload, valid, err)
	}
	for i, column := range d.columns {
		raw, present := object[column.Name]
		if err != nil || !present {
			continue
		}
		want, v := string(raw), d.Batch().Columns[i]
		if raw[0] == '"' {
			_ = json.Unmarshal(raw, &want)
		}
		if v.IsNull(0) != (string(raw) == "null") || !v.IsNull(0) && string(v.StringAt(0)) != want {
			t.Fatalf("%q: %s is %q, want %q", payload, column.Name, v.StringAt(0), want)
		}
	}
}

const checkedColumns = "a STRING, b STRING, a_key_longer_than_three_words STRING"

var jsonSeeds = []string{
	`{"a":1,"b":-20,"c":0,"d":12345678,"a_key_longer_than_three_words":"plain text of some length"}`,
	` { "b" : [1, {"a": null}, [], {}], "a": "é\n\u00e9\ud83d\ude00", "c": -0.5E+3, "d": true, "e": false } `,
}

func FuzzJSONDecoder(f *testing.F) {
	for _, seed := range jsonSeeds {
		f.Add([]byte(seed), []byte(seed))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d := NewJSONDecoder(columnsOf(checkedColumns), nil)
		for _, payload := range [][]byte{first, second, second, first} {
			checkAgainstStandard(t, d, payload)
		}
	})
}

// The predicted path must judge every small change as strictly as the general one.
func TestJSONEveryChangeOfOneByte(t *testing.T) {
	d := NewJSONDecoder(columnsOf(checkedColumns), nil)
	for _, seed := range jsonSeeds {
		for i := range len(seed) {
			changed := []string{seed[:i], seed[:i] + seed[i+1:]}
			for c := range 256 {
				changed = append(changed, seed[:i]+string([]byte{byte(c)})+seed[i+1:], seed[:i]+string([]byte{byte(c)})+seed[i:])
			}
			for _, payload := range changed {
				if err := d.Append([]byte(seed)); err != nil {
					t.Fatal(err)
				}
				checkAgainstStandard(t, d, []byte(payload))
			}
		}
	}
}

func TestJSONNumbersAreExact(t *testing.T) {
	numbers := rapid.StringMatching(`-?(0|[1-9][0-9]{0,20}|922337203685477580[6-9])(\.[0-9]{1,8}|\.0+)?([eE][-+]?[0-9]{1,2})?`)
	rapid.Check(t, func(t *rapid.T) {
		text := numbers.Draw(t, "number")
		payload := []byte(`{"v":` + text + "}")
		d := NewJSONDecoder(columnsOf("v LONG"), nil)
		exact, _ := new(big.Rat).SetString(text)
		if err := d.Append(payload); (err == nil) != (exact.IsInt() && exact.Num().IsInt64()) ||
			err == nil && d.Batch().Columns[0].Ints[0] != exact.Num().Int64() {
			t.Fatalf("as LONG: %v, %v", d.Batch().Columns[0].Ints, err)
		}
		d = NewJSONDecoder(columnsOf("v DOUBLE"), nil)
		want, _ := strconv.ParseFloat(text, 64)
		if err := d.Append(payload); err != nil || math.Float64bits(d.Batch().Columns[0].Floats[0]) != math.Float64bits(want) {
			t.Fatalf("as DOUBLE: %v, %v", d.Batch().Columns[0].Floats, err)
		}
	})
}

func TestJSONRoundTrip(t *testing.T) {
	columns := columnsOf(`b BOOLEAN, l LONG, f FLOAT, d DOUBLE, t TIMESTAMP, "s" STRING, n INT`)
	rapid.Check(t, func(t *rapid.T) {
		in := vector.NewBatch(columns, nil)
		in.Columns[0].AppendInt(rapid.Int64Range(0, 1).Draw(t, "b"))
		in.Columns[1].AppendInt(rapid.Int64().Draw(t, "l"))
		in.Columns[2].AppendFloat(float64(rapid.Float32().Draw(t, "f")))
		in.Columns[3].AppendFloat(rapid.Float64().Draw(t, "d"))
		in.Columns[4].AppendInt(rapid.Int64Range(vector.MinTimestamp, vector.MaxTimestamp).Draw(t, "t"))
		in.Columns[5].AppendString([]byte(rapid.String().Draw(t, "s")))
		in.Columns[6].AppendNull()
		text := NewJSONEncoder(columns).AppendRow(nil, in, 0)
		d := NewJSONDecoder(columns, nil)
		if err := d.Append(text); err != nil || !json.Valid(text) {
			t.Fatalf("%s: %v", text, err)
		}
		for i, v := range d.Batch().Columns {
			if got, want := fmt.Sprint(*v), fmt.Sprint(*in.Columns[i]); got != want {
				t.Fatalf("%s: got %s, want %s", text, got, want)
			}
		}
		raw := rapid.SliceOf(rapid.Byte()).Draw(t, "raw")
		var back string
		if err := json.Unmarshal(AppendJSONString(nil, raw), &back); err != nil || back != string(bytes.Runes(raw)) {
			t.Fatalf("%q came back as %q, %v", raw, back, err)
		}
	})
}

const flightColumns = "origin STRING, dep_delay INT, time_hour TIMESTAMP"

func flights(n int) [][]byte {
	source, events := sample.NewFlights(1), make([][]byte, n)
	for i := range events {
		events[i] = source.AppendJSON(nil, time.Unix(1357000000+90*int64(i), 0))
	}
	return events
}

func TestJSONDecoderDoesNotAllocate(t *testing.T) {
	d, events := NewJSONDecoder(columnsOf(flightColumns), nil), flights(100)
	allocations := testing.AllocsPerRun(5, func() {
		d.Reset()
		for _, event := range events {
			if err := d.Append(event); err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkJSONDecoder(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, rewrite := range map[string]func([]byte) []byte{
		"compact": bytes.Clone,
		"spaced": func(event []byte) []byte {
			return []byte(strings.NewReplacer(`":`, `": `, `,"`, `, "`).Replace(string(event)))
		},
		"shuffled": func(event []byte) []byte {
			members := bytes.Split(event[1:len(event)-1], []byte(","))
			random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
			return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
		},
	} {
		b.Run(name, func(b *testing.B) {
			d, events := NewJSONDecoder(columnsOf(flightColumns), nil), flights(1<<15)
			for i := range events {
				events[i] = rewrite(events[i])
			}
			for i := 0; b.Loop(); i++ {
				if i%vector.BatchSize == 0 {
					d.Reset()
				}
				if err := d.Append(events[i&(1<<15-1)]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
