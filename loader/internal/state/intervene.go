package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
)

// Amendment is the state's part in a commit that comes from outside the pipeline's runs. The zero value changes nothing.
type Amendment struct {
	// Fence has a run that is under way throw away what it has not committed, and start over.
	Fence bool
	// Records holds, by oid, those to store behind the fence. A nil one is removed.
	Records map[uint32]*Record
}

// Intervene commits for a pipeline that the caller need not hold. apply is given the state as it is under the catalog lock,
// and may run again. s is out of date afterwards. The snapshot's message is action and then the pipeline's name.
func (s *State) Intervene(ctx context.Context, l *lake.Lake, action string, apply func(tx *lake.Tx, now *State) (Amendment, error)) error {
	_, err := l.Transact(ctx, action+" pipeline "+s.pipeline, func(tx *lake.Tx) error {
		now, err := s.readIn(ctx, tx)
		if err != nil {
			return err
		}
		if now.Head.ID != s.Head.ID {
			return fault.New(fault.Busy, fault.PipelineBusy, "pipeline %s has just been destroyed or renamed", s.pipeline).
				WithHint("nothing was removed; run again")
		}
		change, err := apply(tx, now)
		if err != nil || !change.Fence {
			return err
		}
		return now.amend(ctx, tx, change.Records)
	})
	return err
}

// ChangedMeanwhile is the error for a record that is no longer what an intervention was meant for.
func (s *State) ChangedMeanwhile(r Record) error {
	return fault.New(fault.Busy, fault.PipelineBusy, "another run has just changed what pipeline %s holds of %s", s.pipeline, r.Source).
		WithHint("nothing was removed; run again")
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

// amend writes the records as constants, because nothing can be staged inside a transaction.
func (s *State) amend(ctx context.Context, tx *lake.Tx, records map[uint32]*Record) error {
	s.Head.Removals++
	head, err := json.Marshal(s.Head)
	if err != nil {
		return fmt.Errorf("encode the state: %w", err)
	}
	tx.Touch(tx.Lake().DataPath() + Schema + "/")
	if err := s.stored.fence(ctx, tx); err != nil {
		return err
	}
	table := recordsTable(s.pipeline).SQL()
	var statements []string
	for oid, record := range records {
		statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, oid))
		if record == nil {
			continue
		}
		value, err := json.Marshal(record)
		if err != nil {
			return fmt.Errorf("encode the state: %w", err)
		}
		statements = append(statements, fmt.Sprintf("INSERT INTO %s VALUES (%d, unhex('%x'))", table, oid, value))
	}
	if err := tx.Exec(ctx, statements...); err != nil {
		return err
	}
	return s.stored.write(ctx, tx, rand.Text(), update{head: head}, nil)
}
