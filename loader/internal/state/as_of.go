package state

import (
	"cmp"
	"slices"
	"time"
)

// keepsUp reports whether the head's times hold for the record's table.
func (r Record) keepsUp() bool {
	return !r.Retired && r.AsideFor == "" && r.WaitsFor == "" && r.Partial == nil
}

// completeAsOf returns the source's time up to which a record's table is complete, or zero if there is none. The
// freshness view says the same in SQL.
func (h Head) completeAsOf(r Record) time.Time {
	times := []time.Time{r.AsOf}
	switch {
	case !r.keepsUp():
	case r.Mode == Refresh:
		times = append(times, h.Refreshed)
	default:
		times = append(times, h.AsOf, h.Reached)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// date gives the records of a commit their AsOf. That of a table which does not keep up is what the state has said of
// it before the commit, so whoever retires a table or sets it aside need not think of it.
func (s *State) date(records map[uint32]*Record) {
	for oid, record := range records {
		if record == nil {
			continue
		}
		dated := *record
		switch before, known := s.Records[oid]; {
		case dated.keepsUp():
			dated.AsOf = cmp.Or(dated.AsOf, before.AsOf)
		case known && dated.Partial == nil:
			dated.AsOf = s.Head.completeAsOf(before)
		default:
			dated.AsOf = time.Time{}
		}
		records[oid] = &dated
	}
}
