package state

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/s2"

	"weir/internal/store"
)

// Write merges the layers of source into a new run. Below are the runs that are older than all of them;
// if there are none, deletions have done their work and are left out.
func (st *Storage) Write(ctx context.Context, name string, need store.Need, source Stack, below []*Run) (*Run, error) {
	var size int64
	err := st.Blobs.Put(ctx, name, need, func(out io.Writer) error {
		w := runWriter{out: bufio.NewWriterSize(out, 8*st.BlockSize), blockSize: st.BlockSize, levels: make([]level, 1)}
		w.write(runFormat.AppendHeader(nil))
		err := merge(ctx, source.layers(false), "", "", func(key string, value []byte) bool {
			if value != nil || len(below) > 0 {
				w.add(0, key, value)
			}
			return w.err == nil && ctx.Err() == nil
		})
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		w.finish(deletedPrefixes(ctx, source, below))
		size = w.offset
		return w.out.Flush()
	})
	if err != nil {
		return nil, err
	}
	return st.Open(ctx, name, size)
}

// deletedPrefixes returns the prefixes that a run made of source must go on hiding, and how much they hide.
func deletedPrefixes(ctx context.Context, source Stack, below []*Run) (prefixes []string, hides int64) {
	if len(below) == 0 {
		return nil, 0
	}
	var all prefixSet
	for _, l := range source.layers(false) {
		for _, prefix := range l.prefixes.set.Keys() {
			all.add(prefix)
		}
	}
	prefixes = all.set.Keys()
	for _, prefix := range prefixes {
		for _, run := range below {
			hides += run.span(ctx, prefix)
		}
	}
	return prefixes, hides
}

// runWriter builds the tree from the bottom up, with one open block at each level.
type runWriter struct {
	out        *bufio.Writer // keeps its first error
	err        error
	offset     int64
	blockSize  int
	levels     []level // data first
	compressed []byte
}

type level struct {
	data    []byte
	items   int
	lastKey string
}

func (w *runWriter) write(p []byte) handle {
	h := handle{w.offset, uint32(len(p))}
	w.offset += int64(len(p))
	_, w.err = w.out.Write(p)
	return h
}

func (w *runWriter) add(height int, key string, value []byte) {
	if height == len(w.levels) {
		w.levels = append(w.levels, level{})
	}
	l := &w.levels[height]
	l.data, l.items, l.lastKey = appendItem(l.data, key, value), l.items+1, key
	if len(l.data) >= w.blockSize && (height == 0 || l.items > 1) { // with one long key a block, the tree would never end
		w.promote(height)
	}
}

// promote writes a level's open block and enters it in the level above.
func (w *runWriter) promote(height int) {
	w.add(height+1, w.levels[height].lastKey, w.writeBlock(&w.levels[height]).append(nil))
}

func (w *runWriter) writeBlock(l *level) handle {
	w.compressed = store.AppendChecksum(s2.Encode(w.compressed[:cap(w.compressed)], l.data), 0)
	l.data, l.items = l.data[:0], 0
	return w.write(w.compressed)
}

func (w *runWriter) finish(prefixes []string, hides int64) {
	for height := 0; height < len(w.levels)-1; height++ { //nolint:intrange // promoting may add a level
		if w.levels[height].items > 0 {
			w.promote(height)
		}
	}
	height := len(w.levels) - 1
	footer := append(w.writeBlock(&w.levels[height]).append(nil), byte(height))
	footer = binary.LittleEndian.AppendUint64(footer, uint64(hides))
	var list []byte
	for _, prefix := range prefixes {
		list = store.AppendPrefixed(list, prefix)
	}
	footer = w.write(store.AppendChecksum(list, 0)).append(footer)
	w.write(store.AppendChecksum(footer, 0))
}
