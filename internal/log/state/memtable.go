// Package state is a shard's ordered key-value state: a small log-structured merge tree.
// Changes collect in a Memtable and are written out as immutable Runs, which are paged in through a Cache.
// A Stack reads several of these as one. Locking and the lives of files are the caller's business.
// docs/formats/state.md gives the byte layout.
package state

import (
	"context"
	"strings"

	"github.com/tidwall/btree"
)

// The limits on what the state holds.
const (
	MaxKeySize   = 64 << 10
	MaxValueSize = 64 << 20
)

// Memtable holds recent changes. The zero value is empty.
type Memtable struct {
	items    btree.Map[string, []byte] // a nil value is a deletion
	prefixes prefixSet                 // hides keys in older layers only
}

// Put sets a key to a copy of value.
func (m *Memtable) Put(key string, value []byte) { m.items.Set(key, append([]byte{}, value...)) }

// Delete removes a key.
func (m *Memtable) Delete(key string) { m.items.Set(key, nil) }

// DeletePrefix removes every key that starts with prefix.
func (m *Memtable) DeletePrefix(prefix string) {
	for _, key := range keysUnder(&m.items, prefix) {
		m.items.Delete(key)
	}
	m.prefixes.add(prefix)
}

// Get returns a key's value, or nil if it is deleted. If known is false, older layers have the answer.
func (m *Memtable) Get(key string) (value []byte, known bool) {
	if value, known = m.items.Get(key); !known {
		_, known = m.prefixes.covering(key)
	}
	return value, known
}

// Snapshot returns, in constant time, a copy that later changes do not reach. It counts as a write to m.
func (m *Memtable) Snapshot() *Memtable {
	return &Memtable{items: *m.items.Copy(), prefixes: prefixSet{*m.prefixes.set.Copy()}}
}

type memtableCursor struct{ iter btree.MapIter[string, []byte] }

func (c *memtableCursor) seek(_ context.Context, key string) (item, error) {
	return c.current(c.iter.Seek(key)), nil
}

func (c *memtableCursor) next(context.Context) (item, error) { return c.current(c.iter.Next()), nil }

func (c *memtableCursor) current(valid bool) item {
	if !valid {
		return item{}
	}
	return item{key: c.iter.Key(), value: c.iter.Value(), valid: true}
}

// prefixSet is a set of deleted prefixes. None starts with another, so only a key's predecessor can cover it.
type prefixSet struct{ set btree.Map[string, struct{}] }

func (p *prefixSet) add(prefix string) {
	if _, covered := p.covering(prefix); covered {
		return
	}
	for _, longer := range keysUnder(&p.set, prefix) {
		p.set.Delete(longer)
	}
	p.set.Set(prefix, struct{}{})
}

func (p *prefixSet) covering(key string) (prefix string, covered bool) {
	p.set.Descend(key, func(before string, _ struct{}) bool {
		prefix, covered = before, strings.HasPrefix(key, before)
		return false
	})
	return prefix, covered
}

func keysUnder[V any](tree *btree.Map[string, V], prefix string) (keys []string) {
	tree.Ascend(prefix, func(key string, _ V) bool {
		under := strings.HasPrefix(key, prefix)
		if under {
			keys = append(keys, key)
		}
		return under
	})
	return keys
}

// after returns the least key that is above all that start with prefix, if there is one.
func after(prefix string) (string, bool) {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return prefix[:i] + string([]byte{prefix[i] + 1}), true
		}
	}
	return "", false
}
