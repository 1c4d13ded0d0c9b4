package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"syscall"
	"time"
)

// headroom is how far a small heap may grow between collections. With Go's default, a busy server that keeps a few
// megabytes alive would collect hundreds of times a second. An idle one allocates nothing, and so pays nothing.
const headroom = 32 << 20

// restInterval is how long the process must be all but idle before it gives memory back.
const restInterval = 2 * time.Second

// PaceCollector sets the process's garbage collector for a server: it leaves headroom, unless GOGC says otherwise,
// and gives memory back to the system when a spell of work is over.
func PaceCollector() {
	c := &collector{paces: os.Getenv("GOGC") == "", worked: make(chan struct{}, 1)}
	go func() {
		for range c.worked {
			releaseAtRest(func() time.Duration { return busyDuring(restInterval) })
		}
	}()
	c.collected()
}

type collector struct {
	paces  bool
	worked chan struct{}
	cycles atomic.Uint64 // those that the runtime began by itself
}

// collected runs again after each collection.
func (c *collector) collected() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/automatic:gc-cycles"}}
	metrics.Read(samples)
	if c.paces {
		debug.SetGCPercent(gcPercent(samples[0].Value.Uint64()))
	}
	if cycles := samples[1].Value.Uint64(); c.cycles.Swap(cycles) != cycles {
		select {
		case c.worked <- struct{}{}:
		default:
		}
	}
	runtime.AddCleanup(new(*byte), (*collector).collected, c)
}

// releaseAtRest waits for an interval with little work in it. Left to itself, the runtime would take minutes.
func releaseAtRest(nextInterval func() (busy time.Duration)) {
	for nextInterval() > restInterval/50 {
		continue
	}
	runtime.GC() // a sync.Pool lets go at the second collection
	debug.FreeOSMemory()
}

// busyDuring sleeps, and returns the processor time that the process used meanwhile.
func busyDuring(interval time.Duration) time.Duration {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for bad arguments
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	time.Sleep(interval)
	return used() - before
}

// gcPercent leaves the larger of headroom and Go's default, which is as much again as is live.
func gcPercent(liveBytes uint64) int {
	const smallestHeap = 4 << 20 // the runtime's own floor, which it also scales by the percentage
	return int(max(100, 100*headroom/max(liveBytes, smallestHeap)))
}
