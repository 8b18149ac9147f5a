package plan

import (
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/internal/source"
)

// Mode is how a table is kept up to date.
type Mode string

// The modes. Their texts are part of the state format.
const (
	Stream  Mode = "stream"  // copied once, then merged
	Refresh Mode = "refresh" // copied on every run
	Append  Mode = "append"  // copied once, then given inserts and truncates only
	// None is for a table without a column to mirror, which DuckDB cannot hold.
	None Mode = ""
)

// Treatment is a table's mode, with what follows from it.
type Treatment struct {
	Mode Mode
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
	switch obstacle := unpublishable(t); {
	case tr.Mode == Refresh:
	case onRequest(t.Kind) && tr.Mode == "":
		tr.Mode = Refresh
	case obstacle != "":
		tr.Mode, tr.Warning = Refresh, obstacle
	case tr.Mode == "":
		tr.Mode = Stream
		if tr.Key, tr.Warning = identity(t, version); tr.Warning != "" {
			tr.Mode = Refresh
		}
	}
	for i, a := range t.Attributes {
		switch {
		case a.Dropped:
		case tr.Mode == Refresh || sent(a, version):
			tr.Mirrored = append(tr.Mirrored, int16(i+1))
		default:
			tr.Omitted = append(tr.Omitted, a.Name)
		}
	}
	if len(tr.Mirrored) == 0 {
		return Treatment{Mode: None}
	}
	if tr.Warning != "" {
		tr.Warning = fmt.Sprintf("%s is copied in full on every run, because %s", t, tr.Warning)
	}
	return tr
}

// Streamable reports whether a table could be streamed, whichever mode the user has asked for.
func Streamable(t source.Table, version int) bool {
	_, obstacle := identity(t, version)
	return !onRequest(t.Kind) && unpublishable(t) == "" && obstacle == ""
}

// sent reports whether pgoutput sends a live column.
func sent(a source.Attribute, version int) bool {
	return a.Generated == "" || a.Generated == "s" && version >= 18
}

func unpublishable(t source.Table) string {
	for _, leaf := range t.Leaves() {
		if leaf.Kind != source.Plain {
			return fmt.Sprintf("the rows of %s are not in the log", leaf)
		}
		if leaf.Unlogged {
			return fmt.Sprintf("%[1]s is unlogged; to stream it, run: ALTER TABLE %[1]s SET LOGGED", leaf)
		}
	}
	return ""
}

// identity returns the table's key, no key for a multiset, or why it has neither.
func identity(t source.Table, version int) (key []int16, obstacle string) {
	leaves := t.Leaves()
	if len(leaves) == 0 {
		// The partitions to come will have the root's key, or else must be FULL.
		if slices.ContainsFunc(t.Key, func(num int16) bool { return !sent(t.Attribute(num), version) }) {
			return nil, ""
		}
		return slices.Sorted(slices.Values(t.Key)), ""
	}
	unsent := func(a source.Attribute) bool { return !a.Dropped && !sent(a, version) }
	var shared []string
	keyed, full := true, true
	for i, leaf := range leaves {
		isFull := leaf.Identity == source.IdentityFull
		if isFull && version >= 18 && slices.ContainsFunc(leaf.Attributes, unsent) {
			return nil, fmt.Sprintf("%s has REPLICA IDENTITY FULL and a virtual generated column; to stream it, make a primary key its identity", leaf)
		}
		hasKey := len(leaf.Key) > 0 && leaf.Identity != source.IdentityNothing &&
			!slices.ContainsFunc(leaf.Key, func(num int16) bool { return unsent(leaf.Attribute(num)) })
		if !hasKey && !isFull {
			return nil, fmt.Sprintf("%[1]s has no usable replica identity; to stream it, add a primary key or run: ALTER TABLE %[1]s REPLICA IDENTITY FULL", leaf)
		}
		names := slices.Sorted(slices.Values(leaf.Names(leaf.Key)))
		if i == 0 {
			shared = names
		}
		keyed, full = keyed && hasKey && slices.Equal(names, shared), full && isFull
	}
	// Only a key that holds every partition key is unique across the partitions.
	keyed = keyed && !slices.ContainsFunc(partitionKeys(t), func(name string) bool { return !slices.Contains(shared, name) })
	if !keyed && !full {
		return nil, "its partitions share no key that holds the partition key; to stream it, add such a primary key or run ALTER TABLE … REPLICA IDENTITY FULL on each partition"
	}
	for i, a := range t.Attributes {
		if keyed && !a.Dropped && slices.Contains(shared, a.Name) {
			key = append(key, int16(i+1))
		}
	}
	return key, ""
}

// partitionKeys names the columns that the table is divided by at any level, with "" for an expression.
func partitionKeys(t source.Table) []string {
	names := t.Names(t.PartitionKey)
	for _, part := range t.Parts {
		names = append(names, part.Names(part.PartitionKey)...)
	}
	return names
}

// Identifies reports whether rows are found by a column: it is part of the key or of a partition key.
func (r Record) Identifies(column int) bool {
	return slices.Contains(r.Key, r.Columns[column].Num) || r.Streamed() && slices.Contains(partitionKeys(r.Source), r.SourceName(column))
}

// NamingColumns returns the columns that name a row for a person: the key, or in any mode the table's primary key.
func (r Record) NamingColumns() []int {
	r.Key = r.rowKey()
	return slices.DeleteFunc(r.KeyColumns(), func(column int) bool { return column < 0 })
}
