package plan

import (
	"maps"
	"math"
	"slices"

	"github.com/lakeferry/lakeferry/internal/source"
)

// Estrange returns the changes to the records for a source in which their oids and attnums mean nothing, by id and
// with nil for one that goes. Each moves to an id that no table has, so that tables and columns are matched by name.
func Estrange(records map[uint32]Record) map[uint32]*Record {
	changes := map[uint32]*Record{}
	var id uint32
	nextID := func() uint32 {
		for {
			switch {
			case id == source.FirstUserOID-1:
				id = math.MaxUint32 // these are given out last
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
	for _, oid := range slices.Sorted(maps.Keys(records)) {
		if records[oid].Foreign {
			continue
		}
		r := records[oid].Amended()
		r.Foreign = true
		r.Source.OID = nextID()
		r.Source.Parts = slices.Clone(r.Source.Parts)
		for i := range r.Source.Parts {
			if r.Source.Parts[i].Parent == oid {
				r.Source.Parts[i].Parent = r.Source.OID
			}
		}
		r.Departed = slices.Clone(r.Departed)
		for i := range r.Departed {
			r.Departed[i].OID = 0
		}
		changes[oid] = nil
		changes[r.Source.OID] = &r
	}
	return changes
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
