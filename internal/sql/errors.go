package sql

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"weir/internal/sql/expr"
	"weir/internal/sql/syntax"
	"weir/internal/vector"
)

// Error is a fault at a place in a query. Its kind is fault.Invalid, unless its cause has another.
type Error = syntax.Error

// errorAt returns an error that locate will show at a node of the query.
func errorAt(at int, format string, args ...any) error {
	return &expr.Error{At: at, Err: fmt.Errorf(format, args...)}
}

// locate turns an error that knows its place in the query's text into an *Error.
func locate(text string, err error) error {
	if placed, ok := errors.AsType[*expr.Error](err); ok {
		return syntax.Errorf(text, placed.At, "%w", placed.Err)
	}
	return err
}

// guarded runs f and turns a panic into an error, so that a fault in one query cannot stop the server.
func guarded(f func() error) (err error) {
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case vector.ErrTooMuchText:
			err = fmt.Errorf("%w; narrow the query with WHERE or LIMIT", vector.ErrTooMuchText)
		default:
			err = fmt.Errorf("internal error in %s: %v; please report it with the query", panicSite(), cause)
		}
	}()
	return f()
}

// panicSite names the function that panicked, to a deferred function that has recovered.
func panicSite() string {
	const aboveThePanic = 3 // Callers, panicSite and the deferred function
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(aboveThePanic, callers[:])])
	for {
		if frame, more := frames.Next(); !more || !strings.HasPrefix(frame.Function, "runtime.") {
			return fmt.Sprintf("%s, line %d", frame.Function, frame.Line)
		}
	}
}
