package plan

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// tableWith is a table of schema public whose first column is its key.
func tableWith(oid uint32, name string, columns ...string) source.Table {
	t := orders()
	t.OID = oid
	t.Name = name
	t.Attributes = nil
	for _, column := range columns {
		t.Attributes = append(t.Attributes, attribute(column, varcharOID))
	}
	return t
}

func listing(match string, columns ...string) state.Rule {
	return state.Rule{Match: []string{match}, Columns: append([]string{}, columns...)}
}

func masking(match, column, mask string) state.Rule {
	return state.Rule{Match: []string{match}, Masks: map[string]string{column: mask}}
}

func omitting(match string, columns ...string) state.Rule {
	return state.Rule{Match: []string{match}, Omit: columns}
}

// turn is one run: its rules, and the source's tables.
type turn struct {
	rules  []state.Rule
	tables []source.Table
}

func on(table source.Table, rules ...state.Rule) turn { return turn{rules, []source.Table{table}} }

func (t turn) and(table source.Table) turn {
	t.tables = append(slices.Clone(t.tables), table)
	return t
}

// planInTurn returns the plan of the last of some runs, or the first error.
func planInTurn(turns ...turn) (p *Plan, err error) {
	in := Input{Version: 18, Selector: &Selector{}, Records: map[uint32]state.Record{}, MaskKey: "sixteen characters"}
	for _, turn := range turns {
		in.Tables = turn.tables
		if in.Selector, err = NewSelector(state.Selection{Rules: append([]state.Rule{}, turn.rules...)}, in.Selector.Selection); err != nil {
			return nil, err
		}
		if p, err = Make(in); err != nil {
			return nil, err
		}
		for _, r := range p.Replaced {
			delete(in.Records, r.Source.OID)
		}
		for _, t := range p.Tables {
			in.Records[t.Source.OID] = t.Stored()
		}
	}
	return p, nil
}

// lastColumns describes the last table of the last run by its columns, with their masks, and a ! if it has a warning.
func lastColumns(turns ...turn) string {
	p, err := planInTurn(turns...)
	if failure, failed := errors.AsType[*fault.Error](err); failed {
		return "error: " + failure.Message
	}
	t := p.Tables[len(p.Tables)-1]
	var words []string
	for _, c := range t.Columns {
		words = append(words, strings.TrimSuffix(c.LakeName+":"+c.Mask, ":"))
	}
	if len(t.Notes) > 0 {
		words = append(words, "!")
	}
	return strings.Join(words, " ")
}

