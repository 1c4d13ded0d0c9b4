package memory

import (
	"errors"
	"runtime/debug"
	"testing"

	"weir/internal/fault"
)

func TestLargeQueriesShareTheBudgetAndSmallOnesAlwaysRun(t *testing.T) {
	budget := NewBudget(100 << 20)
	first, second, small := budget.Open(), budget.Open(), budget.Open()
	a, b, c := first.Meter(), second.Meter(), small.Meter()
	if err := a.Set(100 << 20); err != nil {
		t.Fatal(err)
	}
	if err := b.Set(20 << 20); !errors.Is(err, fault.TooLarge) {
		t.Errorf("a second large query: %v", err)
	}
	if err := c.Set(smallQuery); err != nil {
		t.Errorf("a small query: %v", err)
	}
	a.Release()
	if err := b.Set(90 << 20); err != nil {
		t.Errorf("once there is room: %v", err)
	}
	for _, account := range []*Account{first, second, small} {
		account.Close()
	}
	if budget.Used() != 0 {
		t.Errorf("%d bytes are still charged", budget.Used())
	}
}

func TestSharesFollowTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(128 << 20))
	if ForQueries() != 32<<20 || ForCache() != 16<<20 {
		t.Errorf("queries get %d bytes and the cache %d", ForQueries(), ForCache())
	}
}
