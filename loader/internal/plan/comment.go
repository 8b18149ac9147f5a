package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// planComments finds the comments that have changed at the source since they were last carried over. It does not look
// at the lake's, so one that was made there stays until the source has something new to say.
func (in Input) planComments(t *Table) error {
	if t.Vortex != nil {
		return nil // each commit replaces its view
	}
	for num, stored := range t.Source.Comments {
		if num != 0 && t.ColumnOf(num) < 0 {
			continue
		}
		text, err := arrowconv.Print(arrowconv.Column{Type: arrowconv.Type{Kind: arrowconv.Text}}, []byte(stored), in.Text)
		if err != nil {
			return err
		}
		put(&t.Comments, num, text)
	}
	var old state.Record
	for _, r := range slices.Backward(t.earlierRecords()) {
		if !t.Create && r.Name() == t.From {
			old = *r
		}
	}
	if old.Comments[0] != t.Comments[0] {
		put(&t.NewComments, "", t.Comments[0])
	}
	for i, c := range t.Columns {
		num := c.Num
		if t.Copies() && i < len(old.Columns) {
			num = old.Columns[i].Num // a lake table that takes a copy has the same columns, whichever they are at the source
		}
		if !c.Companion && old.Comments[num] != t.Comments[c.Num] {
			put(&t.NewComments, c.LakeName, t.Comments[c.Num])
		}
	}
	return nil
}
