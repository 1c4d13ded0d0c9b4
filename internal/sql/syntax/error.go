package syntax

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"weir/internal/fault"
)

// Error is a fault at a place in a query. Its kind is fault.Invalid.
type Error struct {
	Line, Column int    // from 1; Column counts characters
	Message      string // without the place
	Excerpt      string // two lines: the query around the place, and a caret under it
	cause        error
}

// Errorf returns an *Error at byte offset pos of query. With %w it wraps a cause.
func Errorf(query string, pos int, format string, args ...any) error {
	pos = min(max(pos, 0), len(query))
	before := query[strings.LastIndexByte(query[:pos], '\n')+1 : pos]
	after, _, _ := strings.Cut(query[pos:], "\n")
	cause := fmt.Errorf(format, args...)
	return &Error{
		Line:    1 + strings.Count(query[:pos], "\n"),
		Column:  1 + utf8.RuneCountInString(before),
		Message: cause.Error(),
		Excerpt: excerpt([]rune(before), []rune(after)),
		cause:   cause,
	}
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s\n%s", e.Line, e.Column, e.Message, e.Excerpt)
}

// Unwrap puts the kind of a wrapped cause, such as fault.NotFound, ahead of fault.Invalid.
func (e *Error) Unwrap() []error { return []error{e.cause, fault.Invalid} }

func excerpt(before, after []rune) string {
	const indent, mostBefore, mostAfter = "  ", 60, 40
	if len(before) > mostBefore {
		before = append([]rune("..."), before[len(before)-mostBefore:]...)
	}
	if len(after) > mostAfter {
		after = append(after[:mostAfter], []rune("...")...)
	}
	line := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, string(before)+string(after))
	return indent + strings.TrimRight(line, " ") + "\n" + indent + strings.Repeat(" ", cells(before)) + "^"
}

// cells returns how wide text is on a terminal.
func cells(text []rune) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.IsMark(r):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
