package storetest

import (
	"fmt"
	"strings"
)

const historyLength = 300

type event struct {
	op   Op
	path string
	err  error
}

func (d *disk) record(e event) {
	d.history = append(d.history[max(len(d.history)+1-historyLength, 0):], e)
}

// History lists the last calls that changed something or failed, and the crashes between them, a line each.
// A seed does not fix the order in which goroutines run, so this is the evidence for a failure that does not come again.
func (m *MemFS) History() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var text strings.Builder
	for _, e := range m.history {
		fmt.Fprint(&text, e.op, " ", e.path)
		if e.err != nil {
			fmt.Fprint(&text, ": ", e.err)
		}
		text.WriteByte('\n')
	}
	return text.String()
}
