package arrowconv

import (
	"errors"
	"fmt"
)

// UnfitError reports a valid Postgres value that its column's Type cannot hold. A NULL stands in its place.
type UnfitError struct {
	Column   int         // counted from 0
	Name     string      // the column's
	Reason   string      // such as "NaN"; it never quotes the value
	Fallback Type        // a type for the column that gets past this reason
	Next     *UnfitError // the next unfit value of the same row
}

func (e *UnfitError) Error() string {
	return fmt.Sprintf("a value of column %q does not fit its type: %s", e.Name, e.Reason)
}

// Misshapen reports whether the value is an array that no list can hold, whatever the type of its elements.
func (e *UnfitError) Misshapen() bool {
	return e.Reason == string(unfitDimensions) || e.Reason == string(unfitBounds)
}

// UnfitFunc is told of a row's unfit values, which have become NULL, and stops the reader if it returns an error. Until it
// returns, value gives any of the row's original values as [Print] does, or nil for a NULL.
type UnfitFunc func(unfit *UnfitError, value func(column int) (*string, error)) error

// DecodeError reports input that cannot be read. Mostly the columns are not those of the COPY, or the stream was cut short.
type DecodeError struct {
	// Name and Type are the column's. Both are zero if no single column is at fault.
	Name string
	Type Type
	Err  error
}

func (e *DecodeError) Error() string {
	if e.Name == "" && e.Type == (Type{}) {
		return e.Err.Error()
	}
	return fmt.Sprintf("column %q (%s): %v", e.Name, e.Type.SQL(), e.Err)
}

func (e *DecodeError) Unwrap() error { return e.Err }

// unfit is how a decoder gives the Reason of an UnfitError.
type unfit string

func (u unfit) Error() string { return string(u) }

const (
	unfitNaN        unfit = "NaN"
	unfitInfinity   unfit = "Infinity"
	unfitMagnitude  unfit = "too many digits before the decimal point"
	unfitFraction   unfit = "too many digits after the decimal point"
	unfitDimensions unfit = "an array of more than one dimension"
	unfitBounds     unfit = "an array that does not start at 1"
	unfitYear       unfit = "a timestamp too far in the future"
	unfitSurrogate  unfit = "half of a surrogate pair"
	unfitEncoding   unfit = "bytes that are invalid in the database's encoding"
)

var (
	errMalformed     = errors.New("malformed value")
	errMalformedRow  = errors.New("malformed COPY row")
	errNotBinaryCopy = errors.New("the stream does not start like a binary COPY")
	errAfterTrailer  = errors.New("the stream goes on after the end of its COPY")
	errUnknownKind   = errors.New("unknown kind of type")
	errTooLarge      = errors.New("more than 2 GiB in one column of one Arrow record")
)

func (c Column) wrap(err error) error {
	return &DecodeError{Name: c.Name, Type: c.Type, Err: err}
}
