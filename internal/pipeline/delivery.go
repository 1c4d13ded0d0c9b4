package pipeline

import (
	"context"

	"weir/internal/broker"
	"weir/internal/broker/rows"
	"weir/internal/log"
)

const deliveryBytes = 4 << 20

// destination returns a topic that the pipeline writes, creating it if need be.
func (r *runner) destination(ctx context.Context, topic string) (*broker.Topic, error) {
	if name := r.topicName(topic); name != rows.DeadLetterTopic(r.resource) {
		return r.service.config.Broker.EnsureTopic(ctx, name, broker.TopicOptions{})
	}
	return r.deadLetters.Topic(ctx)
}

// measureOwnLog returns the standing of a pipeline that has delivered none of what its own log still holds.
func (r *runner) measureOwnLog(ctx context.Context, own log.ID) (standing, error) {
	bounds, err := r.checkpoints.shard.Bounds(ctx, own)
	if err != nil {
		return standing{}, err
	}
	messages, size, err := r.checkpoints.shard.TotalsAt(ctx, own, bounds.Start)
	return standing{delivered: bounds.Start, logged: bounds.End, undelivered: bounds.Messages - messages, undeliveredBytes: bounds.Bytes - size}, err
}

func measure(entries []log.Entry) (messages, size uint64) {
	for _, entry := range entries {
		messages += uint64(entry.Count)
		size += uint64(len(entry.Data))
	}
	return messages, size
}

// deliver copies the pipeline's own log to the topics that its entries are for.
func (r *runner) deliver(ctx context.Context, own log.ID) error {
	var buffer log.ReadBuffer
	for {
		now, err := r.progress.await(ctx, func(s *standing) bool { return s.delivered < s.logged })
		if err != nil {
			return err
		}
		entries, err := r.checkpoints.shard.Read(ctx, own, now.delivered, deliveryBytes, &buffer)
		if err != nil {
			return err
		}
		entries = entries[:min(uint64(len(entries)), now.logged-now.delivered)]
		if err := r.deliverEntries(ctx, entries); err != nil {
			return err
		}
		messages, size := measure(entries)
		r.progress.update(func(s *standing) {
			s.delivered += uint64(len(entries))
			s.undelivered -= messages
			s.undeliveredBytes -= size
		})
	}
}

func (r *runner) deliverEntries(ctx context.Context, entries []log.Entry) error {
	var topics []string
	byTopic := map[string][]log.Entry{}
	for _, entry := range entries {
		topic, data, err := cutAddress(entry.Data)
		if err != nil {
			return err
		}
		if byTopic[topic] == nil {
			topics = append(topics, topic)
		}
		entry.Data = data
		byTopic[topic] = append(byTopic[topic], entry)
	}
	for _, topic := range topics {
		if err := r.deliverTo(ctx, topic, byTopic[topic]); err != nil {
			return err
		}
	}
	return nil
}

// deliverTo skips the entries that a topic has had. It stores how far it has come in the same record as the rest.
func (r *runner) deliverTo(ctx context.Context, name string, entries []log.Entry) error {
	from, err := r.checkpoints.loadDelivered(ctx, r.topicName(name))
	if err != nil {
		return err
	}
	write := broker.Write{Effects: func(record *log.Record) {
		r.checkpoints.saveDelivered(record, r.topicName(name), entries[len(entries)-1].Offset+1)
	}}
	for _, entry := range entries {
		if entry.Offset >= from {
			write.Entries = append(write.Entries, entry.Data)
		}
	}
	if len(write.Entries) == 0 {
		return nil
	}
	topic, err := r.destination(ctx, name)
	if err != nil {
		return err
	}
	return topic.Write(ctx, write)
}
