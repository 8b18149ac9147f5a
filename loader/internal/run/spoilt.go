package run

import (
	"errors"
	"slices"
	"sync"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// spoiler decides what becomes of a round when DDL has spoilt one table's copy. It is safe for concurrent use.
type spoiler struct {
	pipeline *Pipeline
	// streamed counts the streamed tables of which the round copies anything.
	streamed int

	mu sync.Mutex
	// first is the error of the first table that is left to another round.
	first error
}

func newSpoiler(p *Pipeline, planned *plan.Plan) *spoiler {
	copied := slices.DeleteFunc(slices.Clone(planned.Tables), func(t *plan.Table) bool { return !t.Streamed() || len(t.ToCopy()) == 0 })
	return &spoiler{pipeline: p, streamed: len(copied)}
}

// postpone reports whether the round goes on without the table's copy, and otherwise it starts again.
//
// A table that follows the others falls behind them until the next round, so that needs a reason: another streamed table's
// copy would be lost. The copies of tables in refresh mode come after those, and have then hardly begun. A partial copy is
// worth another start too, unless its rows have moved. Without a slot, the tables that the lake has share one snapshot.
func (s *spoiler) postpone(t *plan.Table, resumable bool, err error) bool {
	p := s.pipeline
	postponed := p.Planner.Findings.Postponed
	postponed.NoteSpoilt(t.Source)
	last := p.races == maxRaces
	moved := errors.Is(err, source.ErrRewritten)
	goesOnMerging := t.Cause.Kind == 0 || t.Cause.Kind == plan.Asked
	startAgain := t.Follows() && t.Cause.Kind != plan.Asked && s.streamed < 2 || resumable && !moved ||
		p.Session.Replication.NoSlot && !t.Independent
	if startAgain && !last || t.NeedsItsChanges() && !goesOnMerging {
		return false
	}
	postponed.Add(t.Source.OID, keptChanging(err), resumable)
	if last {
		p.Session.Journal.Warn("%s is left behind, because DDL kept getting in the way", t.Source)
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first == nil {
		s.first = err
	}
	return true
}
