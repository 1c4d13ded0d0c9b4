package pipeline

import (
	"math"
	"time"

	"weir/internal/spec"
	"weir/internal/vector"
)

// Times in this package are microseconds since 1970, as in SQL.
const (
	microsPerMilli = 1000
	// noTime dates an event that has no time, and the watermark before the first event.
	noTime = math.MinInt64

	defaultMaxDelay = time.Minute
	// trustedFuture is how far past its arrival an event may be dated and still move the watermark.
	trustedFuture = 24 * time.Hour
)

// watermark is the event time up to which the input is taken to be complete. Only events move it, and never back.
type watermark struct {
	time     int64
	maxDelay int64
}

func newWatermark(settings *spec.Watermark) watermark {
	delay := defaultMaxDelay
	if settings != nil && settings.MaxDelay != nil {
		delay = time.Duration(*settings.MaxDelay)
	}
	return watermark{time: noTime, maxDelay: delay.Microseconds()}
}

func (w *watermark) observe(eventTime, arrival int64) {
	if eventTime != noTime && eventTime <= arrival+trustedFuture.Microseconds() {
		w.time = max(w.time, eventTime-w.maxDelay)
	}
}

func formatTime(micros int64) string { return string(vector.AppendTimestamp(nil, micros)) }
