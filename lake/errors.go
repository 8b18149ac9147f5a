package lake

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake/internal/catalog"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Error is the type of the errors that have a code and a remedy. Find it with errors.As.
type Error = fault.Error

// ErrMissing is the cause of Open's error when there is no lake and Options.Create is not set.
var ErrMissing = catalog.ErrMissing

// ErrDiverged is the cause of Tx.Merge's error when the table does not hold the rows that the changes remove.
var ErrDiverged = errors.New("the lake table lacks rows that it should hold, or holds them twice")

// ErrTooWide is the cause of WriteInOrder's error when a layout calls for a sort that would not fit into memory.
var ErrTooWide = errors.New("the rows are too wide to sort")

// These are the causes of errors about tables and records. Find them with errors.Is.
var (
	// ErrNoTable means that the lake has no table of a name.
	ErrNoTable = errors.New("no such table")
	// ErrExists means that a table cannot be made because its name is taken.
	ErrExists = errors.New("the table exists")
	// ErrColumns means that the fields of some records do not fit a table's columns, or could not be columns at all.
	ErrColumns = errors.New("the columns do not fit")
	// ErrKey means that the rows of an upsert have a key twice, or a NULL in a key.
	ErrKey = errors.New("a key is not unique")
)

func misuse(format string, args ...any) *Error {
	return fault.New(fault.Usage, fault.BadUsage, format, args...)
}

// damaged matches what DuckDB says of a data file that is gone or spoilt, as opposed to one that is out of reach.
var damaged = regexp.MustCompile(`(?i)\.parquet.*(No such file|HTTP 404|too small to be)|magic bytes|TProtocolException|footer length|` +
	`decompression failure|Could not read enough bytes|^Invalid Error|likely corrupt|Invalid string encoding`)

// aboutTheQuery matches the types of error that concern no file, and whose text may quote names and values.
var aboutTheQuery = regexp.MustCompile(`^(Binder|Catalog|Conversion|Parser) Error`)

// IsDamage reports whether a query has failed on a file that a new copy of its table would mend.
func IsDamage(err error) bool {
	return err != nil && !fault.Transient(err) && !aboutTheQuery.MatchString(err.Error()) && damaged.MatchString(err.Error())
}

// objections are the types of the errors that a statement's own text or values cause.
var objections = []string{"Binder", "Catalog", "Conversion", "Parser", "Invalid Input", "Out of Range"}

// Objection returns what DuckDB has against a statement, without the statement's text, or "" if it has failed for another reason.
func Objection(err error) string {
	f := engine.Dissect(err)
	if !slices.Contains(objections, f.Kind) || IsDamage(err) {
		return ""
	}
	reason, _, _ := strings.Cut(f.Core, "\n\nLINE ")
	return strings.Join(strings.Fields(reason), " ")
}
