package copier

import (
	"sync"
	"sync/atomic"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// tableCopy gathers the files of one table, from any number of lanes.
type tableCopy struct {
	table  *plan.Table
	task   *journal.Task
	ranges []source.Range
	// resumable is set if its leading ranges are committed as they finish, and the others may wait for another snapshot.
	resumable bool
	// left counts the ranges that are not done.
	left atomic.Int64

	// pending has been given the outputs of the first taken ranges. No lane touches either.
	pending *apply.Pending
	taken   int

	mu sync.Mutex
	// outputs holds one for each range.
	outputs []output
	// The copy is given up once its columns need other types, as revisions says, or the table has been set aside.
	revisions []plan.Revision
	aside     bool
}

// output is what a range has become. done says whether that is all of it.
type output struct {
	files     []lake.File
	originals []*lake.Staged
	done      bool
}

// resumed reports whether the lake has a partial copy of the table. Only the goroutine that commits may ask.
func (tc *tableCopy) resumed() bool { return tc.table.Phase == plan.Resuming }

// givenUp reports whether the rest of the copy would be of no use.
func (tc *tableCopy) givenUp() bool {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	return len(tc.revisions) > 0 || tc.aside
}

// takeLeading passes on the outputs up to the first range that is not done, and returns their ranges.
func (tc *tableCopy) takeLeading() []source.Range {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	first := tc.taken
	for ; tc.taken < len(tc.ranges) && tc.outputs[tc.taken].done; tc.taken++ {
		tc.pending.AddCopy(tc.outputs[tc.taken].files, tc.outputs[tc.taken].originals)
	}
	return tc.ranges[first:tc.taken]
}

// end follows the last lane. Only a copy that has failed has outputs left, and they are passed on to be thrown away.
func (tc *tableCopy) end() {
	if tc.left.Load() > 0 {
		tc.pending.Progress = apply.Deferred
	}
	for _, out := range tc.outputs[tc.taken:] {
		tc.pending.AddCopy(out.files, out.originals)
	}
}
