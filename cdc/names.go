package cdc

import "github.com/lakeferry/lakeferry/internal/pgoutput"

// NameCheck reports whether the text that a transaction has logged still names the objects that it named then. The
// stream spells a regclass and its kin as they were at the time, and a rename sends no event.
type NameCheck func(text []byte, xid uint32) bool

func (d *decoder) namesHold(tuple pgoutput.Tuple, r *route) bool {
	checks := d.Tables[r.table].Names
	for _, column := range r.columns {
		var cell pgoutput.Cell
		cell, tuple = tuple.Next()
		if check := checks[column]; check != nil && cell.Tag() == pgoutput.TagText && !check(cell.Value(), d.xid) {
			return false
		}
	}
	return true
}
