package plan

import "github.com/lakeferry/lakeferry/arrowconv"

// KeptColumn is a column of a lake table that holds rows which the source no longer has. Its Num is 0 unless it
// follows a column of the source. It is part of the state format.
type KeptColumn struct {
	Column
	// Of is the attnum of the column whose earlier values it holds, or 0 if that column is gone.
	Of int16 `json:"of,omitempty"`
	// Was is the name that its column had at the source.
	Was string `json:"was,omitempty"`
}

// heldType is the type of the values as the lake holds them.
func (c Column) heldType() arrowconv.Type {
	if c.Mask == MaskHMAC {
		return arrowconv.Type{Kind: arrowconv.Text}
	}
	return c.Type
}
