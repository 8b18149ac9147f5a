package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// noteDetached keeps a table's record in touch with its former partitions for as long as they exist and are not mirrored.
// Whenever one is let in, it then gets what is hidden of the table.
func (in Input) noteDetached(t *Table) {
	old := t.earlier()
	if old == nil {
		return
	}
	all := slices.Clone(old.Detached)
	for _, part := range old.Source.Parts {
		if _, stays := t.Source.Find(part.OID); !stays {
			all = append(all, state.Detached{OID: part.OID, SourceName: nameOf(part), Nums: numsIn(part, old.Source.Relation)})
		}
	}
	t.Detached = nil
	for _, d := range all {
		now, exists := in.Selector.existing[d.OID]
		if old.Foreign {
			now, exists = in.Selector.existingNamed(d.SourceName)
		}
		_, mirrored := in.Records[now.OID]
		if _, attached := t.Source.Find(now.OID); !exists || mirrored || attached {
			continue
		}
		if old != t.Before {
			d.Nums = nil // they are those of another table's columns
		}
		t.Detached = append(t.Detached, state.Detached{OID: now.OID, SourceName: listedName(now), Nums: d.Nums})
	}
}

// numsIn returns, for each of a table's attributes, the attnum of that column in one of its partitions, or 0.
func numsIn(part, table source.Relation) []int16 {
	nums := make([]int16, len(table.Attributes))
	for num := range liveColumns(table) {
		nums[num-1] = byName(table, part)(num)
	}
	return nums
}

// existingNamed finds a table that Choose has seen.
func (s *Selector) existingNamed(name state.SourceName) (source.Listed, bool) {
	for _, l := range s.existing {
		if listedName(l) == name {
			return l, true
		}
	}
	return source.Listed{}, false
}

// ownNumber leads from one of a record's attnums to that in a relation which is or was its table or a partition of it, or to 0.
func ownNumber(holder state.Record, now source.Relation, num int16) (own int16, known bool) {
	if holder.Foreign {
		return 0, false
	}
	if then, found := holder.Source.Find(now.OID); found {
		return byName(holder.Source.Relation, then)(num), true
	}
	at := slices.IndexFunc(holder.Detached, func(d state.Detached) bool { return d.OID == now.OID })
	if at < 0 || int(num) > len(holder.Detached[at].Nums) {
		return 0, false
	}
	return holder.Detached[at].Nums[num-1], true
}
