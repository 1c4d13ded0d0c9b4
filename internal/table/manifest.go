package table

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/spec"
)

// The manifest's keys and values are described in docs/formats/table-manifest.md.
const (
	manifestFormat = 1
	stagedPrefix   = "t/staged/"
)

// A head is the part of a manifest that every commit rewrites. Once committed it is never changed in place.
type head struct {
	Format int `json:"format"`
	// Version counts commits.
	Version uint64 `json:"version"`
	schema
	Input input `json:"input,omitzero"`
	// Holds names the topics that may be held for the table. A name is committed before its hold is taken.
	Holds     []string `json:"holds,omitempty"`
	NextOrder uint64   `json:"nextOrder"`
	// Staged is a random mark on a table that a load has filled and the catalog may not know yet.
	Staged string `json:"staged,omitempty"`
}

// An input is how far the segments reach into a topic.
type input struct {
	Topic    string          `json:"topic"`
	ID       log.ID          `json:"id"`
	Position broker.Position `json:"position"`
}

type segmentInfo struct {
	Blob   string `json:"blob"`
	Bytes  int64  `json:"bytes"`
	Rows   int64  `json:"rows"`
	Weight int64  `json:"weight"`
	// Drops is that of the schema that the segment was written with.
	Drops uint32 `json:"drops,omitempty"`
}

type loadInfo struct {
	Rows int64 `json:"rows"`
}

// A manifest reads and names one table's keys.
type manifest struct {
	name  spec.Name
	shard *log.Shard
}

func (m manifest) prefix() string        { return "t/table/" + m.name.String() + "/" }
func (m manifest) stagedKey() string     { return stagedPrefix + m.name.String() }
func (m manifest) headKey() string       { return m.prefix() + "head" }
func (m manifest) segmentPrefix() string { return m.prefix() + "segment/" }
func (m manifest) segmentKey(order uint64) string {
	return fmt.Sprintf("%s%016x", m.segmentPrefix(), order)
}
func (m manifest) inputKey(id log.ID) string {
	return fmt.Sprintf("%sinput/%016x", m.prefix(), uint64(id))
}
func (m manifest) loadKey(id string) string { return m.prefix() + "load/" + id }

// readHead returns the zero head for a table that has had no commit.
func (m manifest) readHead(ctx context.Context) (head, error) {
	value, found, err := m.shard.Get(ctx, m.headKey())
	if err != nil || !found {
		return head{}, err
	}
	return m.decodeHead(value)
}

func (m manifest) decodeHead(value []byte) (head, error) {
	var h head
	err := json.Unmarshal(value, &h)
	if h.Format > manifestFormat {
		return head{}, fault.Invalid.Errorf("the manifest of table %s has format version %d, and this Weir reads up to %d; run the newer Weir that wrote it",
			m.name, h.Format, manifestFormat)
	}
	if err == nil {
		err = h.validate()
	}
	if err != nil {
		return head{}, m.damaged(m.headKey(), err)
	}
	return h, nil
}

// read decodes a key's value into the struct given, and reports whether there is one.
func (m manifest) read(ctx context.Context, key string, into any) (found bool, err error) {
	value, found, err := m.shard.Get(ctx, key)
	if err != nil || !found {
		return false, err
	}
	if err := json.Unmarshal(value, into); err != nil {
		return false, m.damaged(key, err)
	}
	return true, nil
}

// eachSegment yields the segments in row order.
func (m manifest) eachSegment(ctx context.Context, yield func(order uint64, info segmentInfo)) error {
	var damage error
	prefix := m.segmentPrefix()
	err := m.shard.Scan(ctx, prefix, func(key string, value []byte) bool {
		var info segmentInfo
		order, err := strconv.ParseUint(key[len(prefix):], 16, 64)
		if err == nil {
			err = json.Unmarshal(value, &info)
		}
		if err != nil {
			damage = m.damaged(key, err)
			return false
		}
		yield(order, info)
		return true
	})
	if err != nil {
		return err
	}
	return damage
}

// erase removes the manifest and its blobs. It works on a full disk.
func (m manifest) erase(ctx context.Context) error {
	var record log.Record
	if err := m.eachSegment(ctx, func(_ uint64, info segmentInfo) { record.DropBlob(info.Blob) }); err != nil {
		return err
	}
	record.DeletePrefix(m.prefix())
	record.Delete(m.stagedKey())
	record.Essential()
	return m.shard.Commit(ctx, &record)
}

func (m manifest) damaged(key string, cause error) error {
	return fault.Damaged.Errorf("the manifest of table %s is damaged at key %q: %w; restore it from a backup", m.name, key, cause)
}

func put(record *log.Record, key string, value any) {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // the manifest's types hold only numbers and text
	}
	record.Put(key, encoded)
}
