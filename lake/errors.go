package lake

import (
	"errors"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake/internal/catalog"
)

// Error is the type of the errors that have a code and a remedy. Find it with errors.As.
type Error = fault.Error

// ErrMissing is the cause of Open's error when there is no lake and Options.Create is not set.
var ErrMissing = catalog.ErrMissing

// ErrDiverged is the cause of Tx.Merge's error when the table does not hold the rows that the changes remove.
var ErrDiverged = errors.New("the lake table lacks rows that it should hold, or holds them twice")
