package pulsar

import (
	"context"
	"errors"
	"strings"

	"weir/internal/fault"
	"weir/internal/gateway/pulsar/wire"
)

// codedError is an error for which Pulsar has a more exact code than its kind's.
type codedError struct {
	error
	code wire.ErrorCode
}

func (e *codedError) Unwrap() error { return e.error }

// recode gives a code to an error of a kind, and leaves any other alone.
func recode(err error, kind fault.Kind, code wire.ErrorCode) error {
	if errors.Is(err, kind) {
		return &codedError{err, code}
	}
	return err
}

// codeOf picks the code from which a client decides whether to try again.
func codeOf(err error) *wire.ErrorCode {
	if coded, ok := errors.AsType[*codedError](err); ok {
		return coded.code.Enum()
	}
	if errors.Is(err, context.Canceled) {
		return wire.ErrorCode_SERVICE_NOT_READY.Enum()
	}
	switch fault.KindOf(err) {
	case fault.Invalid, fault.TooLarge, fault.Conflict:
		return wire.ErrorCode_NOT_ALLOWED.Enum()
	case fault.NotFound:
		return wire.ErrorCode_TOPIC_NOT_FOUND.Enum()
	case fault.Unauthenticated:
		return wire.ErrorCode_AUTHENTICATION.Enum()
	case fault.Denied:
		return wire.ErrorCode_AUTHORIZATION.Enum()
	case fault.Unavailable:
		return wire.ErrorCode_SERVICE_NOT_READY.Enum()
	case fault.Full, fault.Damaged:
		return wire.ErrorCode_PERSISTENCE.Enum()
	}
	return wire.ErrorCode_UNKNOWN.Enum()
}

// textOf is valid UTF-8, as a string field must be, whatever bytes the client's names had.
func textOf(err error) *string { return new(strings.ToValidUTF8(err.Error(), "?")) }

func unsupported(feature string) error {
	return fault.Invalid.Errorf("Weir does not support %s yet", feature)
}

var errSchemas = fault.Invalid.Errorf("Weir does not support schemas yet; send and receive plain bytes")

// answer replies to a request with SUCCESS or ERROR.
func (c *connection) answer(request uint64, err error) {
	if err == nil {
		c.replies.add(&wire.Command{Type: wire.Command_SUCCESS.Enum(), Success: &wire.Request{RequestId: &request}})
		return
	}
	c.replies.add(&wire.Command{
		Type:  wire.Command_ERROR.Enum(),
		Error: &wire.Error{RequestId: &request, Code: codeOf(err), Text: textOf(err)},
	})
}

// refuseUnbuilt answers the requests for schemas and transactions. Any other command ends the connection.
func (c *connection) refuseUnbuilt(command *wire.Command) error {
	switch command.GetType() {
	case wire.Command_GET_SCHEMA:
		// This is Pulsar's answer for a topic that has no schema, which clients take to mean plain bytes.
		c.replies.add(&wire.Command{Type: wire.Command_GET_SCHEMA_RESPONSE.Enum(), GetSchemaResponse: &wire.SchemaResponse{
			RequestId: command.GetSchema.RequestId, Code: wire.ErrorCode_TOPIC_NOT_FOUND.Enum(), Text: new("the topic has no schema"),
		}})
	case wire.Command_REGISTER_SCHEMA:
		c.answer(command.RegisterSchema.GetRequestId(), errSchemas)
	case wire.Command_NEW_TRANSACTION:
		c.answer(command.NewTransaction.GetRequestId(), unsupported("transactions"))
	case wire.Command_COORDINATOR_CONNECT:
		c.answer(command.CoordinatorConnect.GetRequestId(), unsupported("transactions"))
	default:
		return fault.Invalid.Errorf("the command %s is not one that Weir takes", command.GetType())
	}
	return nil
}
