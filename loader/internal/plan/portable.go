package plan

import (
	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
)

// Portable returns as much of a record as it takes to write the table's files. It holds names and settings, but no
// default, bound, label or comment, and does not grow with the number of partitions or files.
func (r Record) Portable() Record {
	portable := Record{
		Source:     source.Table{Relation: r.Source.Named()},
		LakeSchema: r.LakeSchema, LakeTable: r.LakeTable, Columns: r.Columns, Former: r.Former,
		Shape: Shape{Filter: r.Filter, SoftDelete: r.SoftDelete, KeyCheck: r.KeyCheck, Layout: r.Layout},
	}
	for _, a := range r.Source.Attributes {
		portable.Source.Attributes = append(portable.Source.Attributes, source.Attribute{Name: a.Name})
	}
	if r.Vortex != nil {
		portable.Vortex = &Vortex{}
	}
	return portable
}

// Unlock gives the record the key of its HMAC masks, and reports whether it is the right one.
func (r *Record) Unlock(maskKey string) bool {
	r.maskKey = maskKey
	return r.KeyCheck == "" || r.KeyCheck == keyCheck(maskKey)
}

func keyCheck(maskKey string) string { return arrowconv.HMAC(maskKey, "lakeferry key check")[:16] }
