package local

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/store"
)

// Options sizes the drivers. A zero field takes its default. File and buffer sizes are rounded up to whole blocks.
type Options struct {
	// JournalFileSize is the size of a recycled journal file: 16 MiB, or a 32nd of a smaller disk.
	JournalFileSize int64
	// MaxFrameSize bounds a frame's data: 16 MiB.
	MaxFrameSize int
	// Reserve is the room held back for essential writes: 64 MiB, or a quarter of a smaller disk.
	Reserve int64
	// BufferSize is the size of one direct write: 2 MiB. Blobs that are no larger go through the page cache.
	BufferSize int
	// SettleAfter is how long a journal is idle before it records its end, so that damage to the last append
	// cannot pass for a torn write: 250 ms.
	SettleAfter time.Duration
	// ShrinkAfter is how long a journal's spare files go unused before all but one are removed: 10 s.
	ShrinkAfter time.Duration
	// LockWait is how long Open waits for the directory, which a process that was just killed may still hold: 1 s.
	LockWait time.Duration
	// RecheckAfter is how often a full disk is looked at for room, beside at each write: 3 s.
	RecheckAfter time.Duration

	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// SmallOptions makes everything tiny, so that a short test crosses every boundary. No timer fires during a test.
func SmallOptions() Options {
	return Options{
		JournalFileSize: 64 << 10,
		MaxFrameSize:    16 << 10,
		Reserve:         512 << 10,
		BufferSize:      16 << 10,
		SettleAfter:     time.Hour,
		ShrinkAfter:     time.Hour,
		LockWait:        time.Nanosecond,
		RecheckAfter:    time.Hour,
	}
}

func (o Options) withDefaults(disk store.Space) Options {
	total := cmp.Or(disk.Total, 1<<40) // some file systems state no size
	return Options{
		JournalFileSize: wholeBlocks(cmp.Or(o.JournalFileSize, min(16<<20, total/32))),
		MaxFrameSize:    cmp.Or(o.MaxFrameSize, 16<<20),
		Reserve:         wholeBlocks(cmp.Or(o.Reserve, min(64<<20, total/4))),
		BufferSize:      wholeBlocks(cmp.Or(o.BufferSize, 2<<20)),
		SettleAfter:     cmp.Or(o.SettleAfter, 250*time.Millisecond),
		ShrinkAfter:     cmp.Or(o.ShrinkAfter, 10*time.Second),
		RecheckAfter:    cmp.Or(o.RecheckAfter, 3*time.Second),
		Logger:          cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		Metrics:         o.Metrics,
	}
}

func wholeBlocks[T int | int64](size T) T {
	return (size + store.BlockSize - 1) / store.BlockSize * store.BlockSize
}
