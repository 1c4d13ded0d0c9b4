package cell

import (
	"bytes"
	"math/bits"

	"weir/internal/spec"
	"weir/internal/vector"
)

// traits is a set of facts about a value, or about any value of a column.
type traits uint32

const (
	isText traits = 1 << iota
	isNumber
	isBoolean
	isTime
	isNull

	code         // a number that would lose something as one: 00123, +15551234567, or too large
	fractional   // has a fraction or an exponent, whatever the decimal mark
	beyondDouble // a whole number that DOUBLE would round

	notComma       // 1.5 or 1,234,567: a number only with a decimal point
	decimalComma   // 1,5: a number only with a decimal comma
	pointGroups    // 1.234.567: a number only with a decimal comma, or else an address or a code
	pointEitherWay // 1.234
	commaEitherWay // 1,234

	notISO
	notDayFirst   // 01/31/2024
	notMonthFirst // 31/01/2024
	dateEitherWay // 01/02/2024
	shortYear     // 01/02/24

	quotedJSON // a JSON string
	bareJSON   // a JSON number or boolean

	firstCurrency // and one more bit for each other currency

	anyCurrency = (1<<len(currencies) - 1) * firstCurrency
	notPoint    = decimalComma | pointGroups
)

func traitsOf(text []byte) traits {
	if _, ok := shortInteger(text); ok && len(text) <= exactDigits && (len(text) == 1 || text[0] > '0' || text[0] == '-' && text[1] != '0') {
		return isNumber
	}
	if len(text) == 0 {
		return 0
	}
	if _, ok := vector.TryTimestamp(text); ok {
		return isTime
	}
	if isNullWord(text) {
		return isNull
	}
	if _, certain, _ := parseBoolean(text); certain {
		return isBoolean
	}
	if t := numberTraits(text); t != 0 {
		return t
	}
	if t := dateTraits(text); t != 0 {
		return t
	}
	return isText
}

// Profile gathers what the values of one column of one file say about its type. The zero value is ready.
type Profile struct {
	seen     traits
	examples []example
}

// example is the first value seen to have some traits.
type example struct {
	traits traits
	text   string // as shown in a message
	line   int
}

// Add notes a CSV cell. It calls line only for the few values that a message may quote.
func (p *Profile) Add(text []byte, line func() int) { p.note(traitsOf(text), text, line) }

// AddJSONString notes the text of a JSON string.
func (p *Profile) AddJSONString(text []byte, line func() int) {
	p.note(traitsOf(bytes.TrimSpace(text))|quotedJSON, text, line)
}

// AddJSONLiteral notes a JSON value that is neither a string nor null.
func (p *Profile) AddJSONLiteral(text []byte, line func() int) {
	if text[0] == '{' || text[0] == '[' {
		p.note(isText, text, line)
		return
	}
	p.note(traitsOf(text)|bareJSON, text, line)
}

func (p *Profile) note(t traits, text []byte, line func() int) {
	if t&^p.seen != 0 {
		p.examples = append(p.examples, example{traits: t, text: Show(text), line: line()})
		p.seen |= t
	}
}

// Merge adds what another profile of the same column has seen.
func (p *Profile) Merge(other *Profile) {
	p.seen |= other.seen
	p.examples = append(p.examples, other.examples...)
}

// Empty tells whether every cell was empty.
func (p *Profile) Empty() bool { return p.seen == 0 }

// IsText tells whether the column is text, whatever values are still to come.
func (p *Profile) IsText() bool { return p.seen&isText != 0 }

// Kind returns the column's type under what is given of the file's spelling, with DOUBLE for any numbers and
// NULL if there is no value.
func (p *Profile) Kind(given Spelling) spec.Type {
	has := func(t traits) bool { return p.seen&t != 0 }
	onlyQuoted := has(quotedJSON) && !has(bareJSON)
	pointFits, commaFits := !has(notPoint) && given.Decimal != ',', !has(notComma) && given.Decimal != '.'
	switch kinds := p.seen & (isText | isNumber | isBoolean | isTime); {
	case kinds == 0:
		return spec.Null
	case kinds == isTime && (given.Order != NoOrder || !has(notISO)):
		return spec.Timestamp
	case kinds == isBoolean && !onlyQuoted:
		return spec.Boolean
	case kinds == isNumber && !onlyQuoted && !has(code) && !p.mixesCurrencies() && (pointFits || commaFits):
		return spec.Double
	default:
		return spec.String
	}
}

func (p *Profile) mixesCurrencies() bool { return bits.OnesCount32(uint32(p.seen&anyCurrency)) > 1 }

// Fits tells whether LONG and whether DOUBLE can hold a column of numbers, in its file's settled spelling.
func (p *Profile) Fits(s Spelling) (long, double bool) {
	fractions := fractional | pointEitherWay
	if s.Decimal == ',' {
		fractions = fractional | commaEitherWay
	}
	return p.seen&fractions == 0, p.seen&beyondDouble == 0
}
