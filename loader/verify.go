package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/loader/internal/run"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/verify"
)

// VerifyConfig describes one call of Verify.
type VerifyConfig struct {
	// Config names a pipeline that has run before, and says how to catch it up. The pipeline keeps its own choice and shape of
	// tables, and the call fails if Tables or TableSettings keep more out of the lake. Follow, MaxDuration, KeepGoing and NoSlot
	// are ignored. If the lake holds originals from UnfitNull, that is the default for Unfit.
	Config
	// Only limits the comparison to the tables that match these patterns, which are written as in Config.Tables.
	Only []string
	// Repair copies the tables that differ again, and then compares them again.
	Repair bool
}

// Verify brings the lake up to the source's present position, as Sync does, and then compares every value of the two
// at that position. A follower may run meanwhile: it pauses for the catch-up, and goes on during the comparison.
// The error, if any, is an *Error. Its Code is "differs" if a table differs and, with Repair, still
// does after it has been copied again.
func Verify(ctx context.Context, cfg VerifyConfig) (VerifyReport, error) {
	cfg.runOnce()
	cfg.KeepGoing = false
	cfg.NoSlot = nil
	audit := &verify.Audit{Scope: run.Scope{Only: cfg.Only, UnfitGiven: cfg.Unfit != ""}, Repair: cfg.Repair}
	report, err := runJob(ctx, cfg.Config, func(options *run.Options) run.Job {
		options.Command = "verify"
		options.MustExist = true
		options.Planner.Audit = true
		options.Planner.KeepSelection()
		options.Session.Role = session.Guest
		audit.Workers = options.Copy.Workers
		audit.RangeBytes = min(options.Copy.RangeBytes, 64<<20) // a range reports its progress only at its end
		return audit.Job
	})
	verdicts := []TableVerdict{}
	for _, v := range audit.Verdicts() {
		verdicts = append(verdicts, newTableVerdict(v))
	}
	return VerifyReport{Report: report, Verified: verdicts}, err
}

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
