package plan

import (
	"errors"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// measures is the fingerprint of public.orders (id numeric PRIMARY KEY, n numeric, body json, owner oid, at time, made timestamp).
func measures() source.Table {
	t := orders()
	t.Attributes = []source.Attribute{
		attribute("id", 1700), attribute("n", 1700), attribute("body", 114), attribute("owner", 26), attribute("at", 1083), attribute("made", 1114),
	}
	return t
}

// choosing returns a rule for all tables from pairs of a column and its type.
func choosing(pairs ...string) state.Rule {
	r := state.Rule{Match: []string{"*"}}
	for i := 0; i < len(pairs); i += 2 {
		put(&r.Types, pairs[i], pairs[i+1])
	}
	return r
}

// run is what one plan is given.
type run struct {
	rules  []state.Rule
	change func(*source.Table)
	resync bool
}

// outcome plans some runs in turn, and describes the last one's error, or else its types and its step.
func outcome(table source.Table, runs ...run) (described string) {
	in := Input{Version: 17, Selector: &Selector{}, Records: map[uint32]state.Record{}}
	for _, r := range runs {
		if r.change != nil {
			table = changed(table, r.change)
		}
		in.Tables = []source.Table{table}
		in.Retyped = map[uint32]bool{table.OID: r.resync}
		var p *Plan
		var err error
		if in.Selector, err = NewSelector(state.Selection{Rules: append([]state.Rule{}, r.rules...)}, in.Selector.Selection); err == nil {
			p, err = Make(in)
		}
		if failure, failed := errors.AsType[*fault.Error](err); failed {
			return string(failure.Code) + ": " + failure.Message
		}
		now := p.Tables[0]
		var words []string
		for _, c := range now.LakeColumns() {
			words = append(words, c.Type)
		}
		if now.Before != nil {
			step := in.decide(*now.Before, now.Record)
			words = append(words, describeStep(step), step.DDL)
		}
		described = strings.TrimSpace(strings.Join(words, " "))
		in.Records[table.OID] = now.Record
	}
	return described
}

func TestChoosingTypes(t *testing.T) {
	with := func(rules ...state.Rule) run { return run{rules: rules} }
	double := choosing("n", "DOUBLE")
	iceberg := state.Rule{Match: []string{"*"}, Iceberg: new(true)}
	madeText := choosing("made", "VARCHAR")
	rename := func(t *source.Table) { t.Attributes[1].Name = "m" }
	const (
		plain     = "DECIMAL(38,9) DECIMAL(38,9) VARCHAR UINTEGER TIME TIMESTAMP"
		doubled   = "DECIMAL(38,9) DOUBLE VARCHAR UINTEGER TIME TIMESTAMP"
		published = "DECIMAL(38,9) DECIMAL(38,9) VARCHAR BIGINT VARCHAR TIMESTAMP"
		refused   = "setting_unfit: public.orders "
	)
	for name, c := range map[string]struct {
		runs []run
		want string
	}{
		"any spelling": {
			[]run{with(choosing("ID", "decimal (9)", "n", "Decimal( 6 ,2)", "body", " json ", "owner", "varchar"))},
			"DECIMAL(9,0) DECIMAL(6,2) JSON VARCHAR TIME TIMESTAMP",
		},
		"a later entry wins": {[]run{with(choosing("N", "VARCHAR"), double)}, doubled},
		"set":                {[]run{{}, with(double)}, doubled + " copy: column n gets another type in the lake"},
		"kept":               {[]run{with(double), {rules: []state.Rule{double}, resync: true}}, doubled},
		"removed":            {[]run{with(double), {}}, plain + " copy: column n gets another type in the lake"},
		"as it is":           {[]run{{}, with(choosing("body", "VARCHAR", "n", "DECIMAL(38,9)"))}, plain},
		"masked as NULL": {
			[]run{with(double, state.Rule{Match: []string{"*"}, Masks: map[string]string{"n": state.MaskNull}})}, doubled,
		},

		"unknown type":    {[]run{with(choosing("n", "FLOAT"))}, `config_invalid: the type of column "n" cannot be "FLOAT"`},
		"too many digits": {[]run{with(choosing("n", "DECIMAL(39,0)"))}, `config_invalid: the type of column "n" cannot be "DECIMAL(39,0)"`},
		"too much scale":  {[]run{with(choosing("n", "DECIMAL(2,3)"))}, `config_invalid: the type of column "n" cannot be "DECIMAL(2,3)"`},
		"misspelt":        {[]run{with(choosing("m", "DOUBLE"))}, `column_unmatched: no table that matches ["*"] has a column "m" to give a type`},
		"no json":         {[]run{with(choosing("n", "JSON"))}, refused + "has JSON in types for column n, which is not of type json"},
		"no numeric":      {[]run{with(choosing("made", "DOUBLE"))}, refused + "has DOUBLE in types for column made, which is not of type numeric"},
		"key": {
			[]run{with(choosing("id", "DOUBLE"))},
			refused + "has DOUBLE in types for column id, by which rows are found, and one DOUBLE can stand for several numbers",
		},

		"renamed": {
			[]run{with(double), {rules: []state.Rule{double}, change: rename}},
			refused + "would lose the type of column m, which was chosen for public.orders.n",
		},
		"renamed in the entry too": {
			[]run{with(double), {rules: []state.Rule{choosing("m", "DOUBLE")}, change: rename}},
			doubled + " rename map[n:m] column n was renamed to m",
		},
		"printed otherwise without a rewrite": {
			[]run{with(madeText), {rules: []state.Rule{madeText}, change: func(t *source.Table) { t.Attributes[5] = attribute("made", 1184) }}},
			"DECIMAL(38,9) DECIMAL(38,9) VARCHAR UINTEGER TIME VARCHAR copy: the type of column made changed the type of column made changed",
		},

		"iceberg":     {[]run{with(iceberg)}, published},
		"iceberg on":  {[]run{{}, with(iceberg)}, plain},
		"iceberg off": {[]run{with(iceberg), {}}, published},
		"iceberg on, and a resync": {
			[]run{{}, {rules: []state.Rule{iceberg}, resync: true}}, published + " copy: column owner gets another type in the lake",
		},
	} {
		if got := outcome(measures(), c.runs...); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestANewDecoderCausesNoCopy(t *testing.T) {
	for _, now := range []arrowconv.Type{{Kind: arrowconv.Vector}, {Kind: arrowconv.Geometry, List: true, Delimiter: ':'}} {
		table := changed(orders(), func(t *source.Table) { t.Attributes[2] = attribute("extra", 70000) })
		upgrade := func(t *source.Table) { t.Attributes[2].Type = now }
		if got := outcome(table, run{}, run{change: upgrade}); got != "INTEGER INTEGER VARCHAR" {
			t.Errorf("%s: got %s", now.Kind, got)
		}
		if !sameAttributes(table.Relation, changed(table, upgrade).Relation) {
			t.Errorf("%s: a refresh would read all rows", now.Kind)
		}
	}
}
