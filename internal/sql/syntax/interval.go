package syntax

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"weir/internal/fault"
)

type intervalUnit struct {
	name           string
	months, micros int64
	rare           bool // read, but never printed
}

// intervalUnits runs from the largest unit to the smallest.
var intervalUnits = [...]intervalUnit{
	{name: "year", months: 12},
	{name: "quarter", months: 3, rare: true},
	{name: "month", months: 1},
	{name: "week", micros: 7 * 24 * 3600e6, rare: true},
	{name: "day", micros: 24 * 3600e6},
	{name: "hour", micros: 3600e6},
	{name: "minute", micros: 60e6},
	{name: "second", micros: 1e6},
	{name: "millisecond", micros: 1e3},
	{name: "microsecond", micros: 1},
}

func findIntervalUnit(word string) (intervalUnit, error) {
	singular := strings.TrimSuffix(strings.ToLower(word), "s")
	names := make([]string, len(intervalUnits))
	for i, unit := range intervalUnits {
		if unit.name == singular {
			return unit, nil
		}
		names[i] = unit.name
	}
	hint := fault.Suggest(word, names)
	if hint == "" {
		hint = "; the units are " + strings.Join(names, ", ")
	}
	return intervalUnit{}, fmt.Errorf("%q is not a unit of time%s", shorten(word), hint)
}

// interval reads what follows the word INTERVAL.
func (p *parser) interval(at At) Expr {
	e := &Interval{At: at}
	value := p.advance()
	words, unitAt := strings.Fields(value.text), value.at()
	if len(words) == 1 && p.tok.kind == wordToken && !reserved(p.tok.key) {
		unitAt = p.tok.at()
		words = append(words, p.advance().text)
	}
	if len(words) == 0 || len(words)%2 != 0 {
		p.fail(value.at(), "an interval is a number and a unit, as in INTERVAL '90 minutes' or INTERVAL '90' MINUTE")
	}
	for ; len(words) >= 2 && p.err == nil; words = words[2:] {
		if unit, err := findIntervalUnit(words[1]); err != nil {
			p.fail(unitAt, "%w", err)
		} else if err := e.add(words[0], unit); err != nil {
			p.fail(value.at(), "%w", err)
		}
	}
	if p.tok.key == "TO" {
		p.refuse("an interval with TO is")
	}
	return e
}

func (e *Interval) add(quantity string, unit intervalUnit) error {
	const longest = 40
	amount := new(big.Rat)
	if len(quantity) > longest || strings.TrimLeft(quantity, "+-.0123456789") != "" || amount.UnmarshalText([]byte(quantity)) != nil {
		return fmt.Errorf("%q is not a number", shorten(quantity))
	}
	total, size, smallest := &e.Micros, unit.micros, "microseconds"
	if size == 0 {
		total, size, smallest = &e.Months, unit.months, "months"
	}
	amount.Mul(amount, big.NewRat(size, 1)).Add(amount, big.NewRat(*total, 1))
	switch {
	case !amount.IsInt():
		return fmt.Errorf("%s %ss is not a whole number of %s", quantity, unit.name, smallest)
	case !amount.Num().IsInt64():
		return errors.New("the interval is too long")
	}
	*total = amount.Num().Int64()
	return nil
}
