// Package fault sorts errors into the few kinds that a protocol or a retry loop must tell apart.
package fault

import (
	"errors"
	"fmt"
)

// Kind is a class of error. It is itself an error, so errors.Is(err, fault.NotFound) tests for it.
type Kind string

// The kinds. An error of no kind is Weir's own fault.
const (
	Invalid         Kind = "invalid"         // the request is wrong and a retry cannot help
	NotFound        Kind = "not_found"       // what it names does not exist
	Conflict        Kind = "conflict"        // it clashes with what exists now
	Unauthenticated Kind = "unauthenticated" // the caller is unknown
	Denied          Kind = "denied"          // the caller is known and may not do this
	TooLarge        Kind = "too_large"       // it is past a stated limit
	Full            Kind = "disk_full"       // there is no room, and nothing was written
	Unavailable     Kind = "unavailable"     // a passing fault; a write may or may not have happened
	Damaged         Kind = "damaged"         // stored data fails its checks
)

func (k Kind) Error() string { return string(k) }

// Errorf formats an error of this kind. The kind does not show in its text.
func (k Kind) Errorf(format string, args ...any) error {
	return &kindError{kind: k, error: fmt.Errorf(format, args...)}
}

// KindOf returns the outermost kind of err, or "" if it has none.
func KindOf(err error) Kind {
	kind, _ := errors.AsType[Kind](err)
	return kind
}

type kindError struct {
	error
	kind Kind
}

func (e *kindError) Unwrap() []error { return []error{e.kind, e.error} }
