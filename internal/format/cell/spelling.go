package cell

import (
	"cmp"
	"fmt"

	"weir/internal/spec"
)

// Spelling is how one file writes its numbers and dates. A zero field is not known.
type Spelling struct {
	Decimal byte // '.' or ','
	Order   DateOrder
}

// DateOrder is the order of the numbers in a date such as 01/02/2024.
type DateOrder uint8

// The orders.
const (
	DayFirst DateOrder = iota + 1
	MonthFirst
	YearFirst
	NoOrder // dates in any spelling but ISO 8601's are text
)

// Evidence gathers what the typed columns of one file say about its spelling. The zero value is ready.
type Evidence struct {
	witnesses []witness
	err       error
}

type witness struct {
	example
	column string
}

func (w *witness) String() string { return fmt.Sprintf("%s in column %q", w.text, w.column) }

// Doubt is a value that can be read in more than one way.
type Doubt struct {
	Line    int
	Problem string // names the value and the option that settles it
}

func (d *Doubt) Error() string { return d.Problem }

func (w *witness) doubt(format string, args ...any) error {
	return &Doubt{Line: w.line, Problem: w.String() + " " + fmt.Sprintf(format, args...)}
}

// Add takes the profile of a column that is to be read as the given type.
func (e *Evidence) Add(column spec.Column, p *Profile) {
	wanted := isNumber
	switch column.Type {
	case spec.String, spec.Boolean:
		return
	case spec.Timestamp:
		wanted = isTime
	}
	var own Evidence
	for _, x := range p.examples {
		if x.traits&wanted != 0 {
			own.witnesses = append(own.witnesses, witness{example: x, column: column.Name})
		}
	}
	if one := own.first(anyCurrency); one != nil && p.mixesCurrencies() && e.err == nil {
		e.err = own.first(anyCurrency&^one.traits).doubt("is not in the currency of %s on line %d; load the column as STRING", one.text, one.line)
	}
	e.witnesses = append(e.witnesses, own.witnesses...)
}

// first returns the earliest value with any of the traits, or nil.
func (e *Evidence) first(t traits) (found *witness) {
	for i := range e.witnesses {
		if w := &e.witnesses[i]; w.traits&t != 0 && (found == nil || w.line < found.line) {
			found = w
		}
	}
	return found
}

// Settle completes the given spelling for a file with the given separator. Its error is a *Doubt.
func (e *Evidence) Settle(given Spelling, separator byte) (Spelling, error) {
	var decimalErr, orderErr error
	if given.Decimal == 0 {
		given.Decimal, decimalErr = e.decimal(separator)
	}
	if given.Order == 0 {
		given.Order, orderErr = e.order()
	}
	return given, cmp.Or(e.err, decimalErr, orderErr)
}

func (e *Evidence) decimal(separator byte) (byte, error) {
	const remedy = "say --decimal comma if it is a number, or --decimal point to keep it as text"
	point, comma := e.first(notComma), e.first(decimalComma)
	eitherWay := commaEitherWay
	if separator == ';' { // the separator of those who write a decimal comma
		eitherWay |= pointEitherWay
	}
	switch groups, unclear := e.first(pointGroups), e.first(eitherWay); {
	case comma != nil && point != nil:
		return 0, comma.doubt("needs a decimal comma, but %s on line %d needs a point; say --decimal comma or --decimal point", point, point.line)
	case comma != nil && separator == ',':
		return 0, comma.doubt("may have a decimal comma or be a list; %s", remedy)
	case comma != nil:
		return ',', nil
	case groups != nil:
		return 0, groups.doubt("may have points between its thousands; %s", remedy)
	case point == nil && unclear != nil:
		return 0, unclear.doubt("may have a fraction or be in the thousands; name the decimal mark with --decimal point or --decimal comma")
	default:
		return '.', nil
	}
}

func (e *Evidence) order() (DateOrder, error) {
	dayFirst, monthFirst := e.first(notMonthFirst), e.first(notDayFirst)
	switch short, unclear := e.first(shortYear), e.first(dateEitherWay); {
	case short != nil:
		return 0, short.doubt("may be a date with a two-digit year; say --date-order dmy, mdy or ymd " +
			"(years then run from 1969 to 2068), or --date-order none to keep it as text")
	case dayFirst != nil && monthFirst != nil:
		return 0, dayFirst.doubt("has the day first, but %s on line %d has the month first; "+
			"correct one, or say --date-order none to keep them as text", monthFirst, monthFirst.line)
	case monthFirst != nil:
		return MonthFirst, nil
	case dayFirst == nil && unclear != nil:
		return 0, unclear.doubt("may have the day or the month first; say --date-order dmy or --date-order mdy")
	default:
		return DayFirst, nil
	}
}
