package loader

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// misfit is a column that needs another type.
type misfit struct {
	column   int
	reason   string
	fallback arrowconv.Type
}

var errMisfit = errors.New("a column needs another type")

// unfitHandler follows Config.Unfit for one stream of a table's rows.
type unfitHandler struct {
	round *round
	table *plan.Table
	// misfits holds the columns for which handle has returned errMisfit.
	misfits []misfit
	// originals holds the values that have become NULL, until flush moves them to staged.
	originals []original
	bytes     int
	staged    []*lake.Staged
	warned    map[int]bool
}

func (r *round) newUnfitHandler(t *plan.Table) *unfitHandler {
	return &unfitHandler{round: r, table: t, warned: map[int]bool{}}
}

// handle is told of a row's unfit values. value prints any of the row's columns.
func (h *unfitHandler) handle(ctx context.Context, unfit *arrowconv.UnfitError, value func(column int) (*string, error)) error {
	t, policy := h.table, h.round.cfg.Unfit
	if policy == UnfitWiden || policy == UnfitText {
		for ; unfit != nil; unfit = unfit.Next {
			h.misfits = append(h.misfits, misfit{unfit.Column, unfit.Reason, h.fallback(unfit)})
		}
		return errMisfit
	}
	key, err := h.printKey(value)
	if err != nil {
		return err
	}
	for ; unfit != nil; unfit = unfit.Next {
		column := t.SourceName(unfit.Column)
		if policy == UnfitStop || t.Identifies(unfit.Column) {
			return &source.TableError{OID: t.Source.OID, Err: h.stop(unfit, key)}
		}
		printed, err := value(unfit.Column)
		if err != nil {
			return err
		}
		if !h.warned[unfit.Column] {
			h.warned[unfit.Column] = true
			h.round.journal.warn("values of %s.%s that do not fit %s are NULL in the lake; the originals are in %s",
				t.Source, pg.Show(column), t.Columns[unfit.Column].Type.SQL(), pg.Show(state.Schema, h.round.state.OriginalsTable().Table))
		}
		h.originals = append(h.originals, original{column: column, key: key, value: *printed, reason: unfit.Reason})
		h.bytes += len(key) + len(*printed) + 100
	}
	if h.bytes > 4<<20 {
		return h.flush(ctx)
	}
	return nil
}

// fallback returns the type that the value's column is to have.
func (h *unfitHandler) fallback(unfit *arrowconv.UnfitError) arrowconv.Type {
	c := h.table.Columns[unfit.Column]
	wide, isNumber := c.Type.Widen()
	if h.round.cfg.Unfit != UnfitWiden || !isNumber || unfit.Misshapen() || h.table.InKey(c.Num) {
		return unfit.Fallback
	}
	return wide
}

// printKey describes a row as (id, part)=(1, a), or returns "" if the table has no key.
func (h *unfitHandler) printKey(value func(column int) (*string, error)) (string, error) {
	var names, values []string
	for _, column := range h.table.NamingColumns() {
		printed, err := value(column)
		if err != nil {
			return "", err
		}
		if printed == nil {
			printed = new("NULL")
		}
		names, values = append(names, pg.Show(h.table.SourceName(column))), append(values, *printed)
	}
	if len(names) == 0 {
		return "", nil
	}
	return "(" + strings.Join(names, ", ") + ")=(" + strings.Join(values, ", ") + ")", nil
}

func (h *unfitHandler) stop(unfit *arrowconv.UnfitError, key string) error {
	t, row := h.table, "a row without a key"
	if key != "" {
		quoted := strconv.Quote(fmt.Sprintf("%.200s", key))
		row = "the row " + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
	}
	err := fault.New(fault.Act, fault.ValueUnfit, "column %s of %s has a value that does not fit %s (%s), in %s",
		pg.Show(t.SourceName(unfit.Column)), t.Source, t.Columns[unfit.Column].Type.SQL(), unfit.Reason, row)
	if t.Identifies(unfit.Column) {
		return err.WithHint("run with --unfit text to store the column as text; rows are found by it, so it cannot be NULL")
	}
	return err.WithHint("run with --unfit widen to give the column a type that holds it, or with --unfit null to store NULL and keep the value aside")
}

// fallBack records other types for a table's columns, and has it copied with them.
func (r *run) fallBack(t *plan.Table, misfits []misfit) {
	for _, m := range misfits {
		id := plan.ColumnID{Table: t.Source.OID, Num: t.Columns[m.column].Num}
		// Lanes meet values in any order, and a type that holds more must not give way to one that holds less.
		if known := r.fallbacks[id]; known.Escaped || known.Kind == arrowconv.Printed && m.fallback.IsWidened() {
			continue
		}
		r.fallbacks[id] = m.fallback
		column, becomes := pg.Show(t.SourceName(m.column)), "VARCHAR"
		switch {
		case m.fallback.Escaped:
			becomes = `VARCHAR, with each invalid byte written as \xNN,`
		case m.fallback.IsWidened():
			becomes = m.fallback.SQL() + ", with its exact values in a companion column,"
		}
		r.journal.warn("column %s of %s is %s from now on, because a value does not fit %s (%s)",
			column, t.Source, becomes, t.Columns[m.column].Type.SQL(), m.reason)
		r.stale[t.Source.OID] = plan.Cause{Kind: plan.UnfitValue, Text: "a value of column " + column + " does not fit its type"}
	}
}
