package broker

import (
	"context"
	"fmt"
	"time"

	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/message"
)

const (
	// writerLifetime is how long the position of an idle writer is kept, if it expires.
	writerLifetime = 7 * 24 * time.Hour
	// maxLabelLength bounds the names of writers, holders, subscriptions, producers and consumers, in bytes.
	maxLabelLength = 1024
)

// Write is entries for a topic, stored atomically with how far their writer has then got.
type Write struct {
	Entries [][]byte
	// Writer names whose position this is. If it is empty, none is checked or kept.
	Writer string
	// From must be the writer's stored position, which is 0 at first. To replaces it.
	From, To uint64
	// Expires lets the position be forgotten after seven idle days.
	Expires bool
	// Effects, if set, adds the caller's own changes to the state of the topic's shard to the same record.
	Effects func(*log.Record)
}

// PositionError refuses a Write whose From is not the stored position. It is a fault.Conflict.
type PositionError struct{ Stored uint64 }

func (e *PositionError) Error() string {
	return fmt.Sprintf("the writer has reached position %d; continue from there", e.Stored)
}

func (e *PositionError) Unwrap() error { return fault.Conflict }

// Write returns once the entries are durable. After fault.Unavailable, WriterPosition says whether they are.
func (t *Topic) Write(ctx context.Context, w Write) error {
	var record log.Record
	var messages, size int
	for _, entry := range w.Entries {
		if len(entry) > message.MaxEntrySize {
			return fault.TooLarge.Errorf("a message of %d bytes is over the limit of %d", len(entry), message.MaxSize)
		}
		header, err := message.ReadHeader(entry)
		if err != nil {
			return err
		}
		record.Append(t.id, entry, uint32(header.Count))
		messages, size = messages+header.Count, size+len(entry)
	}
	if w.Writer != "" {
		unlock, err := t.broker.busy.lock(ctx, t.writerKey(w.Writer))
		if err != nil {
			return err
		}
		defer unlock()
		if err := t.moveWriter(ctx, &record, w); err != nil {
			return err
		}
	}
	if w.Effects != nil {
		w.Effects(&record)
	} else if len(w.Entries) == 0 && (w.Writer == "" || w.From == w.To) {
		return t.unlessDeleted(nil)
	}
	if err := t.commit(&record); err != nil {
		t.shard.appendFailed(err)
		return err
	}
	if len(w.Entries) > 0 {
		t.grow(record.Offset(len(w.Entries)-1) + 1)
	}
	t.broker.metrics.messagesIn.Add(float64(messages))
	t.broker.metrics.bytesIn.Add(float64(size))
	return nil
}

func (t *Topic) writerKey(writer string) string { return t.prefix + writerKeys + writer }

func (t *Topic) moveWriter(ctx context.Context, record *log.Record, w Write) error {
	stored, err := t.WriterPosition(ctx, w.Writer)
	if err != nil {
		return err
	}
	if stored != w.From {
		return &PositionError{Stored: stored}
	}
	var expiry int64
	if w.Expires {
		expiry = t.broker.now().Add(writerLifetime).UnixMilli()
	}
	record.Put(t.writerKey(w.Writer), encodeWords(w.To, uint64(expiry)))
	return nil
}

// WriterPosition returns the To of a writer's last Write, or 0.
func (t *Topic) WriterPosition(ctx context.Context, writer string) (uint64, error) {
	if err := checkLabel("writer", writer); err != nil {
		return 0, err
	}
	words, err := t.shard.getWords(ctx, t.writerKey(writer), 2)
	if err := t.unlessDeleted(err); err != nil || words == nil {
		return 0, err
	}
	return words[0], nil
}

func (t *Topic) dropWriterIf(ctx context.Context, writer string, unwanted func(words []uint64) bool) error {
	key := t.writerKey(writer)
	unlock, err := t.broker.busy.lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	words, err := t.shard.getWords(ctx, key, 2)
	if err != nil || words == nil || !unwanted(words) {
		return err
	}
	return t.deleteKey(key)
}

func (t *Topic) deleteKey(key string) error {
	var record log.Record
	record.Essential()
	record.Delete(key)
	return ignoreNotFound(t.commit(&record))
}

func (t *Topic) expireWriters(ctx context.Context) error {
	now := uint64(t.broker.now().UnixMilli())
	expired := func(words []uint64) bool { return words[1] != 0 && words[1] <= now }
	writers, err := t.shard.scanWords(ctx, t.prefix+writerKeys, 2)
	for i := 0; i < len(writers) && err == nil; i++ {
		if expired(writers[i].words) {
			err = t.dropWriterIf(ctx, writers[i].name, expired)
		}
	}
	return err
}

func checkLabel(what, label string) error {
	if label == "" || len(label) > maxLabelLength {
		return fault.Invalid.Errorf("the name of a %s must have 1 to %d bytes, not %d", what, maxLabelLength, len(label))
	}
	return nil
}
