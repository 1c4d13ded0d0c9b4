package local

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"weir/internal/store"
)

// alarm tells the operator when the disk fills and when it has room again. It ends only after a whole period
// with no shortage, so a disk that hovers at the brim is reported once. The reserve's mu guards it.
type alarm struct {
	recheck *time.Timer // nil unless the alarm is raised
	renewed bool        // room has run out since the last recheck
	closed  bool
}

func (r *reserve) raiseAlarm() {
	if r.renewed = true; r.recheck == nil && !r.closed {
		r.options.Logger.Error("the disk is full; writes are refused until there is room, while reads, acknowledgements and deletes go on",
			"dataDir", r.dir)
		r.recheck = time.AfterFunc(r.options.RecheckAfter, r.reviewAlarm)
	}
}

// reviewAlarm also takes the ballast back as soon as it can, without waiting for a write.
func (r *reserve) reviewAlarm() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	if r.refill() != nil || r.renewed {
		r.renewed = false
		r.recheck.Reset(r.options.RecheckAfter)
		return
	}
	r.recheck = nil
	r.options.Logger.Info("the disk has room again; writes go on", "dataDir", r.dir)
}

func (r *reserve) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed = true; r.recheck != nil {
		r.recheck.Stop()
	}
}

func (r *reserve) registerMetrics() {
	gauge := func(name, help string, value func() int64) {
		promauto.With(r.options.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_store_" + name, Help: help}, func() float64 {
			r.mu.Lock()
			defer r.mu.Unlock()
			return float64(value())
		})
	}
	space := func() store.Space {
		space, _ := r.fs.Space(r.dir) // zero if the disk does not answer
		return space
	}
	gauge("disk_size_bytes", "Size of the disk that holds the data directory.", func() int64 { return space().Total })
	gauge("disk_available_bytes", "Room left on that disk, beside the reserve.", func() int64 { return space().Available })
	gauge("reserve_bytes", "Room held back so that acknowledgements and deletes go on when the disk is full.", func() int64 { return r.held })
	gauge("disk_full", "1 while writes are refused for want of room, and else 0.", func() int64 {
		if r.recheck != nil {
			return 1
		}
		return 0
	})
}
