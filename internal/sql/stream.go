package sql

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"weir/internal/spec"
	"weir/internal/sql/memory"
	"weir/internal/vector"
)

// errEnough stops a scan that has all the rows it needs.
var errEnough = errors.New("the query has enough rows")

// stream yields rows from..to of a relation, in the order of its splits, and reads little further.
func (x *execution) stream(ctx context.Context, r relation, from, to int64, yield func(*vector.Batch) error) error {
	var seen int64
	var part vector.Batch
	emit := func(b *vector.Batch) error {
		first, end := max(from-seen, 0), min(to-seen, int64(b.Len))
		if first < end {
			part.View(b, int(first), int(end))
			if err := yield(&part); err != nil {
				return err
			}
		}
		if seen += end; seen == to {
			return errEnough
		}
		return nil
	}

	var err error
	if scanners := x.newScanners(r); len(scanners) > 1 {
		err = x.streamAhead(ctx, r, scanners, to, emit)
	} else {
		for i := 0; i < len(r.splits) && err == nil; i++ {
			err = scanners[0].project(ctx, r.splits[i], to-seen, emit)
		}
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// project yields the first rows of a split, up to most, and returns errEnough if there were that many.
func (s *scanner) project(ctx context.Context, split Split, most int64, yield func(*vector.Batch) error) error {
	return s.scan(ctx, split, func(b *vector.Batch, sel vector.Selection) error {
		switch {
		case int64(sel.Count(b.Len)) <= most:
		case sel != nil:
			sel = sel[:most]
		default:
			sel = make(vector.Selection, most)
			for row := range sel {
				sel[row] = int32(row)
			}
		}
		out, err := s.evaluate(b, sel)
		if err == nil {
			most -= int64(out.Len)
			err = yield(out)
		}
		if err == nil && most == 0 {
			return errEnough
		}
		return err
	})
}

// How far workers may get ahead of the reader.
const (
	splitsAheadPerWorker = 2
	parcelsAheadPerSplit = 8
	parcelBytes          = 1 << 20
)

// delivery is the rows of one split, on their way from a worker to the reader.
type delivery struct {
	split   Split
	parcels chan *parcel
	err     error // set before parcels is closed
}

// parcel is a copy of some rows.
type parcel struct {
	*vector.Batch
	meter memory.Meter
}

// streamAhead scans splits in parallel and emits their rows in order. An error waits for its turn too,
// so one that lies beyond the rows needed is never seen.
func (x *execution) streamAhead(ctx context.Context, r relation, scanners []*scanner, most int64, emit func(*vector.Batch) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()

	ahead := splitsAheadPerWorker * len(scanners)
	work := make(chan *delivery, ahead)
	defer close(work)
	c := courier{columns: columnsOf(r.exprs), account: x.account, spare: make(chan *parcel, (ahead+1)*(parcelsAheadPerSplit+1))}
	for _, s := range scanners {
		workers.Go(func() {
			for d := range work {
				d.err = guarded(func() error { return c.deliver(ctx, s, d, most) })
				close(d.parcels)
			}
		})
	}

	var queue []*delivery
	for splits := r.splits; len(splits)+len(queue) > 0; queue = queue[1:] {
		for ; len(splits) > 0 && len(queue) < ahead; splits = splits[1:] {
			d := &delivery{split: splits[0], parcels: make(chan *parcel, parcelsAheadPerSplit)}
			queue = append(queue, d)
			work <- d
		}
		for p := range queue[0].parcels {
			if err := emit(p.Batch); err != nil {
				return err
			}
			c.spare <- p
		}
		if queue[0].err != nil {
			return queue[0].err
		}
	}
	return nil
}

// courier fills parcels and reuses them.
type courier struct {
	columns spec.Columns
	account *memory.Account
	spare   chan *parcel // has room for all that there can be
}

func (c courier) take() *parcel {
	select {
	case p := <-c.spare:
		p.Reset()
		return p
	default:
		return &parcel{Batch: vector.NewBatch(c.columns, nil), meter: c.account.Meter()}
	}
}

// deliver gathers small batches into one parcel, so that a selective filter can run far ahead.
func (c courier) deliver(ctx context.Context, s *scanner, d *delivery, most int64) error {
	var open *parcel
	send := func() error {
		select {
		case d.parcels <- open:
			open = nil
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := s.project(ctx, d.split, most, func(b *vector.Batch) error {
		if open == nil {
			open = c.take()
		}
		if err := open.meter.Set(open.Size() + b.FlatSize(nil)); err != nil {
			return err
		}
		if open.AppendFrom(b, nil); open.Len < vector.BatchSize && open.Size() < parcelBytes {
			return nil
		}
		return send()
	})
	if open != nil {
		return cmp.Or(send(), err)
	}
	return err
}
