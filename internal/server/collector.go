package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is how far a small heap may grow between collections. With Go's default, a busy server that keeps a few
// megabytes alive would collect hundreds of times a second. An idle one allocates nothing, and so pays nothing.
const headroom = 32 << 20

// PaceCollector sets the process's garbage collector for a server, unless GOGC says otherwise.
func PaceCollector() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
}

// pace runs again after each collection.
func pace(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), pace, struct{}{})
}

// gcPercent leaves the larger of headroom and Go's default, which is as much again as is live.
func gcPercent(liveBytes uint64) int {
	const smallestHeap = 4 << 20 // the runtime's own floor, which it also scales by the percentage
	return int(max(100, 100*headroom/max(liveBytes, smallestHeap)))
}
