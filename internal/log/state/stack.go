package state

import (
	"context"
	"strings"
)

// Stack is layers of state, newest first, read as one. Nothing may change them meanwhile.
// The values it returns are shared: they stay valid, and must not be modified.
type Stack struct {
	Memtables []*Memtable
	Runs      []*Run
}

// Get returns a key's value, or nil if it has none.
func (s Stack) Get(ctx context.Context, key string) ([]byte, error) {
	for _, memtable := range s.Memtables {
		if value, known := memtable.Get(key); known {
			return value, nil
		}
	}
	for _, run := range s.Runs {
		if value, known, err := run.get(ctx, key); known || err != nil {
			return value, err
		}
	}
	return nil, nil
}

// Scan yields, in order, the keys that start with prefix and are not below from.
func (s Stack) Scan(ctx context.Context, prefix, from string, yield func(key string, value []byte) bool) error {
	return merge(ctx, s.layers(true), prefix, max(prefix, from), func(key string, value []byte) bool {
		return value == nil || yield(key, value)
	})
}

// item is where a cursor stands. A nil value is a deletion.
type item struct {
	key   string
	value []byte
	valid bool
}

type cursor interface {
	seek(ctx context.Context, key string) (item, error)
	next(ctx context.Context) (item, error)
}

type layer struct {
	cursor
	at       item
	prefixes *prefixSet
}

func (s Stack) layers(keepBlocks bool) []layer {
	layers := make([]layer, 0, len(s.Memtables)+len(s.Runs))
	for _, memtable := range s.Memtables {
		layers = append(layers, layer{cursor: &memtableCursor{memtable.items.Iter()}, prefixes: &memtable.prefixes})
	}
	for _, run := range s.Runs {
		layers = append(layers, layer{cursor: &runCursor{run: run, keepBlocks: keepBlocks}, prefixes: &run.prefixes})
	}
	return layers
}

// merge yields the newest version of each key, deletions included, unless a newer layer has deleted its prefix.
func merge(ctx context.Context, layers []layer, prefix, from string, yield func(key string, value []byte) bool) (err error) {
	for i := range layers {
		if layers[i].at, err = layers[i].seek(ctx, from); err != nil {
			return err
		}
	}
	for err == nil {
		i := least(layers)
		if i < 0 || !strings.HasPrefix(layers[i].at.key, prefix) {
			return nil
		}
		at := layers[i].at
		if deleted, covered := coveredBy(layers[:i], at.key); covered {
			err = layers[i].skip(ctx, deleted)
		} else if yield(at.key, at.value) {
			err = advance(ctx, layers[i:], at.key)
		} else {
			return nil
		}
	}
	return err
}

// least returns the newest of the layers that stand at the least key, or -1 if all have ended.
func least(layers []layer) int {
	best := -1
	for i := range layers {
		if layers[i].at.valid && (best < 0 || layers[i].at.key < layers[best].at.key) {
			best = i
		}
	}
	return best
}

func coveredBy(layers []layer, key string) (string, bool) {
	for i := range layers {
		if prefix, covered := layers[i].prefixes.covering(key); covered {
			return prefix, true
		}
	}
	return "", false
}

func advance(ctx context.Context, layers []layer, past string) (err error) {
	for i := range layers {
		if l := &layers[i]; l.at.valid && l.at.key == past {
			if l.at, err = l.next(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// skip moves past every key under a prefix without reading them.
func (l *layer) skip(ctx context.Context, prefix string) (err error) {
	l.at = item{}
	if key, ok := after(prefix); ok {
		l.at, err = l.seek(ctx, key)
	}
	return err
}
