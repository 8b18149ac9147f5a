package state

import (
	"bytes"
	"context"
	"slices"

	"github.com/lakeferry/lakeferry/lake"
)

// Remove takes a retired record out of the state, in one transaction with apply, which drops its lake tables. apply is
// given the state as it is under the catalog lock.
//
// Runs may have committed since Read, as long as they have left the record alone: a busy follower would otherwise never
// leave a gap.
func (s *State) Remove(ctx context.Context, l *lake.Lake, record Record, apply func(*lake.Tx, *State) error) error {
	id := int64(record.Source.OID)
	return s.Intervene(ctx, l, "drop a retired table of", func(tx *lake.Tx, now *State) (Amendment, error) {
		remembers := s.Remembers(record)
		if !bytes.Equal(now.stored.records[id].value, s.stored.records[id].value) || now.Remembers(record) && !remembers {
			return Amendment{}, s.ChangedMeanwhile(record)
		}
		change := Amendment{Fence: true, Records: map[uint32]*Record{record.Source.OID: nil}}
		if remembers {
			change.Records[record.Source.OID] = new(record.remnant())
		}
		return change, apply(tx, now)
	})
}

// Remembers reports whether a remnant of a retired record outlasts its removal. Plans need one to hide the same of a
// table that comes back, of its former partitions and of its look-alikes. What hides a table may also be in a rule or
// in its kin, and a destroyed pipeline hands its exclusions on only through a record. So only a pipeline that keeps
// nothing out of the lake does without.
func (s *State) Remembers(r Record) bool {
	selection := s.Head.Selection
	return len(r.Hidden()) > 0 || r.Filter != "" || slices.ContainsFunc(selection.Rules, Rule.Hides) ||
		len(selection.HeldRules)+len(selection.HeldExcludes)+len(s.Withheld) > 0
}

// remnant is to a plan a retired record whose lake table is missing. It keeps that table's name, so that a successor
// replaces it, and its age, so that it owns no later table of that name.
func (r Record) remnant() Record {
	r.Removed = true
	r.History = nil
	r.KeptTables = nil
	r.Vortex = nil
	r.Departed = nil
	r.Comments = nil
	r.AsideFor = ""
	r.WaitsFor = ""
	return r.Amended()
}
