package fault

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns `; did you mean "x"?` for the known name nearest to a misspelt one, or "" if none is near.
func Suggest(name string, known []string) string {
	const longestWorthComparing = 256
	if len(name) > longestWorthComparing {
		return ""
	}
	nearest, limit := "", min(2+len(name)/8, len(name)-1)
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); d <= limit {
			nearest, limit = candidate, d-1
		}
	}
	if nearest == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", nearest)
}
