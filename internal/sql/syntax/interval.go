package syntax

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
