package plan

import (
	"slices"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// leafPair is a relation that has held rows of the table all the time since the last run, as it was then and is now.
type leafPair struct{ before, now source.Relation }

// compareLeaves sorts the table's present leaves into those that it had before and those that are new.
func compareLeaves(before, now source.Table) (kept []leafPair, added []source.Relation) {
	for _, leaf := range now.Leaves() {
		if old, _ := before.Find(leaf.OID); stayed(before, now, leaf.OID) {
			kept = append(kept, leafPair{old, leaf})
		} else {
			added = append(added, leaf)
		}
	}
	return kept, added
}

// stayed reports whether a relation is in both trees, and neither it nor any above it has been detached in between.
func stayed(before, now source.Table, oid uint32) bool {
	for oid != now.OID {
		old, wasThere := before.Find(oid)
		part, isThere := now.Find(oid)
		if !wasThere || !isThere || old.Parent != part.Parent || old.Attached != part.Attached {
			return false
		}
		oid = part.Parent
	}
	return true
}

// rowsChanged says how DDL may have changed the leaf's rows, or what identifies them, without an event; or returns "".
func (l leafPair) rowsChanged(table state.Record) string {
	// Either of the two shows that the key has held all the time.
	if len(table.Key) > 0 && l.before.KeyOID != l.now.KeyOID && l.before.KeyFile != l.now.KeyFile {
		return "its key was made anew"
	}
	mirrored := table.Positions()
	rewritten := l.before.FileNode != l.now.FileNode
	for i, a := range l.now.Attributes {
		if _, ok := mirrored[a.Name]; !ok || a.Dropped {
			continue
		}
		name := pg.Show(a.Name)
		if i >= len(l.before.Attributes) {
			if rewritten {
				return "column " + name + " was added and the table rewritten"
			}
			continue
		}
		old := l.before.Attributes[i]
		switch {
		// ALTER TYPE … USING can change every value and leave the type as it was. It cannot leave the column's catalog
		// row or its default as they were.
		case rewritten && old.Xmin != a.Xmin && (a.Default == 0 || a.Default != old.Default):
			return "column " + name + " was altered and the table rewritten"
		case old.TypeOID != a.TypeOID && !a.Type.Native():
			return "the type of column " + name + " changed"
		}
	}
	return ""
}

// matcher returns the function that explains the leaf's Relation messages, which give names and types but no attnums.
//
// Between the two fingerprints the leaf has either gained columns or lost some, and any may have been renamed. So the
// number of columns, or else names that are known not to have changed, must say which is which.
func (l leafPair) matcher(before, now state.Record) cdc.Matcher {
	var was, is []int // the attributes that are sent, as indexes
	_, oldColumns := streamed(before)
	_, columns := streamed(now)
	// lost says that columns were dropped, and lostUnsent that one of those was not among the earlier ones that are sent.
	lost := false
	lostUnsent := false
	namesConstant := true
	for i, a := range l.now.Attributes {
		existed := i < len(l.before.Attributes)
		wasSent := false
		if existed && !l.before.Attributes[i].Dropped {
			_, wasSent = oldColumns[l.before.Attributes[i].Name]
		}
		_, isSent := columns[a.Name]
		switch {
		case a.Dropped && existed && l.before.Attributes[i].Dropped:
		case a.Dropped:
			lost = true
			lostUnsent = lostUnsent || !wasSent
		case isSent:
			is = append(is, i)
			namesConstant = namesConstant && existed && l.before.Attributes[i].Xmin == a.Xmin
		}
		if wasSent {
			was = append(was, i)
		}
	}
	gained := len(is) > 0 && is[len(is)-1] >= len(l.before.Attributes)

	return func(announced []cdc.Field) ([]int, bool) {
		var attributes []int
		switch n := len(announced); {
		case !lost && n >= len(was) && n <= len(is):
			attributes = is[:n]
		case !lost:
			return nil, false
		case gained:
			return nil, false
		case n == len(is):
			attributes = is
		case n == len(was) && !lostUnsent:
			attributes = was
		case namesConstant:
			for _, field := range announced {
				attributes = append(attributes, slices.IndexFunc(l.now.Attributes, func(a source.Attribute) bool { return a.Name == field.Name }))
			}
		default:
			return nil, false
		}
		return l.columnsOf(attributes, announced, columns)
	}
}

// columnsOf turns attribute indexes into the table's columns, if the announced types are ones that they had.
func (l leafPair) columnsOf(attributes []int, announced []cdc.Field, columns map[string]int) ([]int, bool) {
	result := make([]int, len(attributes))
	for i, at := range attributes {
		result[i] = -1
		if at < 0 || l.now.Attributes[at].Dropped {
			continue
		}
		a := l.now.Attributes[at]
		oid := announced[i].TypeOID
		column, mirrored := columns[a.Name]
		if !mirrored || column >= 0 && oid != a.TypeOID && (at >= len(l.before.Attributes) || oid != l.before.Attributes[at].TypeOID) {
			return nil, false
		}
		result[i] = column
	}
	return result, true
}
