package extract

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Policy says what happens to an unfit value. Its values are those of loader.UnfitPolicy.
type Policy string

const (
	Widen Policy = "widen"
	Text  Policy = "text"
	Stop  Policy = "stop"
	Null  Policy = "null"
)

// UnfitHandler follows a Policy for one stream of a table's rows.
type UnfitHandler struct {
	// Staged holds the originals of the values that have become NULL, as far as they are flushed. The caller drops them.
	Staged []*lake.Staged

	session *session.Session
	policy  Policy
	table   *plan.Table
	at      cdc.LSN

	originals []original
	bytes     int
	warned    map[int]bool
}

// original is a value that the lake has as NULL.
type original struct{ column, key, value, reason string }

// flushBytes limits the originals that wait in memory.
const flushBytes = 4 << 20

// NewUnfitHandler dates the originals with the position at.
func NewUnfitHandler(s *session.Session, policy Policy, t *plan.Table, at cdc.LSN) *UnfitHandler {
	return &UnfitHandler{session: s, policy: policy, table: t, at: at, warned: map[int]bool{}}
}

// Func returns what is to be told of unfit values. It fails with a *plan.Replan if their columns need other types.
func (h *UnfitHandler) Func(ctx context.Context) arrowconv.UnfitFunc {
	return func(unfit *arrowconv.UnfitError, value func(column int) (*string, error)) error {
		if err := h.checkChosen(unfit, value); err != nil {
			return err
		}
		if h.policy == Widen || h.policy == Text {
			return h.retype(unfit)
		}
		if err := h.nullify(unfit, value); err != nil || h.bytes <= flushBytes {
			return err
		}
		return h.Flush(ctx)
	}
}

// checkChosen fails if one of a row's unfit values is in a column whose type the user has chosen. No policy overrules that.
func (h *UnfitHandler) checkChosen(unfit *arrowconv.UnfitError, value func(column int) (*string, error)) error {
	for unfit != nil && !h.table.Columns[unfit.Column].Chosen {
		unfit = unfit.Next
	}
	if unfit == nil {
		return nil
	}
	key, err := h.printKey(value)
	if err != nil {
		return err
	}
	return &source.TableError{OID: h.table.Source.OID, Err: h.stop(unfit, key)}
}

func (h *UnfitHandler) retype(unfit *arrowconv.UnfitError) error {
	revision := plan.Revision{Table: h.table.Record}
	for ; unfit != nil; unfit = unfit.Next {
		c := h.table.Columns[unfit.Column]
		fallback, isNumber := c.Type.Widen()
		if h.policy != Widen || !isNumber || unfit.Misshapen() || h.table.InKey(c.Num) {
			fallback = unfit.Fallback
		}
		revision.Misfits = append(revision.Misfits, plan.Misfit{Column: unfit.Column, Reason: unfit.Reason, Fallback: fallback})
	}
	return plan.Revise(revision)
}

// nullify keeps the originals of a row's unfit values, unless the policy or the column forbids a NULL.
func (h *UnfitHandler) nullify(unfit *arrowconv.UnfitError, value func(column int) (*string, error)) error {
	t := h.table
	key, err := h.printKey(value)
	if err != nil {
		return err
	}
	for ; unfit != nil; unfit = unfit.Next {
		if h.policy == Stop || t.Identifies(unfit.Column) {
			return &source.TableError{OID: t.Source.OID, Err: h.stop(unfit, key)}
		}
		printed, err := value(unfit.Column)
		if err != nil {
			return err
		}
		column := t.SourceName(unfit.Column)
		if !h.warned[unfit.Column] {
			h.warned[unfit.Column] = true
			originals := h.session.State.OriginalsTable()
			h.session.Journal.Warn("values of %s.%s that do not fit %s are NULL in the lake; the originals are in %s",
				t.Source, pg.Show(column), t.Columns[unfit.Column].Type.SQL(), pg.Show(originals.Schema, originals.Table))
		}
		h.originals = append(h.originals, original{column: column, key: key, value: *printed, reason: unfit.Reason})
		h.bytes += len(key) + len(*printed) + 100
	}
	return nil
}

// printKey describes a row as (id, part)=(1, a), or returns "" if the table has no key.
func (h *UnfitHandler) printKey(value func(column int) (*string, error)) (string, error) {
	var names, values []string
	for _, column := range h.table.NamingColumns() {
		printed, err := value(column)
		if err != nil {
			return "", err
		}
		names = append(names, pg.Show(h.table.SourceName(column)))
		values = append(values, *cmp.Or(printed, new("NULL")))
	}
	if len(names) == 0 {
		return "", nil
	}
	return "(" + strings.Join(names, ", ") + ")=(" + strings.Join(values, ", ") + ")", nil
}

func (h *UnfitHandler) stop(unfit *arrowconv.UnfitError, key string) error {
	t := h.table
	row := "a row without a key"
	if key != "" {
		quoted := strconv.Quote(fmt.Sprintf("%.200s", key))
		row = "the row " + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
	}
	err := fault.New(fault.Act, fault.ValueUnfit, "column %s of %s has a value that does not fit %s (%s), in %s",
		pg.Show(t.SourceName(unfit.Column)), t.Source, t.Columns[unfit.Column].Type.SQL(), unfit.Reason, row)
	if t.Columns[unfit.Column].Chosen {
		return err.WithHint("in the table setting types, choose a type that holds it or take the column out; "+
			"or correct the value and copy the table again with %s", term.Resync)
	}
	if t.Identifies(unfit.Column) {
		return err.WithHint("run with %s to store the column as text; rows are found by it, so it cannot be NULL", term.Unfit.Is("text"))
	}
	return err.WithHint("run with %s to give the column a type that holds it, or with %s to store NULL and keep the value aside",
		term.Unfit.Is("widen"), term.Unfit.Is("null"))
}

// Flush stages the originals that have been gathered so far.
func (h *UnfitHandler) Flush(ctx context.Context) error {
	if len(h.originals) == 0 {
		return nil
	}
	var columns []arrowconv.Column
	for _, c := range state.OriginalColumns() {
		columns = append(columns, arrowconv.Column{Name: c.Name, Type: arrowconv.Type{Kind: arrowconv.Text}})
	}
	builder := arrowconv.NewBuilder(columns, arrowconv.Options{})
	reader := builder.Reader(ctx, func() (bool, error) {
		if len(h.originals) == 0 {
			return false, nil
		}
		o := h.originals[0]
		h.originals = h.originals[1:]
		for i, value := range []string{h.table.Source.Schema, h.table.Source.Name, o.column, o.key, o.value, o.reason, h.at.String()} {
			if err := builder.Append(i, []byte(value)); err != nil {
				return false, err
			}
		}
		return true, nil
	})
	defer reader.Release()
	staged, err := h.session.Lake.Stage(ctx, reader)
	h.Staged = append(h.Staged, staged)
	h.bytes = 0
	return err
}
