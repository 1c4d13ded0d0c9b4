package api

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"weir/internal/fault"
)

// Problem is the body of every error.
type Problem struct {
	Status  int        `json:"status"`
	Kind    fault.Kind `json:"kind" doc:"invalid, not_found, conflict, unauthenticated, denied, too_large, disk_full, unavailable, damaged or internal"`
	Message string     `json:"message" doc:"The cause and the remedy"`
}

func (p *Problem) Error() string { return p.Message }
func (p *Problem) Unwrap() error { return p.Kind }

// GetStatus makes a Problem an error that huma writes as it is.
func (p *Problem) GetStatus() int { return p.Status }

// internalKind is an error that has no fault.Kind: Weir's own fault.
const internalKind fault.Kind = "internal"

var statusOfKind = map[fault.Kind]int{
	fault.Invalid:         http.StatusBadRequest,
	fault.Unauthenticated: http.StatusUnauthorized,
	fault.Denied:          http.StatusForbidden,
	fault.NotFound:        http.StatusNotFound,
	fault.Conflict:        http.StatusConflict,
	fault.TooLarge:        http.StatusRequestEntityTooLarge,
	fault.Unavailable:     http.StatusServiceUnavailable,
	fault.Full:            http.StatusInsufficientStorage,
	fault.Damaged:         http.StatusInternalServerError,
	internalKind:          http.StatusInternalServerError,
}

var errStopping = fault.Unavailable.Errorf("the server is stopping")

func problemOf(err error) *Problem {
	kind := fault.KindOf(err)
	switch {
	case kind != "":
	case errors.Is(err, context.Canceled): // the caller has gone, or else the server is about to
		return problemOf(errStopping)
	default:
		kind = internalKind
	}
	return &Problem{Status: statusOfKind[kind], Kind: kind, Message: err.Error()}
}

// huma makes its own errors, and their schema, with this one function.
func init() {
	huma.NewError = func(status int, message string, details ...error) huma.StatusError {
		kind := fault.Invalid
		switch {
		case status == http.StatusRequestEntityTooLarge:
			kind = fault.TooLarge
		case status >= http.StatusInternalServerError:
			kind = internalKind
		}
		parts := []string{message}
		for _, err := range details {
			if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
				parts = append(parts, detail.Location+": "+detail.Message)
			} else if err != nil {
				parts = append(parts, err.Error())
			}
		}
		return problemOf(kind.Errorf("%s", strings.Join(parts, "; ")))
	}
}
