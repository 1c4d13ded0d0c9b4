package pulsar

import (
	"net"
	"sync"

	"weir/internal/broker"
	"weir/internal/gateway/pulsar/wire"
)

const (
	// maxQueuedReplies is the size at which a client that does not read its replies stops being read.
	maxQueuedReplies = 256 << 10
	// flushSize is the size at which gathered frames are written without waiting for the rest of their round.
	flushSize = 256 << 10
	// smallestUncopied is the size from which an entry goes to the socket straight from where it was read.
	// That takes a write for each pull, which costs more than copying a smaller one does.
	smallestUncopied = 32 << 10
)

// replyQueue carries encoded frames from any goroutine to the one that writes.
type replyQueue struct {
	wake chan<- struct{}

	mu      sync.Mutex
	emptied sync.Cond
	frames  []byte
	ended   bool
}

func (q *replyQueue) init(wake chan<- struct{}) { q.wake, q.emptied.L = wake, &q.mu }

// add never blocks.
func (q *replyQueue) add(command *wire.Command) {
	q.change(func() { q.frames = wire.AppendFrame(q.frames, command, 0) })
}

func (q *replyQueue) end() { q.change(func() { q.ended = true }) }

func (q *replyQueue) change(edit func()) {
	q.mu.Lock()
	edit()
	q.mu.Unlock()
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *replyQueue) waitForRoom() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.frames) > maxQueuedReplies {
		q.emptied.Wait()
	}
}

func (q *replyQueue) take() (frames []byte, ended bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	frames, q.frames = q.frames, nil
	q.emptied.Broadcast()
	return frames, q.ended
}

// output gathers frames for one write.
type output struct {
	bytes   []byte
	vectors net.Buffers // what precedes bytes[taken:]: parts of bytes, and large entries
	taken   int
}

func (o *output) addEntry(entry []byte) {
	if len(entry) < smallestUncopied {
		o.bytes = append(o.bytes, entry...)
		return
	}
	o.vectors, o.taken = append(o.vectors, o.bytes[o.taken:], entry), len(o.bytes)
}

// flush drops what it cannot write, so that whoever waits on the writer is never stuck behind a dead socket.
func (c *connection) flush(o *output) {
	var err error
	if len(o.vectors) > 0 {
		o.vectors = append(o.vectors, o.bytes[o.taken:])
		vectors := o.vectors
		_, err = vectors.WriteTo(c.socket)
	} else if len(o.bytes) > 0 {
		_, err = c.socket.Write(o.bytes)
	}
	if err != nil {
		c.beginClosing()
	}
	clear(o.vectors)
	o.bytes, o.vectors, o.taken = o.bytes[:0], o.vectors[:0], 0
}

func (c *connection) writeLoop() {
	var out output
	var ready []*broker.Consumer
	addReceipt := func(receipt *broker.Receipt) { out.bytes = c.appendReceipt(out.bytes, receipt) }
	for ended := false; !ended; {
		<-c.wake
		// The order of these steps puts a subscription's SUCCESS before its first message,
		// and a producer's last receipt before the SUCCESS of its close.
		ready = c.feed.Ready(ready[:0])
		var replies []byte
		replies, ended = c.replies.take()
		c.publisher.Receipts(addReceipt)
		out.bytes = append(out.bytes, replies...)
		for i := 0; i < len(ready) && !c.closing(); i++ {
			c.deliver(&out, ready[i])
			// Uncopied entries last only until the next pull.
			if len(out.vectors) > 0 || len(out.bytes) >= flushSize {
				c.flush(&out)
			}
		}
		clear(ready)
		c.flush(&out)
	}
}
