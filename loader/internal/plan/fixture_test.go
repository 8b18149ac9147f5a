package plan

import (
	"slices"
	"testing"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func attribute(name string, typeOID uint32) source.Attribute {
	return source.Attribute{Name: name, TypeOID: typeOID, Modifier: -1, Xmin: 100, Type: arrowconv.Map(arrowconv.Postgres{OID: typeOID, Modifier: -1})}
}

const intOID, bigintOID = 23, 20

// orders is the fingerprint of public.orders (id int PRIMARY KEY, region int, note varchar).
func orders() source.Table {
	return source.Table{Relation: source.Relation{
		OID: 1, Schema: "public", Name: "orders", Kind: source.Plain, Identity: "d", FileNode: 1, Published: "1",
		Attributes: []source.Attribute{attribute("id", intOID), attribute("region", intOID), attribute("note", varcharOID)},
		Key:        []int16{1}, KeyOID: 2, KeyFile: 2,
	}}
}

// partitioned is orders, divided by id into leaves with these bounds.
func partitioned(bounds ...string) source.Table {
	t := orders()
	t.Kind, t.PartitionKey = source.Partitioned, []int16{1}
	for i, bound := range bounds {
		leaf := orders().Relation
		leaf.OID, leaf.Name, leaf.Parent, leaf.Attached, leaf.Bound = uint32(10+i), string(rune('a'+i)), t.OID, 100, bound
		t.Parts = append(t.Parts, leaf)
	}
	return t
}

func changed(t source.Table, change func(*source.Table)) source.Table {
	t.Attributes, t.Parts = slices.Clone(t.Attributes), slices.Clone(t.Parts)
	change(&t)
	return t
}

func selectorFor(t *testing.T, given state.Selection) *Selector {
	t.Helper()
	selector, err := NewSelector(given, state.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	return selector
}

// recordOf returns the record that a first run gives a table.
func recordOf(t *testing.T, table source.Table) state.Record {
	t.Helper()
	p, err := Make(Input{Tables: []source.Table{table}, Version: 17, Selector: selectorFor(t, state.Selection{})})
	if err != nil {
		t.Fatal(err)
	}
	return p.Tables[0].Record
}
