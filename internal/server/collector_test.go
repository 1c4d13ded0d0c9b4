package server

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

func TestGCPercent(t *testing.T) {
	for live, want := range map[uint64]int{0: 800, 8 << 20: 400, 32 << 20: 100, 1 << 40: 100} {
		if got := gcPercent(live); got != want {
			t.Errorf("%d bytes live: got %d%%, want %d%%", live, got, want)
		}
	}
}

func TestPooledMemoryGoesBackOnlyAtRest(t *testing.T) {
	const size = 64 << 20
	held := func() uint64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapSys - stats.HeapReleased
	}
	var pool sync.Pool
	pool.Put(new([size]byte))
	intervals := []time.Duration{restInterval, restInterval / 10, 0}
	releaseAtRest(func() (busy time.Duration) {
		busy, intervals = intervals[0], intervals[1:]
		return busy
	})
	if held() >= size/2 || len(intervals) > 0 {
		t.Errorf("%d bytes are held, and %d intervals were not waited for", held(), len(intervals))
	}
	runtime.KeepAlive(&pool)
}
