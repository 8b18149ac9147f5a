package plan

import (
	"cmp"
	"fmt"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Replan is the error with which a step says that the plan was wrong for some tables. Whoever plans takes note of the
// revisions and plans again, and the other tables keep what they have committed.
type Replan struct {
	Revisions []Revision
}

// Revision says that one table must be copied, and how.
type Revision struct {
	Table state.Record
	// Cause is not needed if there are Misfits.
	Cause Cause
	// Misfits holds the columns that need other types.
	Misfits []Misfit
	// OneSnapshot is set if the table's copy has turned out not to be resumable.
	OneSnapshot bool
}

// Misfit is a column with a value that its lake type cannot hold.
type Misfit struct {
	Column   int
	Reason   string
	Fallback arrowconv.Type
}

// Revise returns the Replan for one revision.
func Revise(r Revision) *Replan { return &Replan{Revisions: []Revision{r}} }

// CopyAgain returns the Replan that has the table copied.
func (t *Table) CopyAgain(kind CauseKind, text string) *Replan {
	return Revise(Revision{Table: t.Record, Cause: Cause{Kind: kind, Text: text}})
}

func (e *Replan) Error() string {
	first := e.Revisions[0]
	return fmt.Sprintf("%s needs a copy that was not planned: %s", first.Table.Source, cmp.Or(first.Cause.Text, "a column needs another type"))
}
