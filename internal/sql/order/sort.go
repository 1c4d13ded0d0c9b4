package order

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"weir/internal/spec"
	"weir/internal/vector"
)

// entry is a row and the prefix of the key that it is being sorted by.
type entry struct {
	prefix uint64
	row    int32
}

// prefixes returns for the given rows of v (nil for all) numbers that never order two rows against the key's order.
func (k Key) prefixes(buffer []uint64, v *vector.Vector, rows vector.Selection) []uint64 {
	out := vector.Resized(buffer, rows.Count(v.Len()))
	var flip, null uint64
	if k.Descending {
		flip = math.MaxUint64
	}
	if !k.NullsFirst {
		null = math.MaxUint64
	}
	layout := vector.LayoutOf(v.Type)
	if layout == vector.IntLayout && rows == nil {
		for i, x := range v.Ints[:len(out)] {
			out[i] = uint64(x) ^ 1<<63 ^ flip
		}
		for i := range v.Nulls.All() {
			out[i] = null
		}
		return out
	}
	for i := range out {
		row := i
		if rows != nil {
			row = int(rows[i])
		}
		switch {
		case v.IsNull(row):
			out[i] = null
		case layout == vector.IntLayout:
			out[i] = uint64(v.Ints[row]) ^ 1<<63 ^ flip
		case layout == vector.FloatLayout:
			word := math.Float64bits(v.Floats[row] + 0)
			out[i] = word ^ (uint64(int64(word)>>63) | 1<<63) ^ flip
		default:
			out[i] = textPrefix(v.StringAt(row)) ^ flip
		}
	}
	return out
}

// wholeText is the longest string that a prefix holds all of. The prefix's last byte is the length, up to one more.
const wholeText = 7

func textPrefix(text []byte) uint64 {
	var head [8]byte
	copy(head[:wholeText], text)
	head[wholeText] = byte(min(len(text), wholeText+1))
	return binary.BigEndian.Uint64(head[:])
}

// settles reports whether rows that share this prefix are equal in the key.
func (k Key) settles(t spec.Type, prefix uint64) bool {
	if prefix == 0 || prefix == math.MaxUint64 {
		return false // nulls share it with a value
	}
	if k.Descending {
		prefix = ^prefix
	}
	return t != spec.String || byte(prefix) <= wholeText
}

// sortBy sorts by the first key's prefix, and then each run of ties by what is left.
func (s *Sorter) sortBy(ctx context.Context, keys []Key, entries []entry) error {
	const fewEnoughToCompare = 8
	switch {
	case len(keys) == 0:
		return nil
	case len(entries) <= fewEnoughToCompare:
		return s.sortByComparing(ctx, keys, entries)
	}
	key, column := keys[0], s.rows.Columns[keys[0].Column]
	s.picked = vector.Resized(s.picked, len(entries))
	for i, e := range entries {
		s.picked[i] = e.row
	}
	s.prefixes = key.prefixes(s.prefixes, column, s.picked)
	for i, prefix := range s.prefixes {
		entries[i].prefix = prefix
	}
	sortEntries(entries, s.other)

	for err := ctx.Err(); ; {
		if err != nil || len(entries) == 0 {
			return err
		}
		n := 1
		for n < len(entries) && entries[n].prefix == entries[0].prefix {
			n++
		}
		switch {
		case n == 1:
		case key.settles(column.Type, entries[0].prefix):
			err = s.sortBy(ctx, keys[1:], entries[:n])
		default:
			err = s.sortByComparing(ctx, keys, entries[:n])
		}
		entries = entries[n:]
	}
}

func (s *Sorter) sortByComparing(ctx context.Context, keys []Key, entries []entry) (err error) {
	slices.SortFunc(entries, func(a, b entry) int {
		if err = ctx.Err(); err != nil {
			return 0 // which ends the sort quickly
		}
		return cmp.Or(compareRows(keys, s.rows, int(a.row), s.rows, int(b.row)), int(a.row-b.row))
	})
	return err
}

func compareRows(keys []Key, a *vector.Batch, i int, b *vector.Batch, j int) int {
	for _, key := range keys {
		x, y := a.Columns[key.Column], b.Columns[key.Column]
		xNull, yNull := x.IsNull(i), y.IsNull(j)
		switch {
		case xNull && yNull:
		case xNull || yNull:
			if xNull == key.NullsFirst {
				return -1
			}
			return 1
		default:
			if order := vector.Compare(x, i, y, j); order != 0 && key.Descending {
				return -order
			} else if order != 0 {
				return order
			}
		}
	}
	return 0
}

// sortEntries is a stable sort by prefix: a radix sort on the bytes in which the prefixes differ.
func sortEntries(entries, buffer []entry) {
	const fewEnoughToCompare = 48
	if len(entries) <= fewEnoughToCompare {
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.prefix, b.prefix) })
		return
	}
	least := entries[0].prefix
	for _, e := range entries {
		least = min(least, e.prefix)
	}
	var differing uint64
	for _, e := range entries {
		differing |= e.prefix - least
	}
	from, to := entries, buffer[:len(entries)]
	for differing != 0 {
		shift := bits.TrailingZeros64(differing) & 63
		var starts [256]int32
		for _, e := range from {
			starts[byte((e.prefix-least)>>shift)]++
		}
		var total int32
		for digit, count := range starts {
			starts[digit], total = total, total+count
		}
		for _, e := range from {
			start := &starts[byte((e.prefix-least)>>shift)]
			to[*start] = e
			*start++
		}
		from, to, differing = to, from, differing&^(0xff<<shift)
	}
	copy(entries, from)
}
