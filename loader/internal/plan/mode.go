package plan

import (
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Treatment is a table's mode, with what follows from it.
type Treatment struct {
	Mode state.Mode
	// Key holds the attnums that identify a row of a table in Stream mode. Without any, it is a multiset.
	Key []int16
	// Mirrored holds the attnums that the lake gets, and Omitted the names of the live columns that it does not.
	Mirrored []int16
	Omitted  []string
	// Warning says why a table is refreshed although the user did not ask for that.
	Warning string
}

// Treat gives a table its mode. It streams a table only if publishing it cannot make an UPDATE or DELETE fail.
func Treat(t source.Table, selector *Selector, version int) Treatment {
	tr := Treatment{Mode: selector.requested(t)}
	switch obstacle := t.Unpublishable(); {
	case tr.Mode == state.Refresh:
	case selector.NoSlot, onRequest(t.Kind) && tr.Mode == "":
		tr.Mode = state.Refresh
	case obstacle != "":
		tr.Mode = state.Refresh
		tr.Warning = obstacle
	case tr.Mode == "":
		tr.Mode = state.Stream
		tr.Key, tr.Warning = t.StreamKey(version)
		if tr.Warning != "" {
			tr.Mode = state.Refresh
		}
	}
	for num, a := range liveColumns(t.Relation) {
		if tr.Mode == state.Refresh || a.Sent(version) {
			tr.Mirrored = append(tr.Mirrored, num)
		} else {
			tr.Omitted = append(tr.Omitted, a.Name)
		}
	}
	if len(tr.Mirrored) == 0 {
		return Treatment{Mode: state.None}
	}
	if tr.Warning != "" {
		tr.Warning = fmt.Sprintf("%s is scanned on every run, because %s", t, tr.Warning)
	}
	return tr
}

// checkNoSlot refuses Append mode without a slot. A refresh would remove the very rows that the mode is there to keep.
func (s *Selector) checkNoSlot(tables []source.Table) error {
	for _, t := range tables {
		if s.NoSlot && s.requested(t) == state.Append {
			return fault.New(fault.Usage, fault.ConfigInvalid, "%s is in append mode, which cannot do without a slot", t).
				WithHint("take it out of %s, and give it history or soft_delete to keep its deleted rows; or run with %s",
					term.Append, term.NoSlot.Is("false"))
		}
	}
	return nil
}

// Streamable reports whether a table could be streamed, whichever mode the user has asked for.
func Streamable(t source.Table, version int) bool {
	_, obstacle := t.StreamKey(version)
	return !onRequest(t.Kind) && t.Unpublishable() == "" && obstacle == ""
}

// Identifies reports whether rows are found by a column: it is part of the key or of a partition key.
func (t *Table) Identifies(column int) bool {
	return slices.Contains(t.Key, t.Columns[column].Num) ||
		t.Streamed() && slices.Contains(t.Source.PartitionKeys(), t.SourceName(column))
}
