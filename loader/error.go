package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/fault"
)

// Error is the type of every error that this package returns.
type Error struct {
	// Code names the kind of failure, such as fault.SlotLost. It is stable across releases.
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

func newError(ctx context.Context, err error) *Error {
	f := fault.Classify(ctx, err)
	return &Error{Code: string(f.Code), Message: f.Message, Hint: f.Hint, ExitCode: int(f.Exit), cause: f.Cause}
}
