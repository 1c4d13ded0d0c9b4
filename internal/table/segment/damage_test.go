package segment

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/vector"
)

func smallSegment(t tester, seed uint64) ([]Column, []byte) {
	columns, rows := randomRows(rand.New(rand.NewPCG(seed, 0)), 40)
	b := NewBuilder(columns, roomy(25), NewCache(0))
	b.Append(rows, 0, rows.Len)
	return columns, encoded(t, b)
}

func readAll(ctx context.Context, s *Segment, columns []Column) error {
	r, err := s.Reader(ctx)
	if err == nil {
		_, err = collect(ctx, r, columns)
	}
	return err
}

func TestAnyDamageIsReportedWithTheFile(t *testing.T) {
	columns, data := smallSegment(t, 1)
	for at := range data {
		flipped := bytes.Clone(data)
		flipped[at] ^= 1 << (at % 8)
		for what, damaged := range map[string][]byte{"a flipped bit": flipped, "a cut": data[:at]} {
			err := readAll(t.Context(), Open(oneBlob{data: damaged}, "segment", int64(len(data)), NewCache(0)), columns)
			if !errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), "/blobs/segment") {
				t.Fatalf("%s at byte %d gives %v", what, at, err)
			}
		}
	}
}

// FuzzIndex takes the index past its checksum, and reads real blocks by whatever it then says.
func FuzzIndex(f *testing.F) {
	for seed := range uint64(8) {
		_, data := smallSegment(f, seed)
		where, _ := decodePreamble(data[:preambleSize], "", int64(len(data)))
		f.Add(data[preambleSize:][:where.size], data[preambleSize+where.size:])
	}
	f.Fuzz(func(t *testing.T, encodedIndex, blocks []byte) {
		x, err := decodeIndex(encodedIndex, int64(preambleSize+len(encodedIndex)+len(blocks)))
		if err != nil {
			return
		}
		var columns []Column
		for _, column := range x.columns {
			columns = append(columns, column.Column)
		}
		err = readAll(t.Context(), openBytes(append(x.encode(), blocks...), NewCache(0)), columns)
		if err != nil && !errors.Is(err, fault.Damaged) {
			t.Fatalf("error %v is not damage", err)
		}
	})
}

// FuzzBlock takes a block past its checksum and decompression.
func FuzzBlock(f *testing.F) {
	f.Add([]byte{0, 1, 2}, uint8(spec.Long), uint8(deltas), uint8(3), uint8(0), int64(-5), int64(9), uint64(2))
	f.Add([]byte{1, 0, 0, 0, 0, 0, 0, 0, 0, 1}, uint8(spec.String), uint8(offsets), uint8(2), uint8(1), int64(0), int64(1), uint64(1))
	f.Add([]byte{1, 0, 0, 0, 'a'}, uint8(spec.String), uint8(plain), uint8(1), uint8(0), int64(0), int64(0), uint64(1))
	f.Add(make([]byte, 8), uint8(spec.Double), uint8(plain), uint8(1), uint8(0), int64(0), int64(0), uint64(1))
	twoValues := vector.NewDictionary(vector.Strings{Offsets: []uint32{0, 0, 1}, Data: []byte("a")})
	f.Fuzz(func(t *testing.T, raw []byte, kind, how, rows, nulls uint8, least, greatest int64, step uint64) {
		column := columnInfo{Column: Column{Type: spec.Type(kind)}, codes: twoValues.Len()}
		info := blockInfo{encoding: encoding(how), nulls: int(nulls), min: least, max: greatest, step: step}
		if column.Type > spec.String || nulls >= rows || !info.suits(&column) {
			return
		}
		b, err := unpackBlock(raw, &info, column.Type, int(rows))
		if err != nil {
			return
		}
		c := cursor{block: b}
		if b.narrow {
			c.dictionary = twoValues
		}
		c.show(0, int(rows))
		if err := checkPromises(&c.out, int(rows)); err != nil {
			t.Fatal(err)
		}
		for row := range int(rows) {
			valueAt(&c.out, row)
		}
	})
}
