package jsontext

import "weir/internal/format/padded"

// Scanner checks objects and notes where their members' values lie.
//
// The objects of a stream mostly repeat the same keys in the same order. So the scanner remembers which lead, the
// text from one value to the next, followed which last time, and when that comes again it passes key, punctuation
// and white space in one comparison.
type Scanner struct {
	// Values holds the last object's values by slot: the last of several, and the zero Span for none.
	Values []padded.Span
	// AllowNaN admits the bare NaN that Python writes for a missing number.
	AllowNaN bool

	slotOf func(key []byte) (int, error)
	start  lead // stands before an object's first lead
	never  lead // matches no text
	leads  map[string]*lead
	held   int // bytes of memory in leads
	key    []byte
}

// lead is the checked text before a member's value, such as `{"year":` or `, "month": `.
type lead struct {
	words, masks [leadWords]padded.Word // the start of text
	next         *lead                  // what followed last time
	slot         int
	text         string
}

const (
	leadWords = 3
	// Keys that never repeat must not fill the memory.
	leadOverhead, mostHeld = 128, 1 << 20
)

// NewScanner returns a scanner that asks slotOf where in Values each key's value belongs. It may ask more than
// once for a key, and grows Values to fit. An error from slotOf ends the scan.
func NewScanner(slots int, slotOf func(key []byte) (int, error)) *Scanner {
	s := &Scanner{Values: make([]padded.Span, slots), slotOf: slotOf, leads: map[string]*lead{}}
	s.never.words[0] = 1
	s.start.next = &s.never
	return s
}

// Object checks the object that starts at text[i], perhaps after white space, and returns the offset after it.
func (s *Scanner) Object(text []byte, i int) (_ int, err error) {
	clear(s.Values)
	last := &s.start
	for {
		var inMember bool
		if last, i, inMember = predicted(text, i, last, s.Values); !inMember {
			if text[i] == '}' && last != &s.start {
				return i + 1, nil
			}
			if last, i, err = s.unpredicted(text, i, last); last == nil {
				return i, err
			}
		}
		start := SkipSpace(text, i)
		if i, err = s.skipValue(text, start, 1); err != nil {
			return 0, err
		}
		s.Values[last.slot] = padded.Between(start, i)
	}
}

// predicted passes the members that come as they did last time and hold a plain string or a short integer.
// It returns the last lead passed, and whether it stopped before that lead's value rather than after.
// It calls nothing, so that its state stays in registers, and does not branch on a number's length or sign.
func predicted(text []byte, i int, last *lead, values []padded.Span) (_ *lead, _ int, inMember bool) {
	for {
		next := last.next
		ahead := text[i : i+8*leadWords : i+8*leadWords]
		if (padded.At(ahead, 0)&next.masks[0]^next.words[0])|
			(padded.At(ahead, 8)&next.masks[1]^next.words[1])|
			(padded.At(ahead, 16)&next.masks[2]^next.words[2]) != 0 {
			return last, i, false
		}
		for at := 8 * leadWords; at < len(next.text); at++ {
			if text[i+at] != next.text[at] {
				return last, i, false
			}
		}
		last = next
		start := i + len(next.text)
		if w := padded.At(text, start); byte(w) == '"' {
			stops := nonPlain(padded.At(text, start+1))
			for i = start + 1; stops == 0; stops = nonPlain(padded.At(text, i)) {
				i += 8
			}
			if i += stops.First() + 1; text[i-1] != '"' {
				return last, start, true
			}
		} else {
			length, ok := shortInteger(w)
			if i = start + length; !ok || text[i] != ',' {
				return last, start, true
			}
		}
		values[next.slot] = padded.Between(start, i)
	}
}

// shortInteger returns the length of the integer that w starts with. It is right only if a comma follows.
func shortInteger(w padded.Word) (length int, ok bool) {
	var sign padded.Marks
	if byte(w) == '-' {
		sign = 8
	}
	digits := w >> sign
	// The bit 0x10 is set in a digit and clear in a comma, so the second test finds a leading zero.
	return (w.NonDigits() &^ (sign << 4)).First(), isDigit(byte(digits)) && digits&0x10FF != 0x1000|'0'
}

// unpredicted reads the lead at text[from] and returns it with the offset of its value.
// At the end of the object it returns nil and the offset after it.
func (s *Scanner) unpredicted(text []byte, from int, last *lead) (*lead, int, error) {
	i, opening := SkipSpace(text, from), last == &s.start
	switch {
	case opening && text[i] != '{':
		return nil, 0, Expected(text, i, "an object")
	case text[i] == '}':
		return nil, i + 1, nil
	case !opening && text[i] != ',':
		return nil, 0, Expected(text, i, "',' or '}'")
	}
	if i = SkipSpace(text, i+1); opening && text[i] == '}' {
		return nil, i + 1, nil
	}
	keyEnd, value, err := skipKey(text, i)
	if err != nil {
		return nil, 0, err
	}
	next := s.leads[string(text[from:value])]
	if next == nil {
		if next, err = s.learn(string(text[from:value]), text[i:keyEnd]); err != nil {
			return nil, 0, err
		}
	}
	last.next = next
	return next, value, nil
}

func (s *Scanner) learn(text string, quotedKey []byte) (*lead, error) {
	s.key = AppendUnquoted(s.key[:0], quotedKey)
	slot, err := s.slotOf(s.key)
	if err != nil {
		return nil, err
	}
	for slot >= len(s.Values) {
		s.Values = append(s.Values, padded.Span{})
	}
	l := &lead{next: &s.never, slot: slot, text: text}
	for i := range min(len(text), 8*leadWords) {
		l.words[i/8] |= padded.Word(text[i]) << (i % 8 * 8)
		l.masks[i/8] |= 0xFF << (i % 8 * 8)
	}
	if s.held > mostHeld {
		clear(s.leads)
		s.held, s.start.next = 0, &s.never
	}
	s.leads[text] = l
	s.held += len(text) + leadOverhead
	return l, nil
}
