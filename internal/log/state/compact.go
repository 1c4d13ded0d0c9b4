package state

const (
	// minCompaction is the fewest runs worth merging for their number alone.
	minCompaction = 4
	// maxPrefixes bounds the deleted prefixes that runs hold in memory.
	maxPrefixes = 1 << 15
)

// PlanCompaction returns how many of the newest runs to merge into one, or 0 to leave them.
// A run is rewritten only with newer ones that at least match it in size, or to drop half of it,
// so both the number of runs and the times a key is rewritten grow with the logarithm of the state.
func PlanCompaction(runs []*Run) int {
	var newer, hidden int64
	var count, prefixes int
	for i, run := range runs {
		if run.Size <= newer {
			count = i + 1
		}
		newer, hidden, prefixes = newer+run.Size, hidden+run.hides, prefixes+run.prefixes.set.Len()
	}
	switch {
	case len(runs) > 1 && (2*hidden > newer || prefixes > maxPrefixes):
		return len(runs)
	case count >= minCompaction:
		return count
	default:
		return 0
	}
}
