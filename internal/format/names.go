package format

import (
	"strings"
	"unicode"

	"weir/internal/spec"
)

// Two names are alike if they differ only in case, or in whether a space, a hyphen or an underscore joins their words.

func joinWords(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, " ", "_"), "-", "_")
}

// columnFor returns the column with a name, or else the only one whose name is like it, or else -1.
func columnFor(columns spec.Columns, name string) int {
	found := columns.Index(name)
	if found >= 0 {
		return found
	}
	name = joinWords(name)
	for i, column := range columns {
		if strings.EqualFold(joinWords(column.Name), name) {
			if found >= 0 {
				return -1
			}
			found = i
		}
	}
	return found
}

// foldName returns the same text for any two names that are alike.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		return least
	}, joinWords(name))
}
