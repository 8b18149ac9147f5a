package loader

import (
	"sync"
	"sync/atomic"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// tableCopy gathers the files of one table, from any number of lanes.
type tableCopy struct {
	table    *plan.Table
	progress *task
	ranges   []source.Range
	// resumable is set if its leading ranges are committed as they finish, and the others may wait for another snapshot.
	resumable bool
	// left counts the ranges that are not done.
	left atomic.Int64
	// result holds the outputs of the first taken ranges, until a commit has used them. No lane touches it.
	result *pending
	taken  int

	mu sync.Mutex
	// outputs holds what each range has written, and done whether that is all of it.
	outputs []output
	done    []bool
	// misfits is not empty once the copy is given up, because these columns need other types.
	misfits []misfit
	// aside is set once it is given up because the table has been set aside.
	aside bool
}

// givenUp reports whether the rest of the copy would be of no use.
func (c *tableCopy) givenUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.misfits) > 0 || c.aside
}

// takeLeading moves to c.result the outputs up to the first range that is not done, and returns their ranges.
func (c *tableCopy) takeLeading() []source.Range {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := c.taken
	for ; c.taken < len(c.ranges) && c.done[c.taken]; c.taken++ {
		c.result.take(c.outputs[c.taken])
	}
	return c.ranges[first:c.taken]
}

func countRows(files []lake.File) (rows int64) {
	for _, file := range files {
		rows += file.Rows
	}
	return rows
}