func TestAllowLists(t *testing.T) {
	usersWith := func(columns ...string) source.Table { return tableWith(1, "users", columns...) }
	users := usersWith("id", "city", "mail")
	grown := usersWith("id", "city", "mail", "ssn")
	cityDropped := func(columns ...string) source.Table {
		return changed(usersWith(columns...), func(t *source.Table) { t.Attributes[1].Dropped = true })
	}
	renamed := tableWith(1, "folk", "id", "city", "mail")
	generated := changed(usersWith("id", "city", "mail", "loud"), func(t *source.Table) {
		t.Attributes[3].Generated = "s"
		t.Lineage.Inputs = map[int16][]int16{4: {3}}
	})
	asListed := []source.Listed{{OID: 1, Schema: "public", Name: "users"}}
	child := changed(tableWith(2, "staff", "id", "city", "mail", "desk"), func(t *source.Table) { t.Lineage.Parents = asListed })
	orphan := tableWith(2, "staff", "id", "city", "mail", "desk", "ssn")
	view := changed(tableWith(3, "report", "id", "mail", "total"), func(t *source.Table) {
		t.Kind = source.View
		t.Lineage.Bases = asListed
	})
	list := listing("users", "id", "city")
	wide := listing("users", "id", "city", "mail")
	forAll := listing("*", "id", "city", "mail", "ssn")
	first := on(users, list)

	for name, c := range map[string]struct {
		turns []turn
		want  string
	}{
		"a list":                {[]turn{first}, "id city"},
		"names as in SQL":       {[]turn{on(users, listing("users", "ID", `"city"`))}, "id city"},
		"a column added later":  {[]turn{first, on(grown, list)}, "id city"},
		"a typo":                {[]turn{on(users, listing("users", "id", "cty"))}, `error: no table that matches ["users"] has a column "cty"`},
		"an empty list":         {[]turn{on(users, listing("users"))}, `error: the table setting for ["users"] has an empty list`},
		"a star among names":    {[]turn{on(users, listing("users", "id", "*"))}, `error: the table setting for ["users"] lists '*' beside`},
		"an unlisted key":       {[]turn{on(users, listing("users", "city"))}, "error: public.users has column id in its key, by which changes find their rows, and its list"},
		"an unlisted partition": {[]turn{on(partitioned("DEFAULT"), listing("orders", "note"))}, "error: public.orders is partitioned by column id, which its list"},

		"two lists":                   {[]turn{on(users, listing("*", "id", "mail"), wide)}, "id mail"},
		"a star after a list":         {[]turn{on(users, listing("*", "id"), listing("users", "*"))}, "id city mail"},
		"a star before a list":        {[]turn{on(users, listing("users", "*"), listing("*", "id"))}, "id"},
		"an omit of a listed column":  {[]turn{on(users, omitting("*", "city"), list)}, "id"},
		"a mask of a listed column":   {[]turn{on(users, masking("*", "city", "hmac"), list)}, "id city:hmac"},
		"a mask of another":           {[]turn{on(users, list, masking("users", "mail", "hmac"))}, "id city"},
		"an unmask after a list":      {[]turn{first, on(users, list, masking("users", "mail", "none"))}, "id city mail"},
		"an unmask before a list":     {[]turn{on(users, masking("users", "mail", "none"), list)}, "id city"},
		"a list in place of an omit":  {[]turn{on(users, omitting("users", "mail")), first}, "id city"},
		"and then widened":            {[]turn{on(users, omitting("users", "mail")), first, on(users, wide)}, "id city mail"},
		"an omit that goes missing":   {[]turn{on(users, wide, omitting("users", "mail")), on(users, wide)}, "id city !"},
		"a mask outlasts being out":   {[]turn{on(users, masking("users", "mail", "hmac")), first, on(users, wide)}, "id city mail:hmac !"},
		"widened":                     {[]turn{first, on(users, wide), on(users, wide)}, "id city mail"},
		"widened under a wildcard":    {[]turn{on(users, listing("*", "id")), on(users, listing("*", "id", "mail"))}, "id mail"},
		"widened under a new pattern": {[]turn{first, on(users, listing("public.users", "id", "mail"))}, "id mail"},
		"one of two widened":          {[]turn{on(users, list, listing("*", "id")), on(users, wide, listing("*", "id"))}, "id"},
		"both widened in turn":        {[]turn{on(grown, list, listing("*", "id")), on(grown, wide, listing("*", "id")), on(grown, wide, forAll)}, "id city mail"},
		"narrowed":                    {[]turn{on(users, wide), first}, "id city"},

		"missing":                     {[]turn{first, on(users), on(grown)}, "id city !"},
		"missing, and back":           {[]turn{first, on(grown), on(grown, list)}, "id city"},
		"missing, and widened":        {[]turn{first, on(users), on(users, wide)}, "id city mail"},
		"missing, with an unmask":     {[]turn{first, on(users, masking("users", "mail", "none")), on(grown)}, "id city mail !"},
		"the stricter one missing":    {[]turn{on(users, forAll, list).and(tableWith(2, "z", "id", "ssn")), on(grown, forAll)}, "id city !"},
		"one of two alike missing":    {[]turn{on(users, wide, list), on(users, wide), on(users, wide)}, "id city !"},
		"missing, for a new table":    {[]turn{on(users, listing("*", "id")), on(users), on(users).and(tableWith(2, "z", "id", "ssn"))}, "id !"},
		"missing, with renames":       {[]turn{first, on(tableWith(1, "folk", "id", "town", "city"))}, "id town !"},
		"back after a rename":         {[]turn{first, on(usersWith("id", "town", "mail")), on(usersWith("id", "town", "mail"), list)}, "error: no table"},
		"missing, for a listed name":  {[]turn{on(users, wide), on(cityDropped("id", "", "mail", "city"))}, "id mail city"},
		"taken back for good":         {[]turn{first, on(users, listing("*", "*")), on(grown)}, "id city mail ssn"},
		"a listed column dropped":     {[]turn{first, on(cityDropped("id", "", "mail"), list)}, "id"},
		"and the list widened":        {[]turn{first, on(cityDropped("id", "", "mail"), wide)}, "id mail"},
		"a listed column renamed":     {[]turn{first, on(usersWith("id", "town", "mail"), list)}, "error: public.users would lose column town"},
		"and listed anew":             {[]turn{first, on(usersWith("id", "town", "mail"), listing("users", "id", "town"))}, "id town"},
		"and omitted":                 {[]turn{first, on(usersWith("id", "town", "mail"), list, omitting("users", "town"))}, "id"},
		"an unlisted column renamed":  {[]turn{first, on(usersWith("id", "city", "post"), list)}, "id city"},
		"renamed to a listed name":    {[]turn{first, on(cityDropped("id", "", "city"), list)}, "error: public.users would show column city"},
		"and unmasked":                {[]turn{first, on(cityDropped("id", "", "city"), list, masking("users", "city", "none"))}, "id city"},
		"the table renamed":           {[]turn{first, on(renamed, list)}, "error: public.folk was renamed from public.users, and would lose its list"},
		"and matched anew":            {[]turn{first, on(renamed, listing("folk", "id", "city"))}, "id city"},
		"the table made again":        {[]turn{first, on(tableWith(2, "users", "id", "ssn", "city"), list)}, "id city"},
		"and with the list missing":   {[]turn{first, on(tableWith(2, "users", "id", "ssn", "city"))}, "id city !"},
		"a generated column":          {[]turn{on(generated, list)}, "id city"},
		"a listed generated column":   {[]turn{on(generated, listing("users", "id", "loud"))}, "id loud"},
		"generated from a masked one": {[]turn{on(generated, listing("users", "id", "loud"), masking("*", "mail", "null"))}, "id loud:null"},

		"a child":                    {[]turn{first.and(child)}, "id city"},
		"a child that has left":      {[]turn{first.and(child), first.and(orphan)}, "id city"},
		"a child without a list":     {[]turn{first.and(child), on(users).and(orphan)}, "id city !"},
		"a child's parent widened":   {[]turn{first.and(child), on(users, wide).and(child)}, "id city mail"},
		"a child's own list":         {[]turn{on(users, list, listing("staff", "id", "desk")).and(child)}, "id desk"},
		"a view":                     {[]turn{first.and(view), first.and(view)}, "id total"},
		"a view's table widened":     {[]turn{first.and(view), on(users, wide).and(view), on(users, wide).and(view)}, "id mail total"},
		"a view's own list":          {slices.Repeat([]turn{on(users, list, listing("report", "id", "mail")).and(view)}, 3), "id mail"},
		"a view's old name":          {[]turn{first.and(view), on(usersWith("id", "city", "post"), list).and(view)}, "id total"},
		"a view made without a list": {[]turn{first, on(users).and(view)}, "id total !"},
	} {
		got := lastColumns(c.turns...)
		if got != c.want && (!strings.HasPrefix(c.want, "error") || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyListedColumnsNeedARight(t *testing.T) {
	users := tableWith(1, "users", "id", "city", "mail")
	given := selectorFor(t, state.Selection{Rules: []state.Rule{listing("users", "id", "city")}})
	missing, err := NewSelector(state.Selection{Rules: []state.Rule{}}, given.Selection)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range []*Selector{given, missing} {
		if got := s.Shown(users); !slices.Equal(got, []string{"id", "city"}) {
			t.Errorf("the rules %v show %v", s.Rules, got)
		}
	}
}

func TestIcebergSnapshotsGoOnlyIfAListIsNarrowed(t *testing.T) {
	users := tableWith(1, "users", "id", "city", "mail")
	grown := tableWith(1, "users", "id", "city", "mail", "ssn")
	shrunk := changed(users, func(t *source.Table) { t.Attributes[2].Dropped = true })
	list := listing("users", "id", "city")
	wide := listing("users", "id", "city", "mail")
	words := func(turns []turn) []string {
		p, err := planInTurn(turns...)
		if err != nil {
			t.Fatal(err)
		}
		return NewPublishing(p.Selection).Hidden(p.Tables[0].Record)
	}
	for name, c := range map[string]struct {
		turns   []turn
		newWord bool
	}{
		"the same list":           {[]turn{on(users), on(users, list), on(users, list)}, false},
		"an added column":         {[]turn{on(users, list), on(grown, list)}, false},
		"a wider list":            {[]turn{on(grown, list), on(grown, wide)}, false},
		"a missing list":          {[]turn{on(users, list), on(grown)}, false},
		"a first list":            {[]turn{on(users), on(users, list)}, true},
		"a narrower list":         {[]turn{on(users, wide), on(users, list)}, true},
		"narrowed once more":      {[]turn{on(users), on(users, list), on(users, wide), on(users, list)}, true},
		"less a dropped column":   {[]turn{on(users, wide), on(shrunk, wide), on(shrunk, list)}, true},
		"an omit":                 {[]turn{on(users), on(users, omitting("users", "mail"))}, true},
		"a dropped column's omit": {[]turn{on(users), on(shrunk, omitting("*", "mail")).and(tableWith(2, "z", "id", "mail"))}, true},
	} {
		before := words(c.turns[:len(c.turns)-1])
		if got := slices.ContainsFunc(words(c.turns), func(word string) bool { return !slices.Contains(before, word) }); got != c.newWord {
			t.Errorf("%s: a new word is %v, want %v", name, got, c.newWord)
		}
	}
}
