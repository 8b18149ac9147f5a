package state

import (
	"maps"
	"math"
	"slices"

	"github.com/lakeferry/lakeferry/internal/source"
)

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
		if s.moved == nil {
			s.moved = map[uint32]*Record{}
		}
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
	r = r.Amended()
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
	return r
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
