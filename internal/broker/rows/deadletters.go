package rows

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"weir/internal/broker"
	"weir/internal/fault"
	"weir/internal/message"
	"weir/internal/spec"
)

// DeadLetters is the topic where a resource sets aside what it cannot use. It is made at the first letter.
type DeadLetters struct {
	broker *broker.Broker
	owner  *spec.Resource
}

// DeadLetterStatus is the part of a resource's status that tells of its dead letters.
type DeadLetterStatus struct {
	Count      uint64 `json:"count"`
	Topic      string `json:"topic,omitempty"`
	LastReason string `json:"lastReason,omitempty"`
}

// NewDeadLetters returns the dead letters of a resource.
func NewDeadLetters(b *broker.Broker, owner *spec.Resource) *DeadLetters {
	return &DeadLetters{broker: b, owner: owner}
}

// DeadLetterTopic names the topic of a resource's dead letters.
func DeadLetterTopic(owner *spec.Resource) spec.Name {
	return owner.Name.Namespace.Name(owner.Kind.Lower() + "-" + owner.Name.Local + "-dead-letters")
}

// Topic returns the topic, creating it if need be.
func (d *DeadLetters) Topic(ctx context.Context) (*broker.Topic, error) {
	return d.broker.EnsureTopic(ctx, DeadLetterTopic(d.owner), broker.TopicOptions{KeepForever: true, Columns: letterColumns})
}

// Send stores the letters of a chunk's rejected messages with the position that they reach in the source,
// so a replay adds none twice. Call it before committing past the chunk.
func (d *DeadLetters) Send(ctx context.Context, source *broker.Topic, chunk *Chunk) error {
	if len(chunk.Rejected) == 0 {
		return nil
	}
	topic, err := d.Topic(ctx)
	if err != nil {
		return err
	}
	write := broker.Write{Writer: fmt.Sprintf("%s/%s/%d", d.owner.Kind.Lower(), d.owner.UID, source.ID()), To: chunk.To}
	if write.From, err = topic.WriterPosition(ctx, write.Writer); err != nil {
		return err
	}
	batches := message.Batches{Producer: d.owner.Kind.Lower() + " " + d.owner.Name.Local, PublishTime: time.Now().UnixMilli()}
	for i := range chunk.Rejected {
		if rejected := &chunk.Rejected[i]; rejected.Message.Position >= write.From {
			Letters(source.Name().Local, "", &rejected.Message, rejected.Reason, batches.Add)
		}
	}
	if write.Entries = batches.Take(); len(write.Entries) == 0 {
		return nil
	}
	return topic.Write(ctx, write)
}

// Status counts the letters and gives the reason of the last.
func (d *DeadLetters) Status(ctx context.Context) (DeadLetterStatus, error) {
	topic, err := d.broker.Topic(ctx, DeadLetterTopic(d.owner))
	if errors.Is(err, fault.NotFound) {
		return DeadLetterStatus{}, nil
	} else if err != nil {
		return DeadLetterStatus{}, err
	}
	bounds, err := topic.Bounds(ctx)
	status := DeadLetterStatus{Count: bounds.Messages, Topic: topic.Name().Local}
	if err != nil || bounds.Start == bounds.End {
		return status, err
	}
	reader := topic.NewReader(bounds.End - 1)
	defer reader.Close()
	messages, err := reader.Read(ctx, 1)
	var last letter
	if len(messages) > 0 && json.Unmarshal(messages[len(messages)-1].Payload, &last) == nil {
		status.LastReason = last.Reason
	}
	return status, err
}
