// Package memory owns the shares of the process's memory that queries and their cache may take, and the budget
// that running queries share, so that one that is too large fails by itself.
package memory

import (
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"weir/internal/fault"
)

// smallQuery is what a query may hold however much the others have taken, unless the whole budget is less.
const smallQuery = 8 << 20

// Budget is a number of bytes to share.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Used returns the bytes that open accounts hold.
func (b *Budget) Used() int64 { return b.used.Load() }

// Open starts the account of one query.
func (b *Budget) Open() *Account { return &Account{budget: b} }

// Account is one query's share of a budget. It is safe for concurrent use. A nil Account has no limit.
type Account struct {
	budget *Budget
	used   atomic.Int64
}

// Close gives back all that the account holds.
func (a *Account) Close() { a.budget.used.Add(-a.used.Swap(0)) }

// Meter returns a meter that charges the account.
func (a *Account) Meter() Meter { return Meter{account: a} }

// Meter charges an account for one thing that changes in size. One goroutine uses it at a time.
type Meter struct {
	account *Account
	size    int
}

// Set records the thing's size in bytes. It fails with fault.TooLarge if that takes the budget past its limit.
func (m *Meter) Set(size int) error {
	if m.account == nil || size == m.size {
		return nil
	}
	growth, budget := int64(size-m.size), m.account.budget
	m.size = size
	own, all := m.account.used.Add(growth), budget.used.Add(growth)
	if growth > 0 && all > budget.limit && own > min(smallQuery, budget.limit) {
		return fault.TooLarge.Errorf("the query needs too much memory: it holds %s, and all queries share %s; "+
			"narrow it with WHERE or LIMIT, or group by fewer values",
			humanize.IBytes(uint64(own)), humanize.IBytes(uint64(budget.limit)))
	}
	return nil
}

// Release gives back what the meter has charged.
func (m *Meter) Release() { _ = m.Set(0) } // shrinking never fails
