package loader

import (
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

func newTableVerdict(v *verify.Verdict) TableVerdict {
	t := TableVerdict{
		SourceSchema: v.Source.Schema, SourceTable: v.Source.Name, Result: Equal, Reason: v.Reason, Repaired: v.Repaired,
		Rows: v.Result.Rows, Missing: v.Result.Missing, Extra: v.Result.Extra, Changed: v.Result.Changed, Sample: []RowDifference{},
	}
	if v.Differs {
		t.Result = Differs
	} else if v.NotCompared {
		t.Result = NotCompared
	}
	for _, d := range v.Result.Sample {
		t.Sample = append(t.Sample, RowDifference{Kind: string(d.Kind), Key: d.Key, Columns: list(d.Columns)})
	}
	return t
}
