package segment

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"weir/internal/fault"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/store"
	"weir/internal/vector"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Context() context.Context
	Fatalf(format string, args ...any)
}

// oneBlob is a blob store that has the same bytes under every name.
type oneBlob struct {
	store.Blobs
	data []byte
}

func (b oneBlob) Locate(name string) string { return "/blobs/" + name }

func (b oneBlob) ReadAt(_ context.Context, name string, p []byte, offset int64) error {
	if offset+int64(len(p)) > int64(len(b.data)) {
		return fault.Damaged.Errorf("%s is cut short", b.Locate(name))
	}
	copy(p, b.data[offset:])
	return nil
}

func roomy(stripeRows int) Limits {
	return Limits{Rows: 1 << 30, Weight: 1 << 40, StripeRows: stripeRows}
}

func encoded(t tester, b *Builder) []byte {
	t.Helper()
	var out bytes.Buffer
	if size, err := b.WriteTo(&out); err != nil || size != int64(out.Len()) {
		t.Fatalf("WriteTo = %d, %v; wrote %d bytes", size, err, out.Len())
	}
	return out.Bytes()
}

func openBytes(data []byte, cache *Cache) *Segment {
	return Open(oneBlob{data: data}, "segment", int64(len(data)), cache)
}

func stored(t tester, b *Builder, cache *Cache) *Reader {
	t.Helper()
	r, err := openBytes(encoded(t, b), cache).Reader(t.Context())
	if err != nil {
		t.Fatalf("%v", err)
	}
	return r
}

func everyColumn(columns []Column) sql.Scan {
	var scan sql.Scan
	for i := range columns {
		scan.Columns = append(scan.Columns, i)
	}
	return scan
}

func emptyBatch(columns []Column) *vector.Batch {
	batch := new(vector.Batch)
	for _, column := range columns {
		batch.Columns = append(batch.Columns, &vector.Vector{Type: column.Type})
	}
	return batch
}

func each(ctx context.Context, r *Reader, columns []Column, scan sql.Scan, yield func(*vector.Batch) error) error {
	for _, split := range r.Splits(nil, columns, scan) {
		if err := split.Scan(ctx, yield); err != nil {
			return err
		}
	}
	return nil
}

// collect copies out all columns of the rows that a scan yields, and checks what each vector promises.
func collect(ctx context.Context, r *Reader, columns []Column, ranges ...sql.Range) (*vector.Batch, error) {
	all, scan := emptyBatch(columns), everyColumn(columns)
	scan.Ranges = ranges
	return all, each(ctx, r, columns, scan, func(batch *vector.Batch) error {
		for _, v := range batch.Columns {
			if err := checkPromises(v, batch.Len); err != nil {
				panic(err)
			}
		}
		all.AppendFrom(batch, nil)
		return nil
	})
}

func checkPromises(v *vector.Vector, rows int) error {
	if v.Len() != rows || rows == 0 {
		return fmt.Errorf("a vector of %d rows in a batch of %d", v.Len(), rows)
	}
	if len(v.Nulls) > 0 && (countBits(v.Nulls) == 0 || v.Nulls.Word(rows/64)>>(rows%64) != 0) {
		return fmt.Errorf("null bits %x in a vector of %d rows", v.Nulls, rows)
	}
	for _, n := range v.Ints {
		if v.Bounded && (n < v.Min || n > v.Max) {
			return fmt.Errorf("%d is outside %d..%d", n, v.Min, v.Max)
		}
	}
	for _, code := range v.Codes {
		if int(code) >= v.Dict.Len() {
			return fmt.Errorf("code %d is outside a dictionary of %d", code, v.Dict.Len())
		}
	}
	return nil
}

// valueAt returns something comparable; for a float its bits, so that NaN and -0 count.
func valueAt(v *vector.Vector, row int) any {
	switch layout := vector.LayoutOf(v.Type); {
	case v.IsNull(row):
		return nil
	case layout == vector.IntLayout:
		return v.Ints[row]
	case layout == vector.FloatLayout:
		return math.Float64bits(v.Floats[row])
	default:
		return string(v.StringAt(row))
	}
}

// expectRows checks that a reader holds the first rows of want.
func expectRows(t tester, r *Reader, columns []Column, want *vector.Batch, rows int) {
	t.Helper()
	got, err := collect(t.Context(), r, columns)
	if err != nil || got.Len != rows {
		t.Fatalf("read %d rows, want %d; error %v", got.Len, rows, err)
	}
	for i, v := range got.Columns {
		for row := range rows {
			if a, b := valueAt(v, row), valueAt(want.Columns[i], row); a != b {
				t.Fatalf("column %d (%s), row %d is %v, want %v", i, v.Type, row, a, b)
			}
		}
	}
}

// randomRows returns a column of each type, each of a random shape.
func randomRows(random *rand.Rand, rows int) ([]Column, *vector.Batch) {
	var columns []Column
	for t := spec.Boolean; t <= spec.String; t++ {
		columns = append(columns, Column{ID: 10 * uint32(t), Type: t})
	}
	batch := emptyBatch(columns)
	batch.Len = rows
	for _, v := range batch.Columns {
		next, nullShare := randomShape(random), pick(random, 0, 0, 0.01, 0.5, 0.999, 1)
		prefix := pick(random, "", "é", strings.Repeat("p", boundBytes-1), strings.Repeat("\xff", boundBytes))
		for range rows {
			if random.Float64() < nullShare {
				v.AppendNull()
			} else {
				appendValue(v, next(), prefix)
			}
		}
	}
	return columns, batch
}

func appendValue(v *vector.Vector, n int64, prefix string) {
	switch v.Type {
	case spec.Boolean:
		v.AppendInt(n & 1)
	case spec.Int:
		v.AppendInt(int64(int32(n)))
	case spec.Float:
		v.AppendFloat(float64(float32(n) / 8))
	case spec.Double:
		if special := []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1)}; uint64(n)%997 < 4 {
			v.AppendFloat(special[uint64(n)%997])
		} else {
			v.AppendFloat(float64(n) / 3)
		}
	case spec.String:
		v.AppendString([]byte(prefix + strings.TrimLeft(fmt.Sprint(n), "0")))
	default:
		v.AppendInt(n)
	}
}

// randomShape returns a sequence that is constant, narrow, wide, stepped, rising, falling or at the edges of its type.
func randomShape(random *rand.Rand) func() int64 {
	base := pick[int64](random, 0, -1, 1e15, math.MinInt64, math.MaxInt64-300)
	step := pick[int64](random, 1, 1, -1, 3600e6, 1<<62)
	spread := pick[uint64](random, 1, 2, 256, 257, 65536, 65537, 1<<32, 1<<32+1, math.MaxUint64)
	drifts, edges := random.IntN(3) == 0, random.IntN(3) == 0
	return func() int64 {
		offset := random.Uint64N(spread)
		if edges {
			offset = pick(random, 0, 1%spread, spread-1)
		}
		n := base + step*int64(offset)
		if drifts {
			base = n
		}
		return n
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
