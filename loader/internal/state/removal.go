package state

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
)

// Remove takes a retired record out of the state, in one transaction with apply, which drops its lake tables. apply is
// given the state as it is under the catalog lock, and s is out of date afterwards.
//
// The caller need not hold the pipeline. Runs may have committed since Read, as long as they have left the record
// alone: a busy follower would otherwise never leave a gap. The commit fences them off like any other.
func (s *State) Remove(ctx context.Context, l *lake.Lake, record Record, apply func(*lake.Tx, *State) error) error {
	id := int64(record.Source.OID)
	u := update{records: map[int64][]byte{id: nil}}
	remembers := s.Remembers(record)
	if remembers {
		value, err := json.Marshal(record.remnant())
		if err != nil {
			return fmt.Errorf("encode the state: %w", err)
		}
		u.records[id] = value
	}
	staged, err := stageRecords(ctx, l, u.records)
	if err != nil {
		return err
	}
	_, err = l.Transact(ctx, "drop a retired table of pipeline "+s.pipeline, func(tx *lake.Tx) error {
		now, err := s.readIn(ctx, tx)
		if err != nil {
			return err
		}
		if !bytes.Equal(now.stored.records[id].value, s.stored.records[id].value) || now.Remembers(record) && !remembers {
			return fault.New(fault.Busy, fault.PipelineBusy, "another run has just changed what pipeline %s holds of %s", s.pipeline, record.Source).
				WithHint("nothing was removed; run again")
		}
		now.Head.Removals++
		if u.head, err = json.Marshal(now.Head); err != nil {
			return fmt.Errorf("encode the state: %w", err)
		}
		tx.Touch(l.DataPath() + Schema + "/")
		if err := now.stored.fence(ctx, tx); err != nil {
			return err
		}
		if err := apply(tx, now); err != nil {
			return err
		}
		return now.stored.write(ctx, tx, rand.Text(), u, staged)
	})
	return errors.Join(err, staged.Drop(ctx))
}

// readIn returns the pipeline's state as a transaction sees it.
func (s *State) readIn(ctx context.Context, tx *lake.Tx) (*State, error) {
	now := &State{pipeline: s.pipeline, stored: &rows{pipeline: s.pipeline, records: map[int64]row{}}, Records: map[uint32]Record{}}
	if err := now.stored.read(ctx, tx); err != nil || !now.Exists() {
		return now, err
	}
	if err := now.decode(); err != nil {
		return nil, fmt.Errorf("read the state of pipeline %s: %w", s.pipeline, err)
	}
	return now, nil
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
