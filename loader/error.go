package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/fault"
)

// Error is the type of every error that this package returns.
type Error struct {
	// Code names the kind of failure, such as fault.SlotLost. It is the text of a fault.Code, and stable across releases.
	Code    string `json:"code"`
	Message string `json:"message"`
	// Hint says what to do.
	Hint string `json:"hint"`
	// ExitCode is the exit code that the lakeferry command gives for this error.
	ExitCode int `json:"-"`

	cause error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// newError returns nil for nil.
func newError(f *fault.Error) *Error {
	if f == nil {
		return nil
	}
	return &Error{Code: string(f.Code), Message: f.Message, Hint: f.Hint, ExitCode: int(f.Exit), cause: f.Cause}
}

// conclude returns the Status and the Error of a report, and the error that the call returns with it.
func conclude(ctx context.Context, advice fault.Advice, err error) (string, *Error, error) {
	if err == nil {
		return statusOK, nil, nil
	}
	failure := newError(advice.Classify(ctx, err))
	return statusFailed, failure, failure
}
