package state

import (
	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/lake"
)

// Layout is how a table's rows lie in its files. A change of it calls for no copy.
type Layout struct {
	Partition   []Term `json:"partition,omitempty"`
	Sort        []Term `json:"sort,omitempty"`
	Compression string `json:"compression,omitempty"`
	FileBytes   int64  `json:"file_bytes,omitempty"`
}

// Term is a lake.Term, by attnum.
type Term struct {
	// Text is the term as the user wrote it.
	Text       string `json:"text"`
	Num        int16  `json:"num"`
	Unit       string `json:"unit,omitempty"`
	Descending bool   `json:"descending,omitempty"`
}

// OnCalendar reports whether a term can take the year, month or day of a value of this type.
func OnCalendar(t arrowconv.Type) bool {
	return !t.List && (t.Kind == arrowconv.Date || t.Kind == arrowconv.Timestamp || t.Kind == arrowconv.TimestampTZ)
}

// LakeLayout is that of the lake table.
func (r Record) LakeLayout() lake.Layout {
	resolve := func(terms []Term) (resolved []lake.Term) {
		for _, term := range terms {
			// A column that has fallen back to text has no periods, which is no reason to stop its table.
			// A retired record may have lost its columns.
			if at := r.ColumnOf(term.Num); at >= 0 && (term.Unit == "" || OnCalendar(r.Columns[at].Type)) {
				c := r.Columns[at]
				resolved = append(resolved, lake.Term{Column: c.Lake(), ID: int(c.Num), Unit: term.Unit, Descending: term.Descending})
			}
		}
		return resolved
	}
	layout := r.HistoryLayout()
	layout.Partition = resolve(r.Layout.Partition)
	layout.Sort = resolve(r.Layout.Sort)
	return layout
}

// HistoryLayout leaves versions in the order in which they come, by which readers of a moment skip files.
func (r Record) HistoryLayout() lake.Layout {
	return lake.Layout{Compression: r.Layout.Compression, FileBytes: r.Layout.FileBytes}
}

// AddLayouts notes those of the lake tables that the record claims.
func (r Record) AddLayouts(layouts map[lake.Name]lake.Layout) {
	layouts[r.Name()] = r.LakeLayout()
	if r.History != nil {
		layouts[r.History.Name()] = r.HistoryLayout()
	}
}
