package cdc

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// Error is a failure with a known cause, such as a lost connection or a missing right. It has a stable code and a hint.
type Error = fault.Error

// ErrUnreadable is the cause of the error for a slot that can never be read again. The consumer needs a new slot, and a
// new copy of every table.
var ErrUnreadable = errors.New("the slot can no longer be read")

// ResyncError says that the log does not tell what has become of a table's rows, mostly because its definition has changed.
// Reading again meets the same error. The consumer describes the table again, copies it under a new snapshot, and sets
// [Table.From] to that snapshot's position. The slot and the other tables are sound.
type ResyncError struct {
	// Table is an index into [Reader.Tables], and Name is that table's.
	Table int
	Name  string
	// Reason is a clause that can follow "because".
	Reason string
}

func (e *ResyncError) Error() string {
	return fmt.Sprintf("table %s needs a new copy: %s", cmp.Or(e.Name, strconv.Itoa(e.Table)), e.Reason)
}

func (t *Table) resync(index int, reason string) error {
	return &ResyncError{Table: index, Name: t.Name, Reason: reason}
}

// errClosed ends the decoding of a feed that is closed early.
var errClosed = errors.New("the feed is closed")

func explainRead(err error) error {
	switch pg.Code(err) {
	case pg.UndefinedObject, pg.NotInState:
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	case pg.TooLarge:
		return fmt.Errorf("%w: it holds a row of more than 1 GB, which Postgres cannot send: %w", ErrUnreadable, err)
	case pg.InUse: // The walsender of a consumer that was just killed may still have the slot.
		return pg.Lost(err, "read changes")
	}
	return pg.Explain(err, "read changes")
}
