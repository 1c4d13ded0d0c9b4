package cell

import (
	"bytes"
	"errors"

	"weir/internal/spec"
	"weir/internal/vector"
)

// Reader converts the values of one file. Any number of goroutines may share it.
type Reader struct {
	Given     Spelling
	Separator byte
	// Survey settles the spelling from the whole file. It is called for each value whose meaning depends on
	// a part of the spelling that is not given, so never for a file in plain spelling.
	Survey func() (Spelling, error)
}

// Append adds text to a vector of any type but STRING, or returns why it does not fit.
func (r *Reader) Append(v *vector.Vector, text []byte) error {
	switch v.Type {
	case spec.Long:
		if n, ok := shortInteger(text); ok {
			v.AppendInt(n)
			return nil
		}
	case spec.Timestamp:
		if micros, ok := vector.TryTimestamp(text); ok {
			v.AppendInt(micros)
			return nil
		}
	}
	switch text = bytes.TrimSpace(text); {
	case len(text) == 0 || !isDigit(text[0]) && isNullWord(text):
		v.AppendNull()
		return nil
	case v.Type == spec.Timestamp:
		return r.appendTime(v, text)
	case v.Type != spec.Boolean:
		return r.appendNumber(v, text)
	}
	value, _, ok := parseBoolean(text)
	if !ok {
		return ErrNotBoolean
	}
	v.AppendInt(value)
	return nil
}

func (r *Reader) appendNumber(v *vector.Vector, text []byte) error {
	mark := r.Given.Decimal
	// A file with commas between its fields has a decimal comma only if that is given.
	if mark == '.' || mark == 0 && (r.Separator == ',' || !mayBeThousands(text)) {
		if err := AppendNumber(v, text); err == nil || !errors.Is(err, ErrNotNumber) {
			return err
		}
	}
	if mark == 0 {
		settled, err := r.Survey()
		if err != nil {
			return err
		}
		mark = settled.Decimal
	}
	plain, ok := undress(text).appendPlain(make([]byte, 0, 40), mark)
	switch {
	case ok:
		return AppendNumber(v, plain)
	case numberTraits(text) != 0:
		return errors.New("does not have the decimal mark that --decimal names")
	default:
		return ErrNotNumber
	}
}

func (r *Reader) appendTime(v *vector.Vector, text []byte) error {
	if micros, ok := vector.TryTimestamp(text); ok {
		v.AppendInt(micros)
		return nil
	}
	var d date
	if !d.parse(text) || r.Given.Order == NoOrder {
		// A shorter number is more likely seconds, 20240131 or a spreadsheet's count of days.
		const fewestDigits, mostDigits = 12, 13
		if _, ok := shortInteger(text); ok && len(text) >= fewestDigits && len(text) <= mostDigits {
			return AppendEpochMillis(v, text)
		}
		return ErrNotTime
	}
	order := r.Given.Order
	if order == 0 && (d.order == 0 || d.shortYear) {
		settled, err := r.Survey()
		if err != nil {
			return err
		}
		order = settled.Order
	}
	micros, ok := d.micros(order)
	switch {
	case ok:
		v.AppendInt(micros)
		return nil
	case r.Given.Order != 0:
		return errors.New("is not a date in the order that --date-order names")
	default:
		return ErrNotTime
	}
}
