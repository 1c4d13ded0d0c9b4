package pipeline

import (
	"context"
	"sync"

	"weir/internal/broker"
)

// progress is where a running pipeline stands. Its lock also guards the machine.
type progress struct {
	mu      sync.Mutex
	changed chan struct{} // made by a waiter, closed by the next update
	standing
}

type standing struct {
	machine *machine // nil until the stored state is loaded
	head    head     // with what is not yet committed
	err     error    // why it last stopped, until it has caught up again
	// paused is the limit that has stopped the stage, which would only meet it again if it were retried.
	paused error
	// advancing says that since it was loaded the stage has committed its progress, or found none to make.
	advancing bool

	// Every result of the input before settled is in the pipeline's own log, before logged.
	settled   broker.Position
	logged    uint64
	delivered uint64 // the own log's entries before this are in their topics
	// undelivered counts the messages from delivered to logged, and undeliveredBytes their size.
	undelivered, undeliveredBytes uint64
	uncommitted                   uint64 // messages in the outbox
}

func (p *progress) update(change func(*standing)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if change(&p.standing); (p.advancing || p.paused != nil) && p.delivered == p.logged {
		p.err = nil
	}
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

func (p *progress) inspect(look func(*standing)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	look(&p.standing)
}

// await returns the standing once the state is loaded and a condition holds.
func (p *progress) await(ctx context.Context, holds func(*standing) bool) (standing, error) {
	for {
		p.mu.Lock()
		if p.machine != nil && holds(&p.standing) {
			defer p.mu.Unlock()
			return p.standing, nil
		}
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return standing{}, ctx.Err()
		}
	}
}
