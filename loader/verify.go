package loader

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
	"github.com/lakeferry/lakeferry/loader/internal/verify"
)

// VerifyConfig describes one call of Verify.
type VerifyConfig struct {
	// Config names a pipeline that has run before, and says how to catch it up. The fields that choose and shape tables
	// are ignored, because the pipeline keeps its own, and so are Follow, MaxDuration and KeepGoing. If the lake holds
	// originals from UnfitNull, that is the default for Unfit.
	Config
	// Only limits the comparison to the tables that match these patterns, which are written as in Config.Tables.
	Only []string
	// Repair copies the tables that differ again, and then compares them again.
	Repair bool
}

// Verify brings the lake up to the source's present position, as Sync does, and then compares every value of the two
// at that position. The error, if any, is an *Error. Its Code is "differs" if a table differs and, with Repair, still
// does after it has been copied again.
func Verify(ctx context.Context, cfg VerifyConfig) (VerifyReport, error) {
	cfg.keepPlan()
	cfg.KeepGoing = false
	v := &verification{run: newRun(cfg.Config), given: cfg, results: map[uint32]*TableVerdict{}}
	v.command, v.existing, v.opened, v.atLine = "verify", true, v.prepare, v.check
	report, err := v.execute(ctx)
	return VerifyReport{Report: report, Verified: v.verdicts()}, err
}

// verification is one call of Verify.
type verification struct {
	*run
	given    VerifyConfig
	includes func(schema, table string) bool
	// results holds what has been found, by oid.
	results map[uint32]*TableVerdict
	// repairing is set once the tables that differ have been marked for a copy.
	repairing bool
}

// prepare checks the patterns before anything is changed.
func (v *verification) prepare(ctx context.Context) error {
	patterns, err := pattern.Split(v.given.Only)
	if err != nil {
		return err
	}
	if v.includes, err = pattern.Matcher(patterns); err != nil {
		return err
	}
	if err := v.checkPatterns(ctx, patterns); err != nil {
		return err
	}
	// The default policy would turn a column into text for good, which whoever asked for NULLs does not want.
	nulled, err := v.nulled(ctx)
	if nulled && v.given.Unfit == "" {
		v.cfg.Unfit = UnfitNull
	}
	return err
}

func (v *verification) checkPatterns(ctx context.Context, patterns []string) error {
	if len(patterns) == 0 {
		return nil
	}
	tables, err := v.inspect(ctx, "")
	if err != nil {
		return err
	}
	// Each inclusion must match a table, and so must all patterns together.
	sets := [][]string{}
	for _, pattern := range patterns {
		if !strings.HasPrefix(pattern, "!") {
			sets = append(sets, []string{pattern})
		}
	}
	for _, set := range append(sets, patterns) {
		matches, err := pattern.Matcher(set)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(tables, func(t source.Table) bool { return matches(t.Schema, t.Name) }) {
			return fault.New(fault.Usage, fault.PatternUnmatched, "--tables %q matches no mirrored table", strings.Join(set, ",")).
				WithHint("check the spelling; name a partitioned table and not its partitions, and add a table to the mirror with `lakeferry sync --tables`")
		}
	}
	return nil
}

// nulled reports whether the pipeline has ever put a NULL in place of an unfit value.
func (v *verification) nulled(ctx context.Context) (bool, error) {
	catalog, err := v.lake.Catalog(ctx)
	_, exists := catalog.Lookup(v.state.OriginalsTable())
	return exists, err
}

// check compares the tables at the finish line. To repair some, it ends the round so that another follows.
func (v *verification) check(ctx context.Context, p *plan.Plan, snapshot *source.Snapshot) error {
	defer v.journal.time("verify")()
	records := v.choose(p)
	results, err := v.compare(ctx, snapshot, records)
	if err != nil {
		return err
	}
	for i, record := range records {
		verdict := v.verdictOf(record)
		verdict.record(results[i], v.repairing)
		v.journal.log.Info("compared", "table", record.Source.String(), "rows", results[i].Rows, "equal", results[i].Equal())
		if v.given.Repair && !v.repairing && !results[i].Equal() {
			if err := v.markForRepair(ctx, record, results[i]); err != nil {
				return err
			}
		}
	}
	if len(v.stale) > 0 {
		v.repairing = true
		return fmt.Errorf("%w: it differs from the source", errLearnt)
	}
	return v.conclude()
}

// markForRepair has the next round copy a table. One that cannot be read is dropped first, because emptying it would
// read it. If the run ends there, the next finds the table missing and copies it.
func (v *verification) markForRepair(ctx context.Context, t state.Record, result verify.Result) error {
	v.stale[t.Source.OID] = plan.Cause{Kind: plan.Asked, Text: "it differed from the source"}
	if result.Damage == "" {
		return nil
	}
	return v.state.Commit(ctx, v.lake, v.state.Head, nil, "drop an unreadable table of pipeline "+v.cfg.Name, func(tx *lake.Tx) error {
		if result.InHistory {
			return tx.Drop(ctx, t.History.Name())
		}
		return drop(ctx, tx, t, t.Name())
	})
}

// choose returns the tables to compare. It also notes those that the catch-up found damaged and copied again, whatever
// the patterns say, because no later comparison could show it.
func (v *verification) choose(p *plan.Plan) (records []state.Record) {
	for _, t := range p.Tables {
		if t.Cause.Tampered() {
			verdict := v.verdictOf(t.Record)
			verdict.Result, verdict.Reason, verdict.Repaired = Differs, t.Cause.Text, true
		}
		found := v.results[t.Source.OID]
		differs := found != nil && found.Result == Differs
		if !differs && (v.repairing || !v.includes(t.Source.Schema, t.Source.Name)) {
			continue
		}
		if reason := incomparable(t.Record); reason == "" {
			records = append(records, t.Record)
		} else if !differs {
			verdict := v.verdictOf(t.Record)
			verdict.Result, verdict.Reason = NotCompared, reason
		}
	}
	return records
}

// incomparable says why a table need not equal its source, or returns "".
func incomparable(t state.Record) string {
	switch {
	case t.Mode == state.Append:
		return "it is in append mode, which leaves out updates and deletes"
	case slices.ContainsFunc(t.Source.Leaves(), func(leaf source.Relation) bool { return leaf.Kind == source.Foreign }):
		return "it has rows in a foreign table, which no snapshot holds still"
	}
	return ""
}

func (v *verification) compare(ctx context.Context, snapshot *source.Snapshot, records []state.Record) ([]verify.Result, error) {
	nulled, err := v.nulled(ctx)
	if err != nil {
		return nil, err
	}
	return verify.Compare(ctx, verify.Options{
		Database: v.source, Snapshot: snapshot, Encoding: v.encoding, Lake: v.lake, Nulled: nulled,
		// A range reports its progress only at its end.
		Workers: v.cfg.Workers, RangeBytes: min(v.cfg.rangeBytes, 64<<20),
		Begin: func(t state.Record, bytes int64) verify.Progress {
			task := v.journal.begin(TaskVerify, t.Source.String(), bytes)
			return verify.Progress{Add: task.add, Finish: task.finish}
		},
	}, records)
}
