package jsontext

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"weir/internal/format/padded"
)

// The characters with a short escape, and the letters that stand for them.
const (
	escaped       = "\"\\\b\f\n\r\t/"
	escapeLetters = `"\bfnrt/`
)

// nonPlain marks quotes, backslashes, control characters and bytes outside ASCII.
func nonPlain(w padded.Word) padded.Marks {
	// Flipping one bit moves the quote to just above the control characters, so one test finds both.
	return (w ^ padded.Repeat('"'^' ')).Below(' '+1) | w.Equal('\\') | w.NonASCII()
}

func skipString(text []byte, i int) (int, error) {
	for i++; ; {
		stops := nonPlain(padded.At(text, i))
		if stops == 0 {
			i += 8
			continue
		}
		switch i += stops.First(); {
		case text[i] == '"':
			return i + 1, nil
		case text[i] == '\\':
			if strings.IndexByte(escapeLetters, text[i+1]) < 0 && unicodeEscape(text[i:]) < 0 {
				return 0, &SyntaxError{Offset: i, Problem: "a string has an invalid escape"}
			}
			i += 2 // any hexadecimal digits that follow are plain
		case text[i] < ' ':
			return 0, Expected(text, i, "the rest of a string")
		}
		for text[i] >= utf8.RuneSelf {
			_, size := utf8.DecodeRune(text[i:])
			if size == 1 {
				return 0, &SyntaxError{Offset: i, Problem: "a string is not UTF-8"}
			}
			i += size
		}
	}
}

// unicodeEscape returns the value of the \uXXXX that text starts with, or -1.
func unicodeEscape(text []byte) rune {
	if len(text) < len(`\u0000`) || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], text[2:6]); err != nil {
		return -1
	}
	return rune(unit[0])<<8 | rune(unit[1])
}

// AppendUnquoted appends the text of a valid JSON string. Half of a surrogate pair becomes U+FFFD.
func AppendUnquoted(dst, quoted []byte) []byte {
	text := quoted[1 : len(quoted)-1]
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:i]...), text[i:]
		r := unicodeEscape(text)
		if r < 0 {
			dst, text = append(dst, escaped[strings.IndexByte(escapeLetters, text[1])]), text[2:]
			continue
		}
		if text = text[6:]; utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, unicodeEscape(text)); r != utf8.RuneError {
				text = text[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// AppendQuoted appends text as a JSON string. A byte that is not UTF-8 becomes U+FFFD.
func AppendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	copied := 0
	for i := 0; i < len(text); {
		switch c := text[i]; {
		case c >= utf8.RuneSelf:
			_, size := utf8.DecodeRune(text[i:])
			if size == 1 {
				dst, copied = utf8.AppendRune(append(dst, text[copied:i]...), utf8.RuneError), i+1
			}
			i += size
		case c < ' ' || c == '"' || c == '\\':
			dst = appendEscape(append(dst, text[copied:i]...), c)
			i++
			copied = i
		default:
			i++
		}
	}
	return append(append(dst, text[copied:]...), '"')
}

func appendEscape(dst []byte, c byte) []byte {
	if i := strings.IndexByte(escaped, c); i >= 0 {
		return append(dst, '\\', escapeLetters[i])
	}
	return hex.AppendEncode(append(dst, `\u00`...), []byte{c})
}
