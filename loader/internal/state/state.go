// Package state owns what a pipeline stores in its lake: the head, a record per table, and the table of runs. It says
// which lake tables a pipeline claims, and commits the state in the same transaction as the data.
//
// The JSON of Head, Record, Withheld and all that they lead to is the stored format. A release may add keys to it, but
// must go on reading every key that an earlier one wrote.
package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
)

// State is a pipeline's state as of its last commit, with what the next commit is to store whatever else it does.
// It is not safe for concurrent use.
type State struct {
	// Head and Records change only through Read, Commit, Inherit and ForgetOIDs. Records is by the oid of each table.
	Head    Head
	Records map[uint32]Record
	// Withheld is the caller's to set. Commit stores it whenever it has changed.
	Withheld []Withheld

	pipeline string
	// stored and the maps are nil until Read has succeeded.
	stored *rows
	// moved holds the changes that Inherit and ForgetOIDs have made to Records, with nil for a record that goes.
	moved map[uint32]*Record
}

// withheldID is the id under which Withheld is stored beside the records. No oid is negative.
const withheldID = -1

// New returns a state that is empty until Read. A pipeline's name is of lower-case letters, digits and underscores.
func New(pipeline string) *State { return &State{pipeline: pipeline} }

// Pipeline returns the pipeline's name.
func (s *State) Pipeline() string { return s.pipeline }

// WasRead reports whether Read has succeeded.
func (s *State) WasRead() bool { return s.stored != nil }

// Exists reports whether the pipeline has ever committed.
func (s *State) Exists() bool { return s.WasRead() && s.stored.token != "" }

// Snapshot returns the lake snapshot of the pipeline's last commit, or 0.
func (s *State) Snapshot() int64 {
	if !s.WasRead() {
		return 0
	}
	return s.stored.head.snapshot
}

// Read brings the state up to date. If nobody has committed since, it keeps what is waiting for the next commit.
func (s *State) Read(ctx context.Context, l *lake.Lake) error {
	stored, err := readRows(ctx, l, s.pipeline, s.stored)
	if err != nil {
		return err
	}
	read := State{pipeline: s.pipeline, stored: stored, Records: map[uint32]Record{}, moved: map[uint32]*Record{}}
	if read.Exists() {
		if s.Exists() && s.Snapshot() == read.Snapshot() {
			return nil
		}
		if err := read.decode(); err != nil {
			return fault.New(fault.Act, fault.StateDamaged, "read the state of pipeline %s: %w", s.pipeline, err).
				WithHint("put back the rows of schema %s from an earlier snapshot, or sync into a new lake", Schema)
		}
	}
	*s = read
	return nil
}

func (s *State) decode() error {
	err := json.Unmarshal(s.stored.head.value, &s.Head)
	for id, row := range s.stored.records {
		if id == withheldID {
			err = cmp.Or(err, json.Unmarshal(row.value, &s.Withheld))
			continue
		}
		record := Record{Written: row.snapshot}
		err = cmp.Or(err, json.Unmarshal(row.value, &record))
		s.Records[uint32(id)] = record
	}
	return err
}

// Unchanged reports whether a record is stored as it is, apart from its AsOf.
func (s *State) Unchanged(record Record) bool {
	record.AsOf = s.Records[record.Source.OID].AsOf
	value, err := json.Marshal(record)
	return err == nil && bytes.Equal(value, s.stored.records[int64(record.Source.OID)].value)
}

// Skipped returns the withheld tables that the user is told of, which are the Implied ones.
func (s *State) Skipped() []Withheld {
	return slices.DeleteFunc(slices.Clone(s.Withheld), func(w Withheld) bool { return !w.Implied() })
}

// Commit runs apply and stores head and records, of which a nil one is removed, in one lake transaction. The message is
// shown with the snapshot, and must hold no text from the source.
//
// It fails with fault.PipelineBusy if another process has committed for the pipeline since Read. If a writer of other
// tables gets in the way, apply runs again, so it must have no effects outside its transaction. After an error the
// commit may or may not have landed: call Read, and leave the files that apply added to lake.Lake.Sweep.
func (s *State) Commit(
	ctx context.Context, l *lake.Lake, head Head, records map[uint32]*Record, message string, apply func(*lake.Tx) error,
) error {
	changed := maps.Clone(s.moved)
	maps.Copy(changed, records)
	s.date(changed)
	encoded, err := s.encode(head, changed)
	if err != nil {
		return fmt.Errorf("encode the state: %w", err)
	}
	if err := s.stored.commit(ctx, l, encoded, message, apply); err != nil {
		return err
	}
	s.Head = head
	clear(s.moved)
	for oid, record := range changed {
		delete(s.Records, oid)
		if record != nil {
			written := *record
			written.Written = s.Snapshot()
			s.Records[oid] = written
		}
	}
	return nil
}

