package segment

import (
	"context"
	"math"
	"slices"

	"weir/internal/sql"
	"weir/internal/vector"
)

// Reader is a fixed run of rows: a stored segment, or what a Builder held at one moment.
// Columns are asked for by ID, and one that the rows lack reads as NULL.
type Reader struct {
	index *index
	shelf *shelf

	stored *Segment // nil for a builder's rows, whose blocks and dictionaries are in memory

	dictionaries []*vector.Dictionary
	unpacked     []*vector.Batch // the rows after the index's stripes
}

// Rows returns the number of rows.
func (r *Reader) Rows() (rows int) {
	for _, stripe := range r.index.stripes {
		rows += stripe.rows
	}
	for _, batch := range r.unpacked {
		rows += batch.Len
	}
	return rows
}

// Splits appends a split for each stripe that may hold rows in the scan's ranges.
func (r *Reader) Splits(dst []sql.Split, columns []Column, scan sql.Scan) []sql.Split {
	p := &projection{reader: r, columns: columns, deferred: scan.Deferred, places: r.index.places(columns)}
	for _, within := range scan.Ranges {
		if p.places[within.Column] == absent {
			return dst
		}
	}
	p.bounds = make([]bounds, len(columns))
	for _, column := range scan.Columns {
		p.bounds[column] = r.index.bounds(p.places[column])
		if _, isDeferred := slices.BinarySearch(scan.Deferred, column); !isDeferred {
			p.eager = append(p.eager, column)
		}
	}
	for i, stripe := range r.index.stripes {
		excluded := slices.ContainsFunc(scan.Ranges, func(within sql.Range) bool {
			return stripe.blocks[p.places[within.Column]].excludes(within, columns[within.Column], stripe.rows)
		})
		if !excluded {
			dst = append(dst, &split{projection: p, stripe: i, rows: stripe.rows})
		}
	}
	for _, batch := range r.unpacked {
		dst = append(dst, &split{projection: p, unpacked: batch, rows: batch.Len})
	}
	return dst
}

// excludes reports whether the block's bounds prove that none of its values is in the range.
func (b *blockInfo) excludes(within sql.Range, column Column, rows int) bool {
	if b.nulls == rows {
		return true
	}
	from, to := within.Min, within.Max
	switch vector.LayoutOf(column.Type) {
	case vector.IntLayout:
		return from.Set && b.max < from.Int || to.Set && b.min > to.Int
	case vector.FloatLayout:
		least, greatest := math.Float64frombits(uint64(b.min)), math.Float64frombits(uint64(b.max))
		return from.Set && greatest < from.Float || to.Set && least > to.Float
	default:
		return from.Set && b.high < textPrefix(from.String) || to.Set && b.low > to.String
	}
}

// Bounds returns the least and greatest value of a column of integers or timestamps.
// If it has none, the least is above the greatest.
func (r *Reader) Bounds(column Column) (least, greatest int64) {
	place := r.index.places([]Column{column})[0]
	packed := r.index.bounds(place)
	least, greatest = packed.least, packed.greatest
	if place == absent {
		return least, greatest
	}
	for _, batch := range r.unpacked {
		v := batch.Columns[place]
		for i, n := range v.Ints {
			if !v.IsNull(i) {
				least, greatest = min(least, n), max(greatest, n)
			}
		}
	}
	return least, greatest
}

func (r *Reader) block(ctx context.Context, stripe, place int) (*block, error) {
	return fetch(ctx, r.shelf, key{stripe, place}, func(ctx context.Context) (*block, error) {
		s := &r.index.stripes[stripe]
		info := &s.blocks[place]
		return unpack(ctx, r, info.extent, func(raw []byte) (*block, error) {
			return unpackBlock(raw, info, r.index.columns[place].Type, s.rows)
		})
	})
}

func (r *Reader) dictionary(ctx context.Context, place int) (*vector.Dictionary, error) {
	if r.stored == nil {
		return r.dictionaries[place], nil
	}
	d, err := fetch(ctx, r.shelf, dictionaryKey(place), func(ctx context.Context) (dictionary, error) {
		column := &r.index.columns[place]
		return unpack(ctx, r, column.dictionary, func(raw []byte) (dictionary, error) {
			values, ok := unpackStrings(raw, column.codes)
			if !ok {
				return dictionary{}, errContents
			}
			return dictionary{vector.NewDictionary(values)}, nil
		})
	})
	return d.Dictionary, err
}

func unpack[T any](ctx context.Context, r *Reader, where extent, decode func(raw []byte) (T, error)) (result T, err error) {
	if r.stored == nil {
		return decompress(where.held, where.rawSize, decode)
	}
	stored, err := r.stored.read(ctx, where)
	if err != nil {
		return result, err
	}
	if result, err = decompress(stored, where.rawSize, decode); err != nil {
		return result, r.stored.damaged(where, err)
	}
	return result, nil
}
