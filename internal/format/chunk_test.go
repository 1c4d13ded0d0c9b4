package format

import (
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"weir/internal/format/cell"
	"weir/internal/spec"
	"weir/internal/vector"
)

// loadInChunks parses text, which has no header, in chunks as small as the given size. A whole file cannot be
// cut so finely, because its first chunk is the sample.
func loadInChunks(text string, l layout, columns spec.Columns, size int) (rows []string, err error) {
	k := &chunker{file: "f", source: iotest.HalfReader(strings.NewReader(text)), size: size, line: 1}
	newLoader, err := l.loaders(columns, &cell.Reader{Given: cell.Spelling{Decimal: '.', Order: cell.DayFirst}})
	if err != nil {
		return nil, err
	}
	err = k.parseAll(context.Background(), l.cut, newLoader, func(b *vector.Batch) error {
		for row := range b.Len {
			rows = append(rows, rowText(b, row))
		}
		return nil
	})
	return rows, err
}

func twoFields() layout {
	return &csvLayout{dialect: dialect{','}, headerLine: noHeader, names: make([]string, 2), fewest: 2}
}

func TestCSVAgreesWithStandardWriter(t *testing.T) {
	value := rapid.StringMatching(`[a",\n]([a",\né\t ]{0,12}[a",\n])?`)
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		var want []string
		w := csv.NewWriter(&text)
		w.UseCRLF = rapid.Bool().Draw(t, "crlf")
		for _, row := range rapid.SliceOf(rapid.SliceOfN(value, 2, 2)).Draw(t, "rows") {
			_ = w.Write(row)
			want = append(want, fmt.Sprintf("%q %q", row[0], row[1]))
		}
		w.Flush()
		columns, size := columnsOf("a STRING, b STRING"), rapid.IntRange(1, 100).Draw(t, "size")
		if got, err := loadInChunks(text.String(), twoFields(), columns, size); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
		line := fmt.Sprintf("line %d:", strings.Count(text.String(), "\n")+1)
		if _, err := loadInChunks(text.String()+"short\n", twoFields(), columns, size); err == nil || !strings.Contains(err.Error(), line) {
			t.Fatalf("got %v, want %s", err, line)
		}
	})
}

// FuzzChunks checks that neither verdict nor rows depend on where a file is cut.
func FuzzChunks(f *testing.F) {
	for _, seed := range []string{"1,\"a\r\n\"\"\"\r\n 2 , \"b\" \r3,5\"\n", "{\"a\":\"}{\"}\n{\"b\":[{},\n{}]}{}\n", `{"a":"\"}"}, {"b":{}}]`} {
		f.Add(seed, uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		columns := columnsOf("a STRING, b STRING")
		for _, l := range []layout{twoFields(), &jsonLayout{}, &jsonLayout{array: true}} {
			want, wantErr := loadInChunks(text, l, columns, sampleSize)
			got, err := loadInChunks(text, l, columns, int(size)+1)
			if (err == nil) != (wantErr == nil) || err == nil && !slices.Equal(got, want) {
				t.Fatalf("%T: got %q, %v; want %q, %v", l, got, err, want, wantErr)
			}
		}
	})
}
