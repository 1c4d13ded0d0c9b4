package fault

import (
	"context"
	"time"
)

// Backoff paces the retries of something that failed. The zero value is ready, and is how to start over.
type Backoff struct{ delay time.Duration }

// Wait pauses for 10 ms at first and twice as long each time, up to a second. It fails only when ctx ends.
func (b *Backoff) Wait(ctx context.Context) error {
	b.delay = min(max(2*b.delay, 10*time.Millisecond), time.Second)
	select {
	case <-time.After(b.delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
