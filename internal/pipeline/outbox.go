package pipeline

import (
	"maps"
	"slices"
	"time"

	"weir/internal/broker"
	"weir/internal/broker/rows"
	"weir/internal/fault"
	"weir/internal/log"
	"weir/internal/message"
	"weir/internal/spec"
	"weir/internal/store"
)

// outbox gathers the results and dead letters of the next commit.
type outbox struct {
	producer        string
	source          string
	deadLetterTopic string
	now             time.Time
	batches         map[string]*message.Batches // by topic

	bytes, results, letters int
}

func newOutbox(resource *spec.Resource, source string) *outbox {
	return &outbox{
		producer:        holder(resource),
		source:          source,
		deadLetterTopic: rows.DeadLetterTopic(resource).Local,
		batches:         map[string]*message.Batches{},
	}
}

func (o *outbox) batchesFor(topic string) *message.Batches {
	batches := o.batches[topic]
	if batches == nil {
		batches = &message.Batches{Producer: o.producer}
		o.batches[topic] = batches
	}
	batches.PublishTime = o.now.UnixMilli()
	return batches
}

func (o *outbox) add(batches *message.Batches, result *message.Message) error {
	size := result.Size()
	if size > message.MaxSize {
		return fault.TooLarge.Errorf("a result of %d bytes, with its key and properties, is over the limit of %d", size, message.MaxSize)
	}
	batches.Add(result)
	o.bytes += size
	o.results++
	return nil
}

// reject sets aside a message of the source.
func (o *outbox) reject(vertex string, rejected *broker.Message, reason error) {
	rows.Letters(o.source, vertex, rejected, reason, o.addLetter)
}

// rejectResult sets aside something that the pipeline made itself.
func (o *outbox) rejectResult(vertex string, payload []byte, reason error) {
	rows.Letters("", vertex, &broker.Message{Message: message.Message{Payload: payload}}, reason, o.addLetter)
}

func (o *outbox) addLetter(letter *message.Message) {
	o.batchesFor(o.deadLetterTopic).Add(letter)
	o.bytes += letter.Size()
	o.letters++
}

func (o *outbox) empty() bool { return o.results+o.letters == 0 }

// drain moves everything into a record, as entries of the pipeline's own log, and returns their number and size.
// Each is the name of the topic that it is for, then the entry that the topic gets.
func (o *outbox) drain(record *log.Record, own log.ID) (entries, size uint64) {
	for _, topic := range slices.Sorted(maps.Keys(o.batches)) {
		for _, entry := range o.batches[topic].Take() {
			header, _ := message.ReadHeader(entry) // just built
			addressed := append(store.AppendPrefixed(nil, topic), entry...)
			record.Append(own, addressed, uint32(header.Count))
			entries, size = entries+1, size+uint64(len(addressed))
		}
	}
	o.bytes, o.results, o.letters = 0, 0, 0
	return entries, size
}

// cutAddress undoes what drain did to an entry.
func cutAddress(addressed []byte) (topic string, entry []byte, err error) {
	decoder := store.NewDecoder(addressed)
	topic, entry = decoder.Text(), decoder.Rest()
	return topic, entry, decoder.Err()
}
