package source

import (
	"fmt"
	"slices"
)

// Sent reports whether the pgoutput of a major version sends a live column.
func (a Attribute) Sent(version int) bool {
	return a.Generated == "" || a.Generated == "s" && version >= 18
}

// Unpublishable says why no publication can hold the table's rows, or returns "".
func (t Table) Unpublishable() string {
	for _, leaf := range t.Leaves() {
		if leaf.Kind != Plain {
			return fmt.Sprintf("the rows of %s are not in the log", leaf)
		}
		if leaf.Unlogged {
			return fmt.Sprintf("%[1]s is unlogged; to stream it, run: ALTER TABLE %[1]s SET LOGGED", leaf)
		}
	}
	return ""
}

// StreamKey returns the attnums that identify a row in the table's changes, none for a multiset, or why it has neither.
func (t Table) StreamKey(version int) (key []int16, obstacle string) {
	leaves := t.Leaves()
	if len(leaves) == 0 {
		// The partitions to come will have the root's key, or else must be FULL.
		if slices.ContainsFunc(t.Key, func(num int16) bool { return !t.Attribute(num).Sent(version) }) {
			return nil, ""
		}
		return slices.Sorted(slices.Values(t.Key)), ""
	}
	unsent := func(a Attribute) bool { return !a.Dropped && !a.Sent(version) }
	var shared []string
	keyed := true
	full := true
	for i, leaf := range leaves {
		isFull := leaf.Identity == IdentityFull
		if isFull && version >= 18 && slices.ContainsFunc(leaf.Attributes, unsent) {
			return nil, fmt.Sprintf("%s has REPLICA IDENTITY FULL and a virtual generated column; "+
				"to stream it, make a primary key its identity", leaf)
		}
		hasKey := len(leaf.Key) > 0 && leaf.Identity != IdentityNothing &&
			!slices.ContainsFunc(leaf.Key, func(num int16) bool { return unsent(leaf.Attribute(num)) })
		if !hasKey && !isFull {
			return nil, fmt.Sprintf("%[1]s has no usable replica identity; "+
				"to stream it, add a primary key or run: ALTER TABLE %[1]s REPLICA IDENTITY FULL", leaf)
		}
		names := slices.Sorted(slices.Values(leaf.Names(leaf.Key)))
		if i == 0 {
			shared = names
		}
		keyed = keyed && hasKey && slices.Equal(names, shared)
		full = full && isFull
	}
	// Only a key that holds every partition key is unique across the partitions.
	keyed = keyed && !slices.ContainsFunc(t.PartitionKeys(), func(name string) bool { return !slices.Contains(shared, name) })
	if !keyed && !full {
		return nil, "its partitions share no key that holds the partition key; " +
			"to stream it, add such a primary key or run ALTER TABLE … REPLICA IDENTITY FULL on each partition"
	}
	for i, a := range t.Attributes {
		if keyed && !a.Dropped && slices.Contains(shared, a.Name) {
			key = append(key, int16(i+1))
		}
	}
	return key, ""
}

// PartitionKeys names the columns that the table is divided by at any level, with "" for an expression.
func (t Table) PartitionKeys() []string {
	names := t.Names(t.PartitionKey)
	for _, part := range t.Parts {
		names = append(names, part.Names(part.PartitionKey)...)
	}
	return names
}
