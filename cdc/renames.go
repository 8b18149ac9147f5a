package cdc

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// Label is a label of an enum type. The log spells a value as it was at the time, and a rename sends no event.
type Label struct {
	Name string
	// Since, unless it is 0, is the transaction before which the name may have stood for another label.
	Since uint32
}

// NameCheck reports whether the text that a transaction has logged still names the objects that it named then. The
// log spells a regclass and its kin as they were at the time, and a rename sends no event.
type NameCheck func(text []byte, xid uint32) bool

// labelCheck tells whether the values of one enum column mean now what they meant when they were written.
type labelCheck struct {
	labels []Label
	column arrowconv.Column
	text   arrowconv.Options
	// used holds the labels in the cells met lately, as indexes into labels, or -1 for a name that is gone.
	used map[string][]int
}

const maxRememberedCells, maxRememberedBytes = 1024, 1024

func newLabelChecks(t *Table, text func() arrowconv.Options) map[int]*labelCheck {
	checks := make(map[int]*labelCheck, len(t.Labels))
	for column, labels := range t.Labels {
		checks[column] = &labelCheck{labels: labels, column: t.Columns[column], text: text(), used: map[string][]int{}}
	}
	return checks
}

// checkRenames returns a *ResyncError if a new row holds a label or a name that has been changed since, or may have been.
func (d *decoder) checkRenames(tuple pgoutput.Tuple, r *route) (renamed error) {
	t := &d.tables[r.table]
	for _, column := range r.columns {
		var cell pgoutput.Cell
		cell, tuple = tuple.Next()
		if check := t.Names[column]; check != nil && cell.Tag() == pgoutput.TagText && !check(cell.Value(), d.xid) {
			renamed = t.resync(r.table, "an object was renamed or dropped after a row had got its name")
		}
		check := r.labels[column]
		if check == nil || cell.Value() == nil {
			continue
		}
		used, err := check.labelsIn(cell)
		if err != nil {
			return err
		}
		for _, at := range used {
			// Transaction ids wrap around.
			if at < 0 || check.labels[at].Since != 0 && int32(d.xid-check.labels[at].Since) <= 0 {
				return t.resync(r.table, "a new enum label may have been renamed after rows had got it")
			}
		}
	}
	return renamed
}

func (c *labelCheck) labelsIn(cell pgoutput.Cell) ([]int, error) {
	if used, ok := c.used[string(cell)]; ok {
		return used, nil
	}
	column := c.column
	column.Binary = cell.Tag() == pgoutput.TagBinary
	builder := arrowconv.NewBuilder([]arrowconv.Column{column}, c.text)
	defer builder.Release()
	// A value that does not fit is NULL here, and is dealt with when its record is made.
	if err := builder.Append(0, cell.Value()); err != nil && builder.Rows() == 0 {
		return nil, err
	}
	record := builder.Record()
	defer record.Release()
	values := record.Column(0)
	if list, ok := values.(*array.List); ok {
		values = list.ListValues()
	}
	var used []int
	for i := range values.Len() {
		if values.IsValid(i) {
			name := values.ValueStr(i)
			used = append(used, slices.IndexFunc(c.labels, func(l Label) bool { return l.Name == name }))
		}
	}
	if len(c.used) == maxRememberedCells {
		clear(c.used)
	}
	if len(cell) <= maxRememberedBytes {
		c.used[string(cell)] = used
	}
	return used, nil
}
