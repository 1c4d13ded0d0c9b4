// Package render writes the CLI's output. Text that comes from users stays text: nothing in it can drive a terminal
// or, in CSV, a spreadsheet.
package render

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line makes text safe for one line of a terminal, by writing control characters and bad bytes as Go escapes.
func Line(text string) string { return escape(text, "") }

// Lines is Line for text that may keep its newlines and tabs.
func Lines(text string) string { return escape(text, "\n\t") }

func escape(text, kept string) string {
	var safe strings.Builder
	done := 0
	for i, c := range text {
		if ' ' <= c && c <= '~' || strings.ContainsRune(kept, c) {
			continue
		}
		_, size := utf8.DecodeRuneInString(text[i:])
		if size == 1 || unicode.In(c, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			safe.WriteString(text[done:i])
			safe.WriteString(strings.Trim(strconv.QuoteToASCII(text[i:i+size]), `"`))
			done = i + size
		}
	}
	if done == 0 {
		return text
	}
	return safe.String() + text[done:]
}

// Count writes a number with its noun: 1 row, 2 rows.
func Count[N int | int64 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun
}

// cellText returns the text of a JSON string, or any other value as it is written, so that numbers stay exact.
func cellText(cell json.RawMessage) []byte {
	if len(cell) < 2 || cell[0] != '"' {
		return cell
	}
	var text string
	if bytes.IndexByte(cell, '\\') < 0 || json.Unmarshal(cell, &text) != nil {
		return cell[1 : len(cell)-1]
	}
	return []byte(text)
}

func isNull(cell json.RawMessage) bool { return string(cell) == "null" }
