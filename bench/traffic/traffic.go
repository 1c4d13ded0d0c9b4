// Package traffic drives a server that speaks Pulsar's protocol, and checks what comes back.
//
// A client library would cost more than the server under test, so [Generator] writes and reads frames itself.
// [GoClient] sends the same traffic through the real client, and [Relay] is a server that stores nothing,
// whose rate is the most that the generator can show.
package traffic

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// Shape describes a load. Each topic has one producer and one consumer, which run together.
type Shape struct {
	Topics   int
	Size     int  // bytes in a payload; at least 16
	Batch    int  // messages in a batch; 0 sends them unbatched
	InFlight int  // entries, over all topics, that may await their receipts
	Shared   bool // the subscription is Shared rather than Exclusive
	Rate     int  // messages a second, whose latencies are recorded; 0 is as fast as the server goes
}

func (s Shape) entryMessages() int { return max(s.Batch, 1) }

// Limit ends a round's sending, at whichever comes first.
type Limit struct {
	Time     time.Duration
	Messages int64
}

// Result is a round in which every message had a receipt, and arrived once, in order and intact.
type Result struct {
	Messages  int64
	Elapsed   time.Duration   // from the first send to the last receipt or delivery
	Latencies []time.Duration // from send to delivery, if the shape has a Rate
}

// Rate is in messages a second.
func (r Result) Rate() float64 { return float64(r.Messages) / r.Elapsed.Seconds() }

// Driver is a set of connected producers and consumers. After an error it can only be closed.
type Driver interface {
	Round(ctx context.Context, limit Limit) (Result, error)
	Close()
}

// How consumers behave. Acknowledgements are grouped as the official clients group them by default.
const (
	subscription  = "bench"
	receiverQueue = 10_000
	ackGroupSize  = 1000
	ackGroupTime  = 100 * time.Millisecond
)

// patience is how long a server may make no progress.
const patience = time.Minute

func topicName(prefix string, topic int) string {
	return fmt.Sprintf("persistent://public/default/%s-%d", prefix, topic)
}

// Pace waits until message number sent is due.
func Pace(start time.Time, sent int64, rate int) {
	time.Sleep(time.Until(start.Add(time.Duration(sent) * time.Second / time.Duration(rate))))
}

// A payload is: u64 number within its topic | u64 time of sending | random bytes chosen by topic and number.
const stampSize = 16

const noiseSize = 8 << 20

var (
	epoch = time.Now()
	noise = sync.OnceValue(func() []byte {
		p := make([]byte, 2*noiseSize)
		_, _ = rand.NewChaCha8([32]byte{}).Read(p) // never fails
		return p
	})
)

func filler(topic int, number uint64, size int) []byte {
	return noise()[(uint64(topic)*104_729+number*uint64(size))%noiseSize:][:size-stampSize]
}

func appendPayload(dst []byte, topic int, number uint64, size int, now time.Duration) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, number)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(now))
	return append(dst, filler(topic, number, size)...)
}

// checkPayload returns when the payload was sent, if it is the one expected.
func checkPayload(payload []byte, topic int, number uint64, size int) (sent time.Duration, err error) {
	if len(payload) != size {
		return 0, fmt.Errorf("message %d of topic %d has %d bytes, not %d", number, topic, len(payload), size)
	}
	if got := binary.LittleEndian.Uint64(payload); got != number {
		return 0, fmt.Errorf("topic %d delivered message %d in place of %d", topic, got, number)
	}
	if !bytes.Equal(payload[stampSize:], filler(topic, number, size)) {
		return 0, fmt.Errorf("message %d of topic %d was altered", number, topic)
	}
	return time.Duration(binary.LittleEndian.Uint64(payload[8:])), nil
}
