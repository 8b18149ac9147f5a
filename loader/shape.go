package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// TableSettings shapes the lake tables of the source tables that it matches. A field that is nil or empty has no say.
// Of several entries for a table the last with a say decides, except that Omit and Masks add up. What a run has omitted,
// masked or filtered stays so until an entry takes it back.
type TableSettings struct {
	// Match holds patterns, which are written as in Config.Tables.
	Match []string
	// History keeps every committed version of every row, in a lake table whose name ends in __history.
	History *bool
	// SoftDelete keeps a deleted row, with the time of its deletion in the column _deleted_at.
	SoftDelete *bool
	// Omit names columns to leave out.
	Omit []string
	// Masks holds, by column, "null", "hmac" (under Config.MaskKey), or "none" to show a column that an earlier entry
	// or an earlier run masks or omits.
	Masks map[string]string
	// Filter is a condition in Postgres's SQL. Only the rows that meet it are mirrored. An empty one takes back an earlier one.
	Filter *string
	// PartitionBy holds columns, or terms such as month(created_at), by which the lake divides its files.
	PartitionBy []string
	// SortBy holds the columns, each with an optional DESC, by which the rows of each file are sorted.
	SortBy []string
	// Compression is that of the Parquet files, such as "zstd".
	Compression string
	// FileBytes is the size at which a file is ended, and up to which small ones are merged.
	FileBytes int64
	// Format is "parquet", or "vortex" for a table in append or refresh mode.
	Format string
}

func rulesOf(settings []TableSettings) []state.Rule {
	if settings == nil {
		return nil
	}
	rules := make([]state.Rule, len(settings))
	for i, s := range settings {
		rules[i] = state.Rule(s)
	}
	return rules
}

// checkFilter has Postgres try a table's filter, and keeps what judges its changes.
func (r *run) checkFilter(ctx context.Context, t *plan.Table) error {
	if t.Filter == "" {
		return nil
	}
	var inputs []int16
	for _, c := range t.Inputs {
		inputs = append(inputs, c.Num)
	}
	judge, problem, err := source.NewPredicate(ctx, r.control, t.Source.Relation, t.Filter, inputs)
	if problem != "" {
		return fault.New(fault.Act, fault.SettingUnfit, "%s has a filter that %s", t.Source, problem).
			WithHint("write one condition over the table's own columns, without its name; give the schema of any function or type outside pg_catalog")
	}
	r.judges[t.Source.OID] = judge
	return err
}

// filter takes out the changed rows that do not meet the table's filter.
func (r *run) filter(ctx context.Context, t *plan.Table, changes *cdc.Changes) error {
	if t.Filter == "" {
		return nil
	}
	side, err := r.sideSession(ctx)
	if err != nil {
		return err
	}
	return changes.Filter(func(rows int, columns [][][]byte) ([]int32, error) {
		passing, err := r.judges[t.Source.OID].Passing(ctx, side, rows, columns)
		if err != nil {
			return nil, &source.TableError{OID: t.Source.OID, Err: err}
		}
		return passing, nil
	})
}
