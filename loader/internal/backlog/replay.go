package backlog

import (
	"fmt"

	"github.com/lakeferry/lakeferry/lake"
)

// replay applies the events of one key after another, as if each batch were merged by itself.
type replay struct {
	backlog *Backlog
	// open holds the rows that the backlog has added under the key at hand, and that are still there.
	open []event
	// deleted is set once a delete has taken the lake's row with that key.
	deleted bool

	links  links
	absent int64
	// err is the first contradiction.
	err error
}

// links says which rows of a backlog need values from others.
type links struct {
	// sources holds the row from which each patch takes values. It is nil if those are all in the lake.
	sources []event
	// endings holds the versions that a later batch ends.
	endings []ending
}

// These are the sources that are no rows of the backlog.
const (
	inLake  event = 0
	nowhere event = -1
)

// ending is a version and the delete that ends it.
type ending struct {
	version event
	delete  int64
}

func (r *replay) begin() {
	r.open = r.open[:0]
	r.deleted = false
}

func (r *replay) apply(e event) {
	switch {
	case e.phase() == reading:
		r.read(e)
	case e.phase() != deleting:
		r.open = append(r.open, e)
	case len(r.backlog.shape.Key) > 0:
		r.deleteAll(e)
	case len(r.open) > 0:
		last := len(r.open) - 1
		r.end(r.open[last], e)
		r.open = r.open[:last]
		r.backlog.deletes.gone.add(e.row())
	}
}

func (r *replay) read(patch event) {
	if len(r.open) == 0 && !r.deleted {
		return
	}
	if r.links.sources == nil {
		r.links.sources = make([]event, r.backlog.patches.rows)
	}
	source := nowhere
	live := 0
	// A marked row stands beside a live one if an update has only spelt their key otherwise, as from 1.0 to 1.00.
	for _, row := range r.open {
		if !r.backlog.isMarked(row.phase(), row.row()) {
			source = row
			live++
		}
	}
	if live > 0 {
		r.expectOne(live)
	}
	r.links.sources[patch.row()] = source
}

func (b *Backlog) isMarked(p phase, row int64) bool {
	return b.shape.SoftDelete && b.trackOf(p).ended.has(row)
}

// deleteAll takes every row with the key. The key's first delete goes on to the lake even if it has found a row here, so
// that a second row there is noticed.
func (r *replay) deleteAll(e event) {
	if !r.backlog.shape.Lenient && (r.deleted || len(r.open) > 0) {
		r.expectOne(len(r.open))
	}
	if r.deleted {
		r.backlog.deletes.gone.add(e.row())
	} else if len(r.open) > 0 {
		r.absent++
	}
	for _, row := range r.open {
		r.end(row, e)
	}
	r.open = r.open[:0]
	r.deleted = true
}

func (r *replay) expectOne(rows int) {
	if r.err == nil && rows != 1 {
		r.err = fmt.Errorf("%w: earlier changes leave %d rows where a change names one", lake.ErrDiverged, rows)
	}
}

func (r *replay) end(row, by event) {
	if r.backlog.shape.EventWidth > 0 {
		// Without its batch, a version can be looked up by its number.
		r.links.endings = append(r.links.endings, ending{row.phase().of(0, row.row()), by.row()})
		return
	}
	r.backlog.trackOf(row.phase()).gone.add(row.row())
}
