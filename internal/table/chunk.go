package table

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"weir/internal/broker"
	"weir/internal/broker/rows"
	"weir/internal/vector"
)

// cut returns the part of a chunk before a position. Its batch stays whole: the rows that count are the first len(Messages).
func cut(chunk *rows.Chunk, before broker.Position) *rows.Chunk {
	part := *chunk
	part.To = before
	part.Messages = chunk.Messages[:sort.Search(len(chunk.Messages), func(i int) bool { return chunk.Messages[i].Position >= before })]
	part.Rejected = chunk.Rejected[:sort.Search(len(chunk.Rejected), func(i int) bool { return chunk.Rejected[i].Message.Position >= before })]
	return &part
}

// requireTime returns the chunk with the rows that have no time moved among the rejected.
func requireTime(chunk *rows.Chunk, column int, name string) *rows.Chunk {
	times := chunk.Batch.Columns[column]
	if len(times.Nulls) == 0 {
		return chunk
	}
	reason := missingTime(name)
	timed := &rows.Chunk{From: chunk.From, To: chunk.To, Batch: new(vector.Batch), Rejected: slices.Clone(chunk.Rejected)}
	kept := vector.Selection{}
	for row, message := range chunk.Messages {
		if times.IsNull(row) {
			timed.Rejected = append(timed.Rejected, rows.Rejected{Message: message, Reason: reason})
		} else {
			timed.Messages, kept = append(timed.Messages, message), append(kept, int32(row))
		}
	}
	for _, v := range chunk.Batch.Columns {
		timed.Batch.Columns = append(timed.Batch.Columns, &vector.Vector{Type: v.Type})
	}
	timed.Batch.AppendFrom(chunk.Batch, kept)
	slices.SortFunc(timed.Rejected, func(a, b rows.Rejected) int {
		return cmp.Or(cmp.Compare(a.Message.Position, b.Message.Position), cmp.Compare(a.Message.Index, b.Message.Index))
	})
	return timed
}

func missingTime(column string) error {
	return fmt.Errorf("%q is missing or null, and it is the table's time column", column)
}
