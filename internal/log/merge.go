package log

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"weir/internal/fault"
	"weir/internal/log/segment"
	"weir/internal/store"
)

// mergeWidth is how many untidy segments make a merge worth while, and how many full ones it rewrites at most.
const mergeWidth = 8

// mergePlan is segments whose live entries are to be rewritten, in order of log.
type mergePlan struct {
	inputs []segmentInfo
	live   int64
	need   store.Need
}

// planner picks the next merge from the segments that it is shown. Each byte is rewritten a bounded number of times:
//   - to free room, only where that frees half as much as it writes (a fifteenth, on a full disk);
//   - to bring each log's entries together, once;
//   - to make small segments large, mergeWidth of one level at a time.
type planner struct {
	segmentSize, blockSize int64
	diskFull               bool

	sparse mergePlan
	untidy map[int64]*mergePlan // by level
}

func (p *planner) consider(info segmentInfo) {
	dead := info.written - info.live
	small := info.live < p.segmentSize/4
	scattered := info.level == 0 && info.written < info.extents*p.blockSize
	switch {
	case p.diskFull: // one at a time and the cheapest first, since the room comes out of the reserve
		if 16*dead >= info.written && (p.sparse.inputs == nil || info.live < p.sparse.live) {
			p.sparse = mergePlan{inputs: []segmentInfo{info}, live: info.live, need: store.Essential}
		}
	case 3*dead >= info.written:
		p.add(&p.sparse, info)
	case small || scattered:
		if p.untidy[info.level] == nil {
			p.untidy[info.level] = &mergePlan{}
		}
		p.add(p.untidy[info.level], info)
	}
}

func (p *planner) add(plan *mergePlan, info segmentInfo) {
	if len(plan.inputs) < mergeWidth || plan.live < mergeWidth*p.segmentSize && len(plan.inputs) < mergeWidth*mergeWidth {
		plan.inputs, plan.live = append(plan.inputs, info), plan.live+info.live
	}
}

// choose returns a plan with no inputs if there is nothing to do.
func (p *planner) choose() mergePlan {
	best := p.sparse
	if best.inputs != nil {
		return best
	}
	for level, plan := range p.untidy {
		if len(plan.inputs) >= mergeWidth && (best.inputs == nil || level < best.inputs[0].level) {
			best = *plan
		}
	}
	return best
}

// merger rewrites segments.
type merger struct {
	*Shard
	damaged map[string]bool // left where they are, until nothing in them is live
}

// step runs one merge, and returns when to try the next, or zero if there was none.
// Unless the disk is full, merging takes a fifth of the time at most.
func (m *merger) step(ctx context.Context) time.Time {
	began := time.Now()
	plan, err := m.plan(ctx)
	if err == nil && plan.inputs == nil {
		return time.Time{}
	}
	if err == nil {
		err = m.merge(ctx, plan)
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return time.Now().Add(4 * time.Since(began))
	case errors.Is(err, fault.Full):
		m.noteFull()
	}
	m.logger.Warn("cannot merge segments", "error", err)
	return time.Now().Add(max(m.config.MergeDelay, time.Second))
}

func (m *merger) plan(ctx context.Context) (mergePlan, error) {
	p := planner{
		segmentSize: int64(m.config.SealBytes), blockSize: int64(m.config.BlockBytes),
		diskFull: m.diskFull.Load(), untidy: map[int64]*mergePlan{},
	}
	var bad error
	err := m.scan(ctx, segmentPrefix, "", func(key string, value []byte) bool {
		var info segmentInfo
		if info, bad = decodeSegmentInfo(key[len(segmentPrefix):], value); bad == nil && !m.damaged[info.name] {
			p.consider(info)
		}
		return bad == nil
	})
	return p.choose(), errors.Join(err, bad)
}

