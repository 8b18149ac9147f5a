package plan

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func TestNewTablesAreSkipped(t *testing.T) {
	users := tableWith(2, "users", "id", "mail")
	record := func(table source.Table, change func(*state.Record)) map[uint32]state.Record {
		r := recordOf(t, table)
		change(&r)
		return map[uint32]state.Record{table.OID: r}
	}
	live := func(*state.Record) {}
	retired := func(r *state.Record) { r.Retired = true }
	removed := func(r *state.Record) {
		r.Retired = true
		r.Removed = true
	}
	skipped := []state.Withheld{{OID: 2, SourceName: nameOf(users.Relation), Signature: users.Signature(), Cause: state.NewTable}}
	parent := changed(partitioned("DEFAULT"), func(t *source.Table) { t.Parts[0].OID = 2 })
	tables := func(patterns ...string) state.Selection { return state.Selection{Tables: patterns} }

	for name, c := range map[string]struct {
		given    state.Selection
		screen   Screen
		firstRun bool
		table    source.Table
		want     state.WithheldCause
	}{
		"a new table":              {want: state.NewTable},
		"in a first run":           {firstRun: true, screen: Screen{Records: record(orders(), retired)}},
		"after a destroy":          {firstRun: true, screen: Screen{Destroyed: true}, want: state.NewTable},
		"skipped before a destroy": {firstRun: true, screen: Screen{Withheld: skipped}, want: state.NewTable},
		"set aside in a first run": {screen: Screen{Absent: []state.Absent{{OID: 2}}}},
		"by a wildcard":            {given: tables("public.*", "+use*"), want: state.NewTable},
		"by a schema's wildcard":   {given: tables("*.users"), want: state.NewTable},
		"by its name":              {given: tables("public.*", "public.users"), screen: Screen{Withheld: skipped}},
		"by a plus":                {given: tables("+users")},
		"by a name that is another's": {
			given: tables("+users"), want: state.NewTable,
			screen: Screen{Records: record(changed(tableWith(3, "users", "id"), func(t *source.Table) { t.Schema = "hr" }), live)},
		},
		"by a mode":                 {given: state.Selection{Append: []string{"users"}}},
		"by an exception to a mode": {given: state.Selection{Append: []string{"*", "!users"}}, want: state.NewTable},
		"by a table setting":        {given: state.Selection{Rules: []state.Rule{listing("users", "id")}}},
		"back to include":           {given: state.Selection{NewTables: state.IncludeNewTables}, screen: Screen{Withheld: skipped}},
		"renamed while skipped":     {screen: Screen{Withheld: skipped}, table: tableWith(2, "folk", "id", "mail"), want: state.NewTable},
		"and then included": {
			given: state.Selection{NewTables: state.IncludeNewTables}, screen: Screen{Withheld: skipped}, table: tableWith(2, "folk", "id", "mail"),
		},
		"a mirrored one renamed":        {screen: Screen{Records: record(tableWith(2, "folk", "id", "mail"), live)}},
		"under a mirrored name":         {screen: Screen{Records: record(tableWith(3, "users", "id"), live), Withheld: skipped}},
		"a retired one selected again":  {screen: Screen{Records: record(users, retired)}},
		"a retired one made again":      {screen: Screen{Records: record(tableWith(3, "users", "id", "mail"), retired)}},
		"another under a retired name":  {screen: Screen{Records: record(tableWith(3, "users", "id"), retired)}, want: state.NewTable},
		"one that was removed":          {screen: Screen{Records: record(users, removed)}, want: state.NewTable},
		"a new partition":               {screen: Screen{Records: record(partitioned(), live)}, table: parent},
		"attached after it was skipped": {screen: Screen{Records: record(partitioned(), live), Withheld: skipped}, table: parent},
		"a detached partition":          {screen: Screen{Records: record(parent, live)}, table: tableWith(2, "a", "id", "region", "note"), want: state.NewTable},
	} {
		var err error
		if c.screen.Selector, err = NewSelector(c.given, state.Selection{NewTables: state.SkipNewTables}); err != nil {
			t.Fatal(err)
		}
		c.screen.Established = !c.firstRun
		if c.table.OID == 0 {
			c.table = users
		}
		admitted, withheld := c.screen.Apply([]source.Table{c.table}, nil)
		var got state.WithheldCause
		for _, w := range withheld {
			got = cmp.Or(got, w.Cause)
		}
		if got != c.want || slices.ContainsFunc(admitted, c.table.Equal) != (c.want == "") {
			t.Errorf("%s: admits %v and withholds %v, want the cause %q", name, admitted, withheld, c.want)
		}
		if got != "" && !strings.Contains(withheld[0].Reason(), "exclude: false") {
			t.Errorf("%s: the reason %q has no remedy", name, withheld[0].Reason())
		}
	}
}
