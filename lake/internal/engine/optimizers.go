package engine

import (
	"context"
	"sync"
)

const (
	// unsafeOptimizers derive filters from a join, and check them against file statistics, which lose some floats and texts.
	unsafeOptimizers = "join_filter_pushdown"
	// slowOptimizers take an eighth of the time of DuckLake's small queries. None chooses the order or the kind of a join.
	slowOptimizers = "expression_rewriter,statistics_propagation,common_subexpressions,common_subplan,common_aggregate," +
		"filter_pullup,empty_result_pullup,unnest_rewriter,regex_range,reorder_filter,sum_rewriter,duplicate_groups," +
		"join_elimination,window_self_join,top_n_window_elimination,late_materialization,row_group_pruner,sampling_pushdown"
)

// PlanRoughly has a writer's DuckDB spend less time on its plans, until the returned function is first called. DuckLake's
// queries go by the global setting, so this holds for all connections, and only one caller may ask for it at a time.
func (e *Engine) PlanRoughly(ctx context.Context) (done func()) {
	// A failure only costs time.
	ctx = context.WithoutCancel(ctx)
	_ = e.Exec(ctx, disabling(unsafeOptimizers+","+slowOptimizers))
	return sync.OnceFunc(func() { _ = e.Exec(ctx, disabling(unsafeOptimizers)) })
}

func disabling(optimizers string) string {
	return "SET GLOBAL disabled_optimizers = '" + optimizers + "'"
}
