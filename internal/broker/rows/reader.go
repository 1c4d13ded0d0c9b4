package rows

import (
	"context"
	"math"
	"runtime"

	"weir/internal/broker"
	"weir/internal/spec"
)

const mostChunksAhead = 8

// Reader reads a topic in chunks. While there is a backlog it reads and decodes the next ones on other cores.
// At the end of the topic it starts no goroutine, so a new message waits for no hand-over.
type Reader struct {
	topic   *broker.Topic
	columns spec.Columns
	used    []int

	position *broker.Reader // never read; it stands after the last chunk returned
	current  *chunker
	ahead    []*readAhead // in order
	spare    []*chunker

	background context.Context
	cancel     context.CancelFunc
}

// readAhead is a chunk in the making. Where it starts is known only once the one before is fetched.
type readAhead struct {
	*chunker
	next chan broker.Position // gets where the next chunk starts, or is closed if that must wait
	done chan struct{}
}

// NewReader reads from a position, filling in the used columns (all, if nil).
// With no columns nothing is parsed, and any message is a row.
func NewReader(topic *broker.Topic, from broker.Position, columns spec.Columns, used []int) *Reader {
	r := &Reader{topic: topic, columns: columns, used: used, position: topic.NewReader(from), current: newChunker(topic, columns, used)}
	r.background, r.cancel = context.WithCancel(context.Background())
	return r
}

// Read returns the next chunk, valid until the next Read. It does not wait: at the end, From equals To.
func (r *Reader) Read(ctx context.Context) (*Chunk, error) {
	if r.current.outsized() {
		r.current = newChunker(r.topic, r.columns, r.used) // and the memory of that one goes
	}
	if taken, err := r.takeAhead(ctx); err != nil {
		return nil, err
	} else if !taken {
		if err := r.current.fetch(ctx, r.position.Position(), math.MaxUint64); err != nil {
			return nil, err
		}
		r.current.decode()
	}
	r.position.MoveTo(r.current.To)
	if backlog := r.current.bytes >= chunkBytes/2; backlog && !r.current.outsized() {
		for len(r.ahead) < min(2*runtime.GOMAXPROCS(0), mostChunksAhead) {
			r.startAhead()
		}
	} else if r.current.From == r.current.To {
		r.spare = nil
	}
	return &r.current.Chunk, nil
}

// takeAhead makes current the first chunk read ahead that has entries. One that failed or met the end is empty,
// and is passed over: what it found may no longer hold.
func (r *Reader) takeAhead(ctx context.Context) (bool, error) {
	for len(r.ahead) > 0 {
		first := r.ahead[0]
		select {
		case <-first.done:
		case <-ctx.Done():
			return false, ctx.Err()
		}
		r.spare, r.current, r.ahead = append(r.spare, r.current), first.chunker, r.ahead[1:]
		if first.From < first.To {
			return true, nil
		}
	}
	return false, nil
}

func (r *Reader) startAhead() {
	a := &readAhead{next: make(chan broker.Position, 1), done: make(chan struct{})}
	if last := len(r.spare) - 1; last >= 0 {
		a.chunker, r.spare = r.spare[last], r.spare[:last]
	} else {
		a.chunker = newChunker(r.topic, r.columns, r.used)
	}
	var from chan broker.Position
	if len(r.ahead) > 0 {
		from = r.ahead[len(r.ahead)-1].next
	} else {
		from = make(chan broker.Position, 1)
		from <- r.current.To
	}
	r.ahead = append(r.ahead, a)
	go func() {
		defer close(a.done)
		a.fill(r.background, from)
	}()
}

// fill leaves the chunks after an outsized one empty, so that a reader holds one such at a time.
// It does the same after a failure, which Read meets for itself if it lasts.
func (a *readAhead) fill(ctx context.Context, from <-chan broker.Position) {
	start, ok := <-from
	if !ok {
		a.To = a.From
		close(a.next)
		return
	}
	if a.fetch(ctx, start, math.MaxUint64) == nil && !a.outsized() {
		a.next <- a.To
	}
	close(a.next)
	a.decode()
}

// Wait returns once there is something to read.
func (r *Reader) Wait(ctx context.Context) error { return r.position.Wait(ctx) }

// Close ends the reader.
func (r *Reader) Close() {
	r.cancel()
	for _, a := range r.ahead {
		<-a.done
	}
	r.position.Close()
}
