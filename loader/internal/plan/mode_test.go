package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func TestTreat(t *testing.T) {
	keyless := changed(orders(), func(t *source.Table) { t.Key = nil })
	full := changed(keyless, func(t *source.Table) { t.Identity = source.IdentityFull })
	generated := func(t source.Table, column int, kind string) source.Table {
		return changed(t, func(t *source.Table) { t.Attributes[column].Generated = kind })
	}
	tree := partitioned("FOR VALUES IN (1)", "FOR VALUES IN (2)")
	byRegion := changed(tree, func(t *source.Table) { t.PartitionKey = []int16{2} })
	all := []string{"*"}
	for name, c := range map[string]struct {
		table   source.Table
		asked   state.Selection
		version int
		// want is the mode, the key and the omitted columns.
		want, warning string
	}{
		"primary key":        {table: orders(), want: "stream [1] []"},
		"FULL with a key":    {table: changed(orders(), func(t *source.Table) { t.Identity = source.IdentityFull }), want: "stream [1] []"},
		"FULL without a key": {table: full, want: "stream [] []"},
		"no key":             {table: keyless, want: "refresh [] []", warning: "REPLICA IDENTITY FULL"},
		"identity NOTHING":   {table: changed(orders(), func(t *source.Table) { t.Identity = source.IdentityNothing }), want: "refresh [] []", warning: "no usable"},
		"unlogged":           {table: changed(orders(), func(t *source.Table) { t.Unlogged = true }), want: "refresh [] []", warning: "SET LOGGED"},
		"view":               {table: changed(keyless, func(t *source.Table) { t.Kind = source.View }), want: "refresh [] []"},
		"no column":          {table: changed(keyless, func(t *source.Table) { t.Attributes = nil }), want: " [] []"},
		"asked to refresh":   {table: orders(), asked: state.Selection{Refresh: all, Append: all}, want: "refresh [] []"},
		"asked to append":    {table: keyless, asked: state.Selection{Append: all}, want: "append [] []"},

		"stored column before 18":  {table: generated(orders(), 2, "s"), want: "stream [1] [note]"},
		"stored column on 18":      {table: generated(orders(), 2, "s"), version: 18, want: "stream [1] []"},
		"stored column, refreshed": {table: generated(orders(), 2, "s"), asked: state.Selection{Refresh: all}, want: "refresh [] []"},
		"stored key before 18":     {table: generated(orders(), 0, "s"), want: "refresh [] []", warning: "no usable"},
		"virtual column":           {table: generated(orders(), 2, "v"), version: 18, want: "stream [1] [note]"},
		"virtual column and FULL":  {table: generated(full, 2, "v"), version: 18, want: "refresh [] []", warning: "virtual generated"},

		"partitions with one key":       {table: tree, want: "stream [1] []"},
		"no partition yet":              {table: partitioned(), want: "stream [1] []"},
		"a partition without a key":     {table: changed(tree, func(t *source.Table) { t.Parts[1].Key = nil }), want: "refresh [] []", warning: "public.b has no"},
		"a foreign partition":           {table: changed(tree, func(t *source.Table) { t.Parts[1].Kind = source.Foreign }), want: "refresh [] []", warning: "not in the log"},
		"a key unique only in its leaf": {table: byRegion, want: "refresh [] []", warning: "share no key"},
		"the same, with FULL": {
			table: changed(byRegion, func(t *source.Table) { t.Parts[0].Identity, t.Parts[1].Identity = "f", "f" }), want: "stream [] []",
		},
	} {
		p, err := Make(Input{Tables: []source.Table{c.table}, Version: max(c.version, 17), Selector: selectorFor(t, c.asked)})
		if err != nil {
			t.Fatal(err)
		}
		planned := &Table{}
		if len(p.Skipped) == 0 {
			planned = p.Tables[0]
		}
		got := fmt.Sprintf("%s %v %v", planned.Mode, planned.Key, planned.Omitted)
		if got != c.want || (planned.Warning == "") != (c.warning == "") || !strings.Contains(planned.Warning, c.warning) {
			t.Errorf("%s: got %q and warning %q, want %q and %q", name, got, planned.Warning, c.want, c.warning)
		}
	}
}
