package cell

import (
	"bytes"

	"golang.org/x/text/width"

	"weir/internal/spec"
)

var currencies = [...]string{"$", "€", "£", "¥"}

// dressed is a number as people write it, such as "(1,234.50)" or "−12 €", with its sign and currency taken off.
type dressed struct {
	body           []byte
	negative, plus bool
	currency       traits
}

func undress(text []byte) (d dressed) {
	const fullWidthLead = 0xEF // the first byte of digits and signs as East Asian keyboards type them
	if bytes.IndexByte(text, fullWidthLead) >= 0 {
		text = []byte(width.Fold.String(string(text)))
	}
	if n := len(text); n > 2 && text[0] == '(' && text[n-1] == ')' {
		d.negative, text = true, text[1:n-1]
	}
	text = d.cutSign(d.cutCurrency(d.cutSign(text)))
	if !d.negative && !d.plus {
		text, d.negative = bytes.CutSuffix(text, []byte("-"))
	}
	d.body = text
	return d
}

func (d *dressed) cutSign(text []byte) []byte {
	if d.negative || d.plus {
		return text
	}
	if text, d.plus = bytes.CutPrefix(text, []byte("+")); d.plus {
		return text
	}
	if text, d.negative = bytes.CutPrefix(text, []byte("-")); !d.negative {
		text, d.negative = bytes.CutPrefix(text, []byte("−"))
	}
	return text
}

func (d *dressed) cutCurrency(text []byte) []byte {
	for i, symbol := range currencies {
		rest, found := bytes.CutPrefix(text, []byte(symbol))
		if !found {
			rest, found = bytes.CutSuffix(text, []byte(symbol))
		}
		if found {
			d.currency = firstCurrency << i
			return bytes.TrimSpace(rest)
		}
	}
	return text
}

// appendPlain appends the number in plain spelling, if it is one when mark is the decimal mark.
func (d dressed) appendPlain(dst []byte, mark byte) (_ []byte, ok bool) {
	start := len(dst)
	if d.negative {
		dst = append(dst, '-')
	}
	dst, rest, ok := appendWhole(dst, d.body, mark)
	switch {
	case !ok || len(rest) > 0 && rest[0] != mark && rest[0]|0x20 != 'e':
		return dst, false
	case len(rest) > 0 && rest[0] == mark:
		dst, rest = append(dst, '.'), rest[1:]
	}
	dst = append(dst, rest...)
	return dst, new(decimal).parse(dst[start:])
}

// appendWhole appends the digits before the decimal mark, without what groups them.
// Groups have three digits, or two before the last as in India.
func appendWhole(dst, text []byte, mark byte) (_, rest []byte, ok bool) {
	group, rest := cutDigits(text)
	dst = append(dst, group...)
	separator := groupSeparator(rest, mark)
	if separator == "" {
		return dst, rest, true
	}
	if len(group) == 0 || len(group) > 3 || group[0] == '0' {
		return dst, nil, false
	}
	for bytes.HasPrefix(rest, []byte(separator)) {
		if group, rest = cutDigits(rest[len(separator):]); len(group) != 3 && (len(group) != 2 || separator != ",") {
			return dst, nil, false
		}
		dst = append(dst, group...)
	}
	return dst, rest, len(group) == 3 && (len(rest) == 0 || rest[0] == mark)
}

func groupSeparator(text []byte, mark byte) string {
	for _, separator := range [...]string{",", ".", " ", "\u00A0", "\u202F", "'", "’"} {
		if separator[0] != mark && bytes.HasPrefix(text, []byte(separator)) {
			return separator
		}
	}
	return ""
}

// mayBeThousands tells whether a number in plain spelling, such as 1.234, is also one with a decimal comma.
func mayBeThousands(text []byte) bool {
	whole, rest := cutDigits(bytes.TrimPrefix(text, []byte("-")))
	fraction, end := cutDigits(bytes.TrimPrefix(rest, []byte(".")))
	return len(fraction) == 3 && len(end) == 0 && len(whole) >= 1 && len(whole) <= 3 && whole[0] != '0'
}

// numberTraits returns what text says about its column as a number, or 0 if it is none.
func numberTraits(text []byte) traits {
	if t := plainTraits(text); t != 0 {
		if t&notComma != 0 && mayBeThousands(text) {
			return t&^(notComma|fractional) | pointEitherWay
		}
		return t
	}
	d := undress(text)
	var buffers [2][40]byte
	withPoint, pointFits := d.appendPlain(buffers[0][:0], '.')
	withComma, commaFits := d.appendPlain(buffers[1][:0], ',')
	hasComma := bytes.IndexByte(d.body, ',') >= 0
	const shortestPhoneNumber = 8
	t := d.currency
	if d.plus && len(withPoint) >= shortestPhoneNumber && !bytes.ContainsAny(d.body, ".,") {
		t |= code
	}
	switch {
	case pointFits && commaFits && hasComma:
		return t | isNumber | commaEitherWay
	case pointFits && commaFits && bytes.IndexByte(d.body, '.') >= 0:
		return t | isNumber | pointEitherWay
	case pointFits && commaFits:
		return t | plainTraits(withPoint)
	case pointFits:
		return t | plainTraits(withPoint) | notComma
	case commaFits && hasComma:
		return t | plainTraits(withComma)&^notComma | decimalComma
	case commaFits:
		return t | plainTraits(withComma)&^notComma | pointGroups
	default:
		return 0
	}
}

// plainTraits is numberTraits for plain spelling alone.
func plainTraits(text []byte) traits {
	var d decimal
	if !d.parse(text) {
		return 0
	}
	t := isNumber
	if len(d.whole) > 1 && d.whole[0] == '0' {
		t |= code
	}
	_, rest := cutDigits(bytes.TrimPrefix(text, []byte("-")))
	if len(rest) == 0 {
		if n, err := scaledInteger(text, 0); err != nil {
			t |= code
		} else if n > 1<<53 || n < -1<<53 {
			t |= beyondDouble
		}
		return t
	}
	if rest[0] == '.' {
		t |= notComma
	}
	const largestExponent = 308
	if len(d.whole)+d.exponent > largestExponent {
		if _, err := parseFloat(text, spec.Double); err != nil {
			t |= code
		}
	}
	return t | fractional
}
