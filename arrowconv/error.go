package arrowconv

import (
	"errors"
	"fmt"
)

// UnfitError reports a valid Postgres value that its column's Type cannot hold. A NULL stands in its place.
type UnfitError struct {
	Column   int
	Reason   string      // such as "NaN"; it never quotes the value
	Fallback Type        // a type for the column that gets past this reason
	Next     *UnfitError // the next unfit value of the same row
}

func (e *UnfitError) Error() string {
	return fmt.Sprintf("the value of column %d does not fit its type: %s", e.Column, e.Reason)
}

// Misshapen reports whether the value is an array that no list can hold, whatever the type of its elements.
func (e *UnfitError) Misshapen() bool {
	return e.Reason == string(unfitDimensions) || e.Reason == string(unfitBounds)
}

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
	unfitEncoding   unfit = "bytes that are invalid in the database's encoding"
)

var (
	errMalformed    = errors.New("malformed value")
	errMalformedRow = errors.New("malformed COPY row")
	errUnknownKind  = errors.New("unknown kind of type")
	errTooLarge     = errors.New("more than 2 GiB in one column of one Arrow record")
)

func (u unfit) in(column int) *UnfitError {
	return &UnfitError{Column: column, Reason: string(u), Fallback: Type{Kind: Printed, Escaped: u == unfitEncoding}}
}

func (c Column) wrap(err error) error {
	return fmt.Errorf("column %q (%s): %w", c.Name, c.Type.SQL(), err)
}
