package plan

import (
	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// streamed returns the columns of the table's changes, which go on after the lake table's with those that only its
// filter reads. places holds the position of each column that the source sends, by name, or -1 if it is not read.
func streamed(r state.Record) (columns []arrowconv.Column, places map[string]int) {
	columns = r.WireColumns()
	places = r.Positions()
	for i, c := range r.Columns {
		if c.Mask == state.MaskNull {
			places[r.SourceName(i)] = -1
		}
	}
	for _, num := range r.Unread {
		places[r.Source.Attribute(num).Name] = -1
	}
	for _, c := range r.Inputs {
		if name := r.Source.Attribute(c.Num).Name; places[name] < 0 {
			places[name] = len(columns)
			columns = append(columns, arrowconv.Column{Name: name, Type: c.Type})
		}
	}
	return columns, places
}
