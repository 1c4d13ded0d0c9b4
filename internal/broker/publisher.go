package broker

import (
	"crypto/rand"
	"sync"
	"sync/atomic"

	"weir/internal/fault"
	"weir/internal/log"
)

// maxUnreported bounds the records of a publisher whose receipts have not been collected.
const maxUnreported = 64

// Publisher writes for the producers of one connection. What they publish between two calls of Flush becomes one
// record for each shard. One goroutine publishes, and another collects the Receipts.
//
// A producer's entries are stored in order and with no gap: after the first that fails, it stores nothing more.
type Publisher struct {
	wake       chan<- struct{}
	lanes      map[*shard]*lane
	unreported chan *batch
	oldest     *batch // taken from unreported, and not yet done
}

// lane is a publisher's way into one shard.
type lane struct {
	shard    *shard
	open     *batch
	entries  []stagedEntry // one for each of the open batch's receipts
	chain    *log.Chain
	broken   atomic.Bool // a record of the chain has failed
	inFlight sync.WaitGroup
}

type stagedEntry struct {
	data  []byte
	count uint32
}

// batch is one record and the receipts for it.
type batch struct {
	record   log.Record
	receipts []Receipt
	done     atomic.Bool
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// Sequence is the caller's own mark on an entry, which its Receipt repeats.
type Sequence struct{ First, Last uint64 }

// Receipt says that an entry is durable at Position, or else why not. A producer gets none after its first error.
type Receipt struct {
	Producer *Producer
	Sequence Sequence
	Position Position
	Err      error
}

// NewPublisher returns a publisher that sends on wake, without blocking, when it has receipts.
func NewPublisher(wake chan<- struct{}) *Publisher {
	return &Publisher{wake: wake, lanes: map[*shard]*lane{}, unreported: make(chan *batch, maxUnreported)}
}

// Producer is a named writer of one topic.
type Producer struct {
	// Tag is the caller's own.
	Tag any

	topic  *Topic
	client Client
	lane   *lane

	refused  bool        // known to the goroutine that publishes
	failed   atomic.Bool // known to the log's
	reported bool        // known to the one that collects receipts
}

// NewProducer adds a producer to a topic. It is given a name if it has none. A name in use is fault.Conflict.
func (p *Publisher) NewProducer(t *Topic, client Client) (*Producer, error) {
	if client.Name == "" {
		client.Name = "weir-" + rand.Text()[:10]
	}
	if err := checkLabel("producer", client.Name); err != nil {
		return nil, err
	}
	if p.lanes[t.shard] == nil {
		p.lanes[t.shard] = &lane{shard: t.shard, chain: new(log.Chain)}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if other := t.producers[client.Name]; other != nil {
		return nil, fault.Conflict.Errorf("the topic %q already has a producer named %q, at %s",
			t.name.Local, client.Name, other.client.Address)
	}
	if t.producers == nil {
		t.producers = map[string]*Producer{}
	}
	producer := &Producer{topic: t, client: client, lane: p.lanes[t.shard]}
	t.producers[client.Name] = producer
	t.broker.metrics.producers.Inc()
	return producer, nil
}

// Name is the producer's name, which no other of its topic has.
func (p *Producer) Name() string { return p.client.Name }

// Topic is the topic that the producer writes.
func (p *Producer) Topic() *Topic { return p.topic }

// Close frees the producer's name. Entries that it has published still get their receipts.
func (p *Producer) Close() {
	t := p.topic
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.producers[p.client.Name] == p {
		delete(t.producers, p.client.Name)
		t.broker.metrics.producers.Dec()
	}
}

// Publish stages an entry of count messages, which must stay unchanged until Flush returns.
func (p *Producer) Publish(entry []byte, count int, sequence Sequence) {
	p.stage(stagedEntry{entry, uint32(count)}, sequence, nil)
}

// Refuse fails the producer, with a receipt that follows those of what it has published.
func (p *Producer) Refuse(sequence Sequence, reason error) {
	p.stage(stagedEntry{}, sequence, reason)
	p.refused = true
}

func (p *Producer) stage(entry stagedEntry, sequence Sequence, err error) {
	if p.refused {
		return
	}
	l := p.lane
	if l.open == nil {
		l.open = batches.Get().(*batch)
	}
	l.open.receipts = append(l.open.receipts, Receipt{Producer: p, Sequence: sequence, Err: err})
	l.entries = append(l.entries, entry)
}

// Flush submits what is staged. It blocks while the log, or whoever collects the receipts, is too far behind.
func (p *Publisher) Flush() {
	for _, l := range p.lanes {
		if l.open != nil {
			p.unreported <- l.open
			l.submit(p.wake)
		}
	}
}

// Drain flushes, and waits until everything published has a receipt to collect.
func (p *Publisher) Drain() {
	p.Flush()
	for _, l := range p.lanes {
		l.inFlight.Wait()
	}
}

var errEarlierFailed = fault.Unavailable.Errorf("an earlier message of this producer was not stored")

func (l *lane) submit(wake chan<- struct{}) {
	if l.broken.Load() {
		// Once the old chain's records are done, every producer that lost an entry is marked, and the rest can go on.
		l.inFlight.Wait()
		l.chain = new(log.Chain)
		l.broken.Store(false)
	}
	b := l.open
	l.inFlight.Add(1)
	l.shard.gate.RLock()
	defer l.shard.gate.RUnlock()
	total := b.fill(l.entries)
	finish := func(err error) {
		l.finish(b, total, err)
		b.done.Store(true)
		signal(wake)
		l.inFlight.Done()
	}
	if total.messages == 0 {
		finish(nil)
	} else {
		b.record.Chain(l.chain)
		l.shard.Submit(&b.record, finish)
	}
	clear(l.entries)
	l.open, l.entries = nil, l.entries[:0]
}

// fill appends to the record the entries that may still be stored, and fails the receipts of the rest.
func (b *batch) fill(entries []stagedEntry) (total amount) {
	for i := range b.receipts {
		receipt := &b.receipts[i]
		switch producer := receipt.Producer; {
		case receipt.Err != nil:
		case producer.failed.Load():
			receipt.Err = errEarlierFailed
		case producer.topic.deleted.Load():
			receipt.Err = producer.topic.unlessDeleted(nil)
		default:
			b.record.Append(producer.topic.id, entries[i].data, entries[i].count)
			total.messages += uint64(entries[i].count)
			total.bytes += uint64(len(entries[i].data))
		}
	}
	return total
}

// finish completes a batch's receipts with the outcome of its record.
func (l *lane) finish(b *batch, total amount, err error) {
	appended := 0
	for i := range b.receipts {
		switch receipt := &b.receipts[i]; {
		case receipt.Err != nil:
		case err != nil:
			receipt.Err = err
			receipt.Producer.failed.Store(true)
		default:
			receipt.Position = b.record.Offset(appended)
			appended++
		}
	}
	if err != nil {
		l.broken.Store(true)
		l.shard.appendFailed(err)
		return
	}
	// Going backwards, only the last entry of each topic is news to its subscriptions.
	for i := len(b.receipts) - 1; i >= 0; i-- {
		if receipt := &b.receipts[i]; receipt.Err == nil {
			receipt.Producer.topic.grow(receipt.Position + 1)
		}
	}
	l.shard.broker.metrics.messagesIn.Add(float64(total.messages))
	l.shard.broker.metrics.bytesIn.Add(float64(total.bytes))
}

// Receipts yields the receipts that are ready, each producer's in the order in which it published.
func (p *Publisher) Receipts(yield func(*Receipt)) {
	for {
		if p.oldest == nil {
			select {
			case p.oldest = <-p.unreported:
			default:
				return
			}
		}
		b := p.oldest
		if !b.done.Load() {
			return
		}
		for i := range b.receipts {
			if receipt := &b.receipts[i]; !receipt.Producer.reported {
				receipt.Producer.reported = receipt.Err != nil
				yield(receipt)
			}
		}
		b.reset()
		batches.Put(b)
		p.oldest = nil
	}
}

func (b *batch) reset() {
	b.record.Reset()
	clear(b.receipts)
	b.receipts = b.receipts[:0]
	b.done.Store(false)
}