func (s *State) encode(head Head, records map[uint32]*Record) (u update, err error) {
	u.records = make(map[int64][]byte, len(records))
	if u.head, err = json.Marshal(head); err != nil {
		return u, err
	}
	withheld, err := json.Marshal(s.Withheld)
	if err != nil {
		return u, err
	}
	if stored, exists := s.stored.records[withheldID]; (exists || len(s.Withheld) > 0) && !bytes.Equal(withheld, stored.value) {
		u.records[withheldID] = withheld
	}
	for oid, record := range records {
		if record == nil {
			u.records[int64(oid)] = nil
		} else if u.records[int64(oid)], err = json.Marshal(record); err != nil {
			return u, err
		}
	}
	return u, nil
}

// Drop removes the tables that hold the head and the records, after which the lake knows nothing of the pipeline. The
// caller must hold a lock that keeps the pipeline's other writers out.
func (s *State) Drop(ctx context.Context, l *lake.Lake) error {
	_, err := l.Transact(ctx, "", func(tx *lake.Tx) error {
		if err := s.dropTables(ctx, tx); err != nil {
			return err
		}
		return publishFreshness(ctx, tx, "", s.pipeline)
	})
	if err != nil {
		return fmt.Errorf("drop the state of pipeline %s: %w", s.pipeline, err)
	}
	return nil
}

func (s *State) dropTables(ctx context.Context, tx *lake.Tx) error {
	return tx.Exec(ctx, "DROP TABLE IF EXISTS "+headTable(s.pipeline).SQL(), "DROP TABLE IF EXISTS "+recordsTable(s.pipeline).SQL())
}

// ForgetOIDs is for a source in which the stored oids and attnums mean nothing. Each record moves to an id that no table
// has, so that tables and columns are matched by name. The next commit stores that.
func (s *State) ForgetOIDs() {
	before := maps.Clone(s.Records)
	var id uint32
	for _, oid := range slices.Sorted(maps.Keys(before)) {
		if before[oid].Foreign {
			continue
		}
		id = nextFreeID(id, before)
		moved := before[oid].movedTo(id)
		delete(s.Records, oid)
		s.Records[id] = moved
		s.moved[oid] = nil
		s.moved[id] = &moved
	}
	for i := range s.Withheld {
		s.Withheld[i].OID = 0
		s.Withheld[i].Parts = nil
	}
}

// nextFreeID counts up through the oids that Postgres keeps for itself, and then down from those that it gives out last.
func nextFreeID(id uint32, records map[uint32]Record) uint32 {
	for {
		switch {
		case id == source.FirstUserOID-1:
			id = math.MaxUint32
		case id < source.FirstUserOID:
			id++
		default:
			id--
		}
		if _, taken := records[id]; !taken {
			return id
		}
	}
}

func (r Record) movedTo(id uint32) Record {
	r.Foreign = true
	r.Source.Parts = slices.Clone(r.Source.Parts)
	for i := range r.Source.Parts {
		if r.Source.Parts[i].Parent == r.Source.OID {
			r.Source.Parts[i].Parent = id
		}
	}
	r.Source.OID = id
	r.Departed = slices.Clone(r.Departed)
	for i := range r.Departed {
		r.Departed[i].OID = 0
	}
	return r.Amended()
}

// Continues reports whether a table can have become what it is from what the record knows under its oid. In one
// history of a database, no attnum ever goes or comes back to life.
func (r Record) Continues(t source.Table) bool {
	if len(t.Attributes) < len(r.Source.Attributes) {
		return false
	}
	for i, a := range r.Source.Attributes {
		if a.Dropped && !t.Attributes[i].Dropped {
			return false
		}
	}
	return true
}
