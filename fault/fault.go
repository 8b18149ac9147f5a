// Package fault defines the errors that reach users: a stable code, the cause, and what to do about it.
package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Exit is the exit code that the command gives for an error.
type Exit int

// The exit codes are a published contract.
const (
	Retry       Exit = 1   // running again may help
	Usage       Exit = 2   // wrong arguments or configuration
	Act         Exit = 3   // a person must act
	Busy        Exit = 4   // another run holds the pipeline
	Differs     Exit = 5   // verify found differences
	Interrupted Exit = 130 // the context was cancelled
)

// Error is a failure with a remedy. Message and Hint are one line each and hold no secret.
type Error struct {
	Exit    Exit
	Code    Code
	Message string
	Hint    string
	Cause   error
	// Setting, if not nil, names the one setting whose value is wrong.
	Setting fmt.Stringer
}

// New returns an error without a hint. An operand of %w becomes its cause.
func New(exit Exit, code Code, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Exit: exit, Code: code, Message: err.Error(), Cause: errors.Unwrap(err)}
}

// OfSetting returns a usage error about the value of one setting. Its message goes on after the setting's name.
func OfSetting(code Code, setting fmt.Stringer, format string, args ...any) *Error {
	err := New(Usage, code, format, args...)
	err.Message = setting.String() + " " + err.Message
	err.Setting = setting
	return err
}

// WithHint sets the remedy and returns e.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

// Transient reports whether err comes from a connection or a server that may well work again in a moment.
func Transient(err error) bool {
	known, ok := errors.AsType[*Error](err)
	return ok && known.Exit == Retry && slices.Contains(transientCodes, known.Code)
}

var transientCodes = []Code{
	SourceUnreachable, SourceLost, SourceBusy, SourceBehind, LakeUnreachable, StoreUnreachable,
	TemporalUnreachable, WorkerLost,
}

// Advice holds the hints for the two errors that come without one. An empty field stands for the hint of a sync.
type Advice struct {
	Failed, Cancelled string
}

// Classify is Advice.Classify with the hints of a sync.
func Classify(ctx context.Context, err error) *Error { return Advice{}.Classify(ctx, err) }

// Classify gives any error an exit code, a code and a hint. The message keeps the context that wrapping added.
func (a Advice) Classify(ctx context.Context, err error) *Error {
	const again = "run the same command again: it goes on from the last commit"
	if errors.Is(ctx.Err(), context.Canceled) {
		return &Error{Exit: Interrupted, Code: Cancelled, Message: "interrupted", Hint: cmp.Or(a.Cancelled, again), Cause: context.Canceled}
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return &Error{Exit: known.Exit, Code: known.Code, Message: err.Error(), Hint: known.Hint, Cause: err, Setting: known.Setting}
	}
	return &Error{Exit: Retry, Code: Failed, Message: err.Error(), Hint: cmp.Or(a.Failed, again), Cause: err}
}
