package plan

import (
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/source"
)

func TestTextQuantitiesOfFormat1StayUntilAResync(t *testing.T) {
	const moneyOID, intervalOID = 790, 1186
	table := orders()
	table.Attributes = append(table.Attributes, attribute("due", moneyOID), attribute("took", intervalOID))
	before := recordOf(t, changed(table, func(old *source.Table) {
		old.Attributes[3].Type = printed
		old.Attributes[4].Type = printed
	}))
	choose := func(anew bool) *Table {
		now := &Table{Record: before, Before: &before, retyped: anew}
		now.Source = table
		now.Columns = nil
		if err := (Input{}).chooseColumns(now, []int16{1, 2, 3, 4, 5}, nil); err != nil {
			t.Fatal(err)
		}
		nameColumns(now.Record, now.Before)
		now.Step = Input{}.decide(before, now.Record)
		return now
	}
	if kept := choose(false); describeStep(kept.Step) != "" || !strings.Contains(strings.Join(kept.Notes, ""), "due, took") {
		t.Errorf("a sync takes the step %q, with the notes %q", describeStep(kept.Step), kept.Notes)
	}
	anew := choose(true)
	var types []string
	for _, c := range anew.LakeColumns()[3:] {
		types = append(types, c.Name+" "+c.Type)
	}
	if got := strings.Join(types, ", "); got != "due DECIMAL(19,0), took DECIMAL(22,6), took__text VARCHAR" || anew.DDL != "" || len(anew.Notes) > 0 {
		t.Errorf("a resync gives %s, with the DDL %q and the notes %q", got, anew.DDL, anew.Notes)
	}
}
