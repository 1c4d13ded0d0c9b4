package format

import (
	"bytes"
	"errors"
	"fmt"

	"weir/internal/format/padded"
)

// dialect is the grammar of CSV with one separator: RFC 4180, with any line ends, blanks around fields ignored,
// and a quote inside an unquoted field standing for itself.
type dialect struct {
	separator byte
}

var errUnclosedQuote = errors.New("a quote in this row is never closed")

func (d dialect) isBlank(c byte) bool { return (c == ' ' || c == '\t') && c != d.separator }

func (d dialect) endsField(c byte) bool { return c == d.separator || c == '\n' || c == '\r' }

// row appends the fields of the row at text[i] and returns the offset of the next row.
// It rewrites quoted fields in place, keeping the count of lines.
func (d dialect) row(fields []padded.Span, text []byte, i int) (_ []padded.Span, next int, err error) {
	for limit := len(fields) + MaxColumns; len(fields) < limit; i++ {
		// Most fields have no quote, blank or control character, and end at the first byte marked here.
		start := i
		for {
			w := padded.At(text, i)
			if stops := w.Equal(d.separator) | w.Below('"'+1); stops != 0 {
				i += stops.First()
				break
			}
			i += 8
		}
		field := padded.Between(start, i)
		if !d.endsField(text[i]) {
			if field, i, err = d.field(text, start); err != nil {
				return nil, 0, err
			}
		}
		if fields = append(fields, field); text[i] != d.separator {
			if text[i] == '\r' && text[i+1] == '\n' {
				i++
			}
			return fields, min(i+1, padded.Len(text)), nil
		}
	}
	return nil, 0, fmt.Errorf("the row has more than %d fields, the limit for columns", MaxColumns)
}

// field reads any field, and returns the offset of what ends it.
func (d dialect) field(text []byte, i int) (_ padded.Span, next int, err error) {
	for d.isBlank(text[i]) {
		i++
	}
	if text[i] == '"' {
		return d.quotedField(text, i+1)
	}
	next = i
	for next < padded.Len(text) && !d.endsField(text[next]) {
		next++
	}
	end := next
	for end > i && d.isBlank(text[end-1]) {
		end--
	}
	return padded.Between(i, end), next, nil
}

func (d dialect) quotedField(text []byte, start int) (_ padded.Span, next int, err error) {
	length := quotedLength(text[start:])
	if length < 0 {
		return padded.Span{}, 0, errUnclosedQuote
	}
	next = start + length + 1
	for d.isBlank(text[next]) {
		next++
	}
	if next < padded.Len(text) && !d.endsField(text[next]) {
		return padded.Span{}, 0, errors.New(`text follows a closing quote; a quote inside a quoted field is written twice, as ""`)
	}
	return padded.Between(start, start+unquote(text[start:start+length])), next, nil
}

// quotedLength returns the offset of the first quote in text that is not doubled, or -1.
func quotedLength(text []byte) int {
	for i := 0; ; i += 2 {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return -1
		}
		if i += n; i+1 == len(text) || text[i+1] != '"' {
			return i
		}
	}
}

// unquote turns "" into " and CR LF into LF, fills what that frees with blanks, and returns the new length.
func unquote(text []byte) int {
	n := 0
	for i := 0; i < len(text); i++ {
		if text[i] == '"' || text[i] == '\r' && i+1 < len(text) && text[i+1] == '\n' {
			i++
		}
		text[n] = text[i]
		n++
	}
	for i := n; i < len(text); i++ {
		text[i] = ' '
	}
	return n
}

// cut returns the length of the whole rows that text starts with. It looks only at quotes and line ends.
func (d dialect) cut(text []byte) (end int) {
	text = text[:wholeLines(text)]
	for i := 0; ; {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return len(text)
		}
		if lineEnd := bytes.LastIndexAny(text[i:i+n], "\r\n"); lineEnd >= 0 {
			end = i + lineEnd + 1
		}
		if i += n + 1; d.opensField(text, i-1) {
			if n = quotedLength(text[i:]); n < 0 {
				return end
			}
			i += n + 1
		}
	}
}

func (d dialect) opensField(text []byte, quote int) bool {
	for quote > 0 && d.isBlank(text[quote-1]) {
		quote--
	}
	return quote == 0 || d.endsField(text[quote-1])
}

func allEmpty(fields []padded.Span) bool {
	for _, f := range fields {
		if f.Start != f.End {
			return false
		}
	}
	return true
}
