package loader

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// state is the pipeline's state as of its last commit, with what the next commit is to store whatever else it does.
type state struct {
	stored  *lake.State
	head    plan.Head
	records map[uint32]plan.Record
	// withheld is stored whenever it has changed.
	withheld []plan.Withheld
	// moved holds the changes that estrange has made to records.
	moved map[uint32]*plan.Record
}

// withheldID is the id under which withheld is stored beside the records. No oid is negative.
const withheldID = -1

// estrange forgets what oids and attnums have meant so far.
func (s *state) estrange() {
	for id, record := range plan.Estrange(s.records) {
		if s.moved == nil {
			s.moved = map[uint32]*plan.Record{}
		}
		s.moved[id] = record
		delete(s.records, id)
		if record != nil {
			s.records[id] = *record
		}
	}
	for i := range s.withheld {
		s.withheld[i].OID = 0
		s.withheld[i].Parts = nil
	}
}

func (s *state) read(ctx context.Context, l *lake.Lake, pipeline string) error {
	stored, err := l.ReadState(ctx, pipeline)
	if err != nil {
		return err
	}
	if stored.Head == nil {
		*s = state{stored: stored}
		return nil
	}
	if s.stored != nil && s.stored.Head != nil && s.stored.Snapshot == stored.Snapshot {
		return nil
	}
	read := state{stored: stored, records: make(map[uint32]plan.Record, len(stored.Records))}
	err = json.Unmarshal(stored.Head, &read.head)
	for id, value := range stored.Records {
		if id == withheldID {
			err = cmp.Or(err, json.Unmarshal(value.Value, &read.withheld))
			continue
		}
		record := plan.Record{Written: value.Snapshot}
		err = cmp.Or(err, json.Unmarshal(value.Value, &record))
		read.records[uint32(id)] = record
	}
	if err != nil {
		return fault.New(fault.Act, fault.StateDamaged, "read the state of pipeline %s: %w", pipeline, err).
			WithHint("put back the rows of schema %s from an earlier snapshot, or sync into a new lake", lake.StateSchema)
	}
	*s = read
	return nil
}

// unchanged reports whether a record is stored as it is.
func (s *state) unchanged(record plan.Record) bool {
	value, err := json.Marshal(record)
	return err == nil && bytes.Equal(value, s.stored.Records[int64(record.Source.OID)].Value)
}

// commit runs apply and stores head and records, of which a nil one is removed, in one lake transaction.
func (s *state) commit(ctx context.Context, l *lake.Lake, head plan.Head, records map[uint32]*plan.Record, message string, apply func(*lake.Tx) error) error {
	update := lake.Update{Records: make(map[int64][]byte, len(records)), Message: message}
	var err error
	if update.Head, err = json.Marshal(head); err != nil {
		return fmt.Errorf("encode the state: %w", err)
	}
	withheld, err := json.Marshal(s.withheld)
	if err != nil {
		return fmt.Errorf("encode the state: %w", err)
	}
	if stored, exists := s.stored.Records[withheldID]; (exists || len(s.withheld) > 0) && !bytes.Equal(withheld, stored.Value) {
		update.Records[withheldID] = withheld
	}
	if s.moved != nil {
		given := records
		records = maps.Clone(s.moved)
		maps.Copy(records, given)
	}
	for oid, record := range records {
		update.Records[int64(oid)] = nil
		if record != nil {
			if update.Records[int64(oid)], err = json.Marshal(record); err != nil {
				return fmt.Errorf("encode the state: %w", err)
			}
		}
	}
	if err := l.Commit(ctx, s.stored, update, apply); err != nil {
		return err
	}
	s.head = head
	s.moved = nil
	if s.records == nil {
		s.records = map[uint32]plan.Record{}
	}
	for oid, record := range records {
		if delete(s.records, oid); record != nil {
			written := *record
			written.Written = s.stored.Snapshot
			s.records[oid] = written
		}
	}
	return nil
}
