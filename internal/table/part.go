package table

import (
	"context"
	"io"
	"sync/atomic"

	"weir/internal/store"
	"weir/internal/table/segment"
)

// A part is a segment of a table. Its blob stays pinned while the table, a query or a merge refers to it.
type part struct {
	segmentInfo
	order   uint64 // its place among the table's segments
	segment *segment.Segment
	damage  error // what a merge found wrong with it; guarded by the table's mutex

	references atomic.Int32
	unpin      func()
}

// openPart gives the caller the part's first reference.
func (t *table) openPart(p *part, unpin func()) {
	p.segment, p.unpin = segment.Open(t.shard.Blobs(), p.Blob, p.Bytes, t.service.cache), unpin
	p.references.Store(1)
}

func retainAll(parts []*part) {
	for _, p := range parts {
		p.references.Add(1)
	}
}

func releaseAll(parts []*part) {
	for _, p := range parts {
		if p.references.Add(-1) == 0 {
			p.segment.Close()
			p.unpin()
		}
	}
}

// writePart stores a builder's rows, if it has any. The caller must commit or discard the result.
func (t *table) writePart(ctx context.Context, rows *segment.Builder, layout schema) ([]*part, error) {
	if rows.Rows() == 0 {
		return nil, nil
	}
	p := &part{segmentInfo: segmentInfo{
		Blob: t.shard.NewBlobName("table"), Rows: int64(rows.Rows()), Weight: rows.Weight(), Drops: layout.Drops,
	}}
	unpin := t.shard.PinBlob(p.Blob)
	err := t.shard.Blobs().Put(ctx, p.Blob, store.Ordinary, func(w io.Writer) (err error) {
		p.Bytes, err = rows.WriteTo(w)
		return err
	})
	t.openPart(p, unpin)
	if err != nil {
		t.discard(ctx, []*part{p}) // the blob may be there all the same
		return nil, err
	}
	return []*part{p}, nil
}

// discard deletes parts that no commit has kept. The shard collects any that it misses after its next start.
func (t *table) discard(ctx context.Context, parts []*part) {
	for _, p := range parts {
		if err := t.shard.Blobs().Delete(context.WithoutCancel(ctx), p.Blob); err != nil {
			t.service.config.Logger.Warn("cannot delete an unused table segment", "blob", p.Blob, "error", err)
		}
	}
	releaseAll(parts)
}

func totalRows(parts []*part) (rows int64) {
	for _, p := range parts {
		rows += p.Rows
	}
	return rows
}
