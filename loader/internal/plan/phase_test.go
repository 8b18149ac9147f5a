package plan

import (
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func planOrders(t *testing.T, in Input) *Table {
	t.Helper()
	in.Tables = []source.Table{orders()}
	in.Version = 17
	in.Selector = selectorFor(t, state.Selection{})
	p, err := Make(in)
	if err != nil {
		t.Fatal(err)
	}
	return p.Tables[0]
}

// The catalog is empty, so a record's lake table is missing unless another cause comes first.
func TestCausesOfACopy(t *testing.T) {
	oid := orders().OID
	known := func(change func(*state.Record)) map[uint32]state.Record {
		record := recordOf(t, orders())
		change(&record)
		return map[uint32]state.Record{oid: record}
	}
	mirrored := known(func(*state.Record) {})
	for name, c := range map[string]struct {
		in       Input
		want     CauseKind
		tampered bool
	}{
		"new":         {Input{}, Added, false},
		"retired":     {Input{Records: known(func(r *state.Record) { r.Retired = true })}, Added, false},
		"set aside":   {Input{Records: known(func(r *state.Record) { r.AsideFor = fault.ValueUnfit })}, WasAside, false},
		"dropped":     {Input{Records: mirrored}, Damaged, true},
		"diverged":    {Input{Records: mirrored, Stale: map[uint32]Cause{oid: {Diverged, "why"}}}, Diverged, true},
		"unmergeable": {Input{Records: mirrored, Stale: map[uint32]Cause{oid: {Unmergeable, "why"}}}, Unmergeable, false},
	} {
		table := planOrders(t, c.in)
		if got := table.Cause; table.Phase != Copying || got.Kind != c.want || got.Tampered() != c.tampered || got.String() == "" {
			t.Errorf("%s: got phase %d and cause %#v", name, table.Phase, got)
		}
	}
}

func TestAPartialCopyIsMadeOnceAndThenResumed(t *testing.T) {
	table := planOrders(t, Input{})
	leaf := table.Source.Relation
	first := table.Unfinished(100, []source.Range{{Relation: leaf, End: 8}})
	if first.Phase != Copying || !first.Create || !strings.HasPrefix(first.LakeTable, state.PartialPrefix) {
		t.Errorf("the first ranges go to %s, in phase %d, with Create %t", first.LakeTable, first.Phase, first.Create)
	}
	table.Resume(first.Record)
	if table.Phase != Resuming || table.Create || table.From != first.Name() || table.CopiedBlocks(leaf.OID) != 8 {
		t.Errorf("the table goes on as %+v", table)
	}
	next := table.Unfinished(200, []source.Range{{Relation: leaf}})
	if next.Phase != Resuming || next.Create || next.Name() != first.Name() || next.CopiedAt != 100 ||
		next.Partial.Blocks[leaf.OID] != state.AllBlocks || table.CopiedBlocks(leaf.OID) != 8 {
		t.Errorf("the next ranges go to %+v", next)
	}
}
