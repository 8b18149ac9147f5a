package state

import (
	"maps"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
)

// Shape is how a lake table departs from a plain mirror, apart from its columns' masks.
type Shape struct {
	// Unread holds the attnums of the columns that the source sends and the user has left out.
	Unread []int16 `json:"unread,omitempty"`
	// Unsent holds, by attnum, the masks of the hidden columns that the source does not send, for when it does.
	Unsent map[int16]string `json:"unsent,omitempty"`
	// Allowance tells which of both an allow-list leaves out.
	Allowance Allowance `json:"allowance,omitzero"`
	// Generated is the source's Lineage.Inputs, for when a generated column or its table is gone.
	Generated map[int16][]int16 `json:"generated,omitempty"`
	// Computed holds the generated columns that changes lack, and that the source computes for each batch.
	Computed []Computed `json:"computed,omitempty"`
	// Kin names the tables whose omits, masks and filters apply as well, because it has rows that were theirs.
	Kin []SourceName `json:"kin,omitempty"`
	// Filter is a condition in Postgres's SQL, and Inputs holds the columns that it reads.
	Filter string   `json:"filter,omitempty"`
	Inputs []Column `json:"inputs,omitempty"`
	// SoftDelete gives the lake table one more column, kept.DeletedAt.
	SoftDelete bool `json:"soft_delete,omitempty"`
	// SyncedAt gives it the column SyncedAtColumn, which is not among LakeColumns.
	SyncedAt bool `json:"synced_at,omitempty"`
	// KeyCheck tells the key of the table's HMAC masks from others, without giving it away.
	KeyCheck string `json:"key_check,omitempty"`
	Layout   Layout `json:"layout,omitzero"`
}

// Computed is a generated column, which may also be hidden.
type Computed struct {
	Num    int16   `json:"num"`
	Inputs []int16 `json:"inputs,omitempty"`
	// Formula is zero while nothing needs the column's values, and in the state if the column or an input is hidden.
	Formula source.Formula `json:"formula,omitzero"`
}

// ComputedOf returns the computed column with this attnum, or nil.
func (s Shape) ComputedOf(num int16) *Computed {
	if at := slices.IndexFunc(s.Computed, func(c Computed) bool { return c.Num == num }); at >= 0 {
		return &s.Computed[at]
	}
	return nil
}

// The ways to hide a column.
const (
	MaskNull = "null"
	MaskHMAC = "hmac"
	// MaskNone is only for a Rule, in which it shows a column that an earlier rule or run has hidden.
	MaskNone = "none"
	// Omitted stands in the place of a mask for a column that is left out.
	Omitted = "omit"
)

// MaskOf returns the column's mask, Omitted, or "".
func (r Record) MaskOf(num int16) string {
	if at := r.ColumnOf(num); at >= 0 {
		return r.Columns[at].Mask
	}
	if slices.Contains(r.Unread, num) {
		return Omitted
	}
	return ""
}

// Hides reports whether the values of some column are kept out of the lake.
func (r Record) Hides() bool {
	return len(r.Unread) > 0 || slices.ContainsFunc(r.Columns, func(c Column) bool { return c.Mask != "" })
}

// Hidden returns, by attnum, the mask of each column that the record hides, or Omitted.
func (r Record) Hidden() map[int16]string {
	hidden := map[int16]string{}
	maps.Copy(hidden, r.Unsent)
	for _, c := range r.Columns {
		if c.Mask != "" {
			hidden[c.Num] = c.Mask
		}
	}
	for _, num := range r.Unread {
		hidden[num] = Omitted
	}
	return hidden
}

// Stored returns the record as it goes into the state. A column's value in the rows that are older than the column
// serves only the run that finds it added, and may be one that the lake is not to hold. So may a constant in a formula
// that reads a hidden column, such as the salt of a hash.
func (r Record) Stored() Record {
	if !r.Hides() && len(r.Unsent) == 0 {
		return r
	}
	scrub := func(relation source.Relation) source.Relation {
		relation.Attributes = slices.Clone(relation.Attributes)
		for i := range relation.Attributes {
			relation.Attributes[i].Missing = nil
		}
		return relation
	}
	r.Source.Relation = scrub(r.Source.Relation)
	r.Source.Parts = slices.Clone(r.Source.Parts)
	for i, part := range r.Source.Parts {
		r.Source.Parts[i] = scrub(part)
	}
	hidden := func(num int16) bool { return r.MaskOf(num) != "" }
	r.Computed = slices.Clone(r.Computed)
	for i, c := range r.Computed {
		if hidden(c.Num) || slices.ContainsFunc(c.Inputs, hidden) {
			r.Computed[i].Formula = source.Formula{}
		}
	}
	return r
}

// Unlock gives the record the key of its HMAC masks, and reports whether it is the right one.
func (r *Record) Unlock(maskKey string) bool {
	r.maskKey = maskKey
	return r.KeyCheck == "" || r.KeyCheck == KeyCheck(maskKey)
}

// KeyCheck returns the Shape.KeyCheck for a key.
func KeyCheck(maskKey string) string { return arrowconv.HMAC(maskKey, "lakeferry key check")[:16] }

// Layout is how a table's rows lie in its files. A change of it calls for no copy.
type Layout struct {
	Partition   []Term `json:"partition,omitempty"`
	Sort        []Term `json:"sort,omitempty"`
	Compression string `json:"compression,omitempty"`
	FileBytes   int64  `json:"file_bytes,omitempty"`
	// Iceberg has the table and its history published over those files.
	Iceberg bool `json:"iceberg,omitempty"`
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
	return lake.Layout{Compression: r.Layout.Compression, FileBytes: r.Layout.FileBytes, Portable: r.Layout.Iceberg}
}

// AddLayouts notes those of the lake tables that the record claims.
func (r Record) AddLayouts(layouts map[lake.Name]lake.Layout) {
	layouts[r.Name()] = r.LakeLayout()
	if r.History != nil {
		layouts[r.History.Name()] = r.HistoryLayout()
	}
}
