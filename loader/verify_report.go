package loader

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/loader/internal/state"
	"github.com/lakeferry/lakeferry/loader/internal/verify"
)

// VerifyReport is the result of Verify, in the shape that `lakeferry verify --json` prints. A failed call has one too.
type VerifyReport struct {
	// Report says what the catch-up and any repair did.
	Report
	Verified []TableVerdict `json:"verified"`
}

// TableVerdict says how a lake table compared with its source. After a repair it still says what was found before.
type TableVerdict struct {
	SourceSchema string  `json:"source_schema"`
	SourceTable  string  `json:"source_table"`
	Result       Verdict `json:"result"`
	// Reason says why the table was not compared, or what was wrong with the lake table as a whole.
	Reason string `json:"reason,omitempty"`
	// Repaired is set for a table that differed, was copied again, and no longer differs.
	Repaired bool `json:"repaired"`
	// Rows counts the rows at the source.
	Rows int64 `json:"rows"`
	// Missing counts the rows that the lake lacks, and Extra those that only the lake has, or has more often. Changed
	// counts the rows that both have under one key, with other values. Without a key those are missing and extra.
	Missing int64 `json:"missing"`
	Extra   int64 `json:"extra"`
	Changed int64 `json:"changed"`
	// Sample names up to ten rows of each kind.
	Sample []RowDifference `json:"sample"`
}

// Verdict is the outcome of comparing a table.
type Verdict string

// The values of TableVerdict.Result.
const (
	Equal       Verdict = "equal"
	Differs     Verdict = "differs"
	NotCompared Verdict = "not_compared"
)

// RowDifference names a row that differs.
type RowDifference struct {
	// Kind is "missing", "extra" or "changed".
	Kind string `json:"kind"`
	// Key is for people, and reads as (id, part)=(1, a). A row without a key is named by its first columns.
	Key string `json:"key"`
	// Columns lists the columns in which a changed row differs.
	Columns []string `json:"columns"`
}

func (v *verification) verdictOf(t state.Record) *TableVerdict {
	if v.results[t.Source.OID] == nil {
		v.results[t.Source.OID] = &TableVerdict{Result: Equal, Sample: []RowDifference{}}
	}
	verdict := v.results[t.Source.OID]
	verdict.SourceSchema, verdict.SourceTable = t.Source.Schema, t.Source.Name
	return verdict
}

// record takes the result of a comparison. One that follows a repair decides only whether that worked.
func (t *TableVerdict) record(result verify.Result, afterRepair bool) {
	t.Repaired = t.Result == Differs && result.Equal()
	if afterRepair {
		return
	}
	t.Rows, t.Missing, t.Extra, t.Changed = result.Rows, result.Missing, result.Extra, result.Changed
	if !result.Equal() {
		t.Result, t.Reason = Differs, cmp.Or(result.Damage, t.Reason)
		if result.InHistory {
			t.Reason = cmp.Or(t.Reason, "the open versions of its history differ")
		}
	}
	for _, d := range result.Sample {
		t.Sample = append(t.Sample, RowDifference{Kind: string(d.Kind), Key: d.Key, Columns: append([]string{}, d.Columns...)})
	}
}

func (v *verification) verdicts() []TableVerdict {
	verdicts := []TableVerdict{}
	for _, verdict := range v.results {
		verdicts = append(verdicts, *verdict)
	}
	slices.SortFunc(verdicts, func(a, b TableVerdict) int {
		return cmp.Or(cmp.Compare(a.SourceSchema, b.SourceSchema), cmp.Compare(a.SourceTable, b.SourceTable))
	})
	return verdicts
}

// conclude returns the error for the tables that differ. Only a repair that was asked for excuses one.
func (v *verification) conclude() error {
	differing := slices.DeleteFunc(v.verdicts(), func(t TableVerdict) bool { return t.Result != Differs || t.Repaired && v.given.Repair })
	if len(differing) == 0 {
		return nil
	}
	names := pg.Show(differing[0].SourceSchema, differing[0].SourceTable)
	if len(differing) > 1 {
		names += fmt.Sprintf(" and %d more", len(differing)-1)
	}
	switch {
	case v.given.Repair:
		return fault.New(fault.Differs, fault.LakeDiffers, "the lake still differs from the source after a new copy, in %s", names).
			WithHint("unless somebody is writing to the lake, or a view's rows change by themselves, this is a fault in lakeferry: please report it")
	case !slices.ContainsFunc(differing, func(t TableVerdict) bool { return !t.Repaired }):
		return fault.New(fault.Differs, fault.LakeDiffers, "the lake differed from the source in %s", names).
			WithHint("catching up has copied that again; find out who else writes to the lake")
	}
	return fault.New(fault.Differs, fault.LakeDiffers, "the lake differs from the source in %s", names).
		WithHint("run with --repair to copy the tables that differ again")
}
