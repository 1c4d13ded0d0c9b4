package pipeline

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"weir/internal/log"
	"weir/internal/sql/memory"
)

// largestCommit leaves the rest of a record for its keys.
const largestCommit = log.MaxRecordSize / 5 * 4

// limits are the sizes, in bytes, past which a pipeline pauses.
type limits struct {
	windows int64 // all that are open, in memory
	commit  int64 // results and changed windows, as stored
}

func defaultLimits() limits {
	return limits{windows: min(memory.ForWindows(), largestCommit/2), commit: largestCommit}
}

// checkWindows blames the step that holds the most.
func (l limits) checkWindows(steps []*windowStep) error {
	var total int64
	for _, step := range steps {
		total += int64(step.size)
	}
	if total <= l.windows {
		return nil
	}
	largest := slices.MaxFunc(steps, func(a, b *windowStep) int { return cmp.Compare(a.size, b.size) })
	remedy := "shorten watermark.maxDelay, or change the vertex to keep fewer groups or windows"
	if l.windows < largestCommit/2 {
		remedy = "give the server more memory, " + remedy
	}
	return fmt.Errorf("vertex %q holds %s in %s, which takes the pipeline's windows past their limit of %s; %s",
		largest.vertex, formatSize(int64(largest.size)), english.Plural(largest.open.Len(), "open window", ""), formatSize(l.windows), remedy)
}

func (l limits) checkCommit(results, windows int64) error {
	if results+windows <= l.commit {
		return nil
	}
	return fmt.Errorf("%s of results and %s of windows are past the limit of %s for one commit; "+
		"change the pipeline to have fewer groups in a window, or smaller results", formatSize(results), formatSize(windows), formatSize(l.commit))
}

func formatSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
