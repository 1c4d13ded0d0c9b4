package memory

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// ForQueries returns the bytes that running queries share. With ForCache and as much again in garbage,
// that leaves a quarter of the process's memory for all else.
func ForQueries() int64 { return available() / 4 }

// ForCache returns the bytes that the cache of tables' blocks may hold.
func ForCache() int64 { return available() / 8 }

// ForWindows returns the bytes that one pipeline's open windows may hold. Saving or closing them takes several times that.
func ForWindows() int64 { return available() / 16 }

// available is the container's limit, or else the machine's memory, or GOMEMLIMIT if that is less.
func available() int64 {
	limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err != nil {
		limit = 4 << 30 // the system does not say
	}
	// A 32-bit process cannot address all of a large machine.
	return int64(min(limit, uint64(debug.SetMemoryLimit(-1)), math.MaxInt))
}
