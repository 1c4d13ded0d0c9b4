package cell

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
	NoOrder // dates that need an order are text
)
