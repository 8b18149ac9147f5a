package lake

import "context"

// Scan runs a SELECT that knows a lake table as lake_rows and, unless staged is nil, a scratch table as staged_rows.
// It calls row with each row of the result, which must be small and have the given number of columns, none of them
// NULL. The slice is valid only during the call.
func (l *Lake) Scan(ctx context.Context, table Name, staged *Staged, query string, columns int, row func([]string)) error {
	with := "WITH lake_rows AS NOT MATERIALIZED (FROM " + table.SQL() + ")"
	if staged != nil {
		with += ", staged_rows AS NOT MATERIALIZED (FROM " + staged.SQL() + ")"
	}
	values, dest := make([]string, columns), make([]any, columns)
	for i := range values {
		dest[i] = &values[i]
	}
	return l.withViews(ctx, func() error { return l.Each(ctx, with+" FROM ("+query+")", dest, func() { row(values) }) })
}
