package pipeline

import "time"

const (
	// fullOutbox is the size at which results are committed whatever the cost.
	fullOutbox = 4 << 20
	// mostUndelivered is the size of the own log at which a pipeline stops reading until its sinks catch up.
	mostUndelivered = 16 << 20

	busyCommitPause  = 20 * time.Millisecond
	quietCommitPause = time.Second
	// pausePerStateByte holds the rewriting of large windows to 25 MB a second.
	pausePerStateByte = 40 * time.Nanosecond
)

// pace decides when to commit. Results go at once unless more input is waiting or the windows are costly to save.
// Progress with no results can wait, since a restart only reads that input again.
type pace struct {
	lastCommit    time.Time
	lastStateSize int
}

func (p pace) due(outbox *outbox, inputWaits bool) time.Time {
	pause := time.Duration(p.lastStateSize) * pausePerStateByte
	switch {
	case outbox.bytes >= max(fullOutbox, p.lastStateSize):
		pause = 0
	case outbox.empty():
		pause = max(10*pause, quietCommitPause)
	case inputWaits:
		pause = max(pause, busyCommitPause)
	}
	return p.lastCommit.Add(pause)
}
