package broker

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"weir/internal/broker/dispatch"
	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/spec"
)

// The keys and values in this file are described in docs/formats/broker-state.md.
const (
	stateFormat = 1
	topicPrefix = "b/t/"

	holdKeys         = "h/"
	writerKeys       = "w/"
	subscriptionKeys = "s/"
	pageKeys         = "p"
	noteKeys         = "n"
)

func topicKey(name spec.Name) string { return topicPrefix + name.String() }

// contentsPrefix starts every key that goes when a topic does.
func contentsPrefix(id log.ID) string { return fmt.Sprintf("b/l/%016x/", uint64(id)) }

func cursorPrefix(topic *Topic, id uint64) string { return fmt.Sprintf("%sc/%016x/", topic.prefix, id) }

// descriptor is the stored form of a topic. It is not changed once a Topic points to it.
type descriptor struct {
	Format   int         `json:"format"`
	Log      log.ID      `json:"log"`
	Created  int64       `json:"created"`
	Defaults spec.Topic  `json:"defaults,omitzero"`
	Declared *spec.Topic `json:"declared,omitempty"`
}

func decodeDescriptor(key string, value []byte) (*descriptor, error) {
	d := new(descriptor)
	err := json.Unmarshal(value, d)
	if d.Format > stateFormat {
		return nil, fault.Invalid.Errorf("the topic %s is stored in format %d, and this version of Weir reads up to %d; upgrade it",
			strings.TrimPrefix(key, topicPrefix), d.Format, stateFormat)
	}
	if err != nil || d.Format < 1 {
		return nil, damagedKey(key)
	}
	return d, nil
}

func damagedKey(key string) error {
	return fault.Damaged.Errorf("the value of %q in its shard's state is malformed", key)
}

func encodeWords(words ...uint64) []byte {
	value := make([]byte, 0, 8*len(words))
	for _, word := range words {
		value = binary.LittleEndian.AppendUint64(value, word)
	}
	return value
}

// decodeWords reads a value that must have at least `least` words.
func decodeWords(key string, value []byte, least int) ([]uint64, error) {
	if len(value)%8 != 0 || len(value) < 8*least {
		return nil, damagedKey(key)
	}
	words := make([]uint64, len(value)/8)
	for i := range words {
		words[i] = binary.LittleEndian.Uint64(value[8*i:])
	}
	return words, nil
}

// getWords returns nil if the key is absent.
func (s *shard) getWords(ctx context.Context, key string, least int) ([]uint64, error) {
	value, ok, err := s.Get(ctx, key)
	if err != nil || !ok {
		return nil, err
	}
	return decodeWords(key, value, least)
}

// row is a key, less its prefix, and its value.
type row struct {
	name  string
	words []uint64
}

// scanWords returns the rows under a prefix, in order.
func (s *shard) scanWords(ctx context.Context, prefix string, least int) ([]row, error) {
	var rows []row
	var malformed error
	err := s.Scan(ctx, prefix, func(key string, value []byte) bool {
		r := row{name: key[len(prefix):]}
		r.words, malformed = decodeWords(key, value, least)
		rows = append(rows, r)
		return malformed == nil
	})
	return rows, cmp.Or(err, malformed)
}

// putCursor adds a cursor's changes to a record.
func putCursor(record *log.Record, s *subscription, changes dispatch.Changes) {
	prefix := cursorPrefix(s.topic, s.id)
	put := func(kind string, offset uint64, empty bool, words []uint64) {
		if key := fmt.Sprintf("%s%s%016x", prefix, kind, offset); empty {
			record.Delete(key)
		} else {
			record.Put(key, encodeWords(words...))
		}
	}
	if changes.Rewrite {
		record.DeletePrefix(prefix)
	}
	record.Put(s.key(), encodeWords(changes.Floor, s.id))
	for _, page := range changes.Pages {
		put(pageKeys, page.Base, page.Empty(), page.Words[:])
	}
	for offset, note := range changes.Notes {
		put(noteKeys, offset, note.Empty(), append([]uint64{uint64(note.Redeliveries)}, note.Remaining...))
	}
}

func loadCursor(ctx context.Context, topic *Topic, id, floor uint64) (*dispatch.Cursor, error) {
	prefix := cursorPrefix(topic, id)
	rows, err := topic.shard.scanWords(ctx, prefix, 1)
	if err != nil {
		return nil, err
	}
	var pages []dispatch.Page
	notes := map[uint64]dispatch.Note{}
	for _, r := range rows {
		split := min(1, len(r.name))
		offset, err := strconv.ParseUint(r.name[split:], 16, 64)
		switch page := (dispatch.Page{Base: offset}); {
		case err == nil && r.name[:split] == noteKeys:
			notes[offset] = dispatch.Note{Redeliveries: uint32(r.words[0]), Remaining: append([]uint64(nil), r.words[1:]...)}
		case err == nil && r.name[:split] == pageKeys && len(r.words) == len(page.Words) && offset%dispatch.PageSize == 0:
			copy(page.Words[:], r.words)
			pages = append(pages, page)
		default:
			return nil, damagedKey(prefix + r.name)
		}
	}
	return dispatch.RestoreCursor(floor, pages, notes), nil
}
