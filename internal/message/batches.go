package message

// Batches packs any number of messages into entries of about BatchSize.
type Batches struct {
	Producer    string
	PublishTime int64  // Unix milliseconds
	Sequence    uint64 // of the first message that is not yet in an entry

	builder Builder
	entries [][]byte
}

// Add adds a copy of a message.
func (b *Batches) Add(message *Message) {
	if !b.builder.Fits(len(message.Payload)) {
		b.finish()
	}
	b.builder.AddMessage(message)
}

// Take returns the entries of the messages added since the last Take.
func (b *Batches) Take() [][]byte {
	if b.builder.Count() > 0 {
		b.finish()
	}
	entries := b.entries
	b.entries = nil
	return entries
}

func (b *Batches) finish() {
	count := b.builder.Count()
	b.entries = append(b.entries, b.builder.Finish(b.Producer, b.Sequence, b.PublishTime))
	b.Sequence += uint64(count)
}