// merge replaces the plan's segments in one record.
func (m *merger) merge(ctx context.Context, plan mergePlan) error {
	var r Record
	var extents []segment.Extent
	var level int64
	for _, info := range plan.inputs {
		live, err := m.liveExtents(ctx, info)
		if err != nil {
			return m.blame(info.name, err)
		}
		for _, extent := range live {
			r.onKey(effectDelete, extentKey(extent.Key))
		}
		r.doomSegment(info.name)
		extents, level = append(extents, live...), max(level, info.level+1)
	}
	slices.SortFunc(extents, func(a, b segment.Extent) int { return cmp.Or(cmp.Compare(a.Log, b.Log), cmp.Compare(a.End, b.End)) })
	var outputs []string
	for len(extents) > 0 {
		outputs = append(outputs, m.NewBlobName("segment"))
		count := m.outputExtents(extents)
		written, err := m.rewrite(ctx, outputs[len(outputs)-1], plan.need, extents[:count])
		if err != nil {
			m.abandon(context.WithoutCancel(ctx), outputs...)
			return err
		}
		if extents = extents[count:]; len(written.Extents) > 0 {
			enterSegment(r.put, written, level)
		} else {
			r.doomSegment(written.Name) // all of it was trimmed meanwhile
		}
	}
	err := m.commitOwn(ctx, &r)
	if err != nil {
		if _, unmerged, readErr := m.Get(ctx, segmentPrefix+plan.inputs[0].name); readErr == nil && unmerged {
			m.abandon(ctx, outputs...)
		}
	}
	return err
}

// blame leaves a segment out of later merges if the error is damage.
func (m *merger) blame(name string, err error) error {
	if errors.Is(err, fault.Damaged) {
		m.damaged[name] = true
	}
	return err
}

// liveExtents returns the extents that the state still finds in a segment.
func (m *merger) liveExtents(ctx context.Context, info segmentInfo) (live []segment.Extent, err error) {
	keys, err := segment.Directory(ctx, m.blobs, info.name, info.size)
	if err != nil {
		return nil, err
	}
	var size int64
	for _, key := range keys {
		value, ok, err := m.Get(ctx, extentKey(key))
		if err != nil {
			return nil, err
		}
		if !ok {
			continue
		}
		extent, err := segment.DecodeExtent(key, value)
		if err != nil {
			return nil, badValue(extentKey(key), err)
		}
		if extent.Segment == info.name {
			live, size = append(live, extent), size+extent.Size()
		}
	}
	if size != info.live {
		return nil, m.miscounted(info.name)
	}
	return live, nil
}

// outputExtents returns how many of the extents make one segment.
func (m *merger) outputExtents(extents []segment.Extent) (count int) {
	for size := int64(0); count < len(extents) && size < int64(m.config.SealBytes); count++ {
		size += extents[count].Size()
	}
	return count
}

func (m *merger) rewrite(ctx context.Context, name string, need store.Need, extents []segment.Extent) (segment.Written, error) {
	var buffer segment.Buffer
	written, err := segment.Write(ctx, m.blobs, name, need, m.config.BlockBytes, func(w *segment.Writer) error {
		for i := range extents {
			if err := m.copyExtent(ctx, w, &extents[i], &buffer); err != nil {
				return err
			}
		}
		return nil
	})
	m.metrics.mergedBytes.Add(float64(written.Size))
	return written, err
}

// copyExtent adds the entries of an extent that are not trimmed.
func (m *merger) copyExtent(ctx context.Context, w *segment.Writer, extent *segment.Extent, buffer *segment.Buffer) error {
	v, err := m.view(ctx, ID(extent.Log))
	if v.release(); err != nil {
		return err
	}
	for next := max(extent.First, v.head.Start); next < extent.End && ctx.Err() == nil; {
		if err := buffer.Read(ctx, m.blobs, extent, next, m.config.SealBytes); err != nil {
			return m.blame(extent.Segment, err)
		}
		w.Begin(extent.Log, buffer.TotalsAt(next))
		for _, entry := range buffer.Entries[next-buffer.Entries[0].Offset:] {
			if err := w.Add(entry); err != nil {
				return err
			}
			next++
		}
	}
	return ctx.Err()
}
