package source

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// Table is the fingerprint of a table: all that the catalog says about how its rows are stored, printed and published.
//
// Some DDL changes rows without sending an event, and DDL can be undone between two runs. So the fingerprint holds
// traces that do not come back: oids, file nodes, dropped columns and the xmin of catalog rows. It is stored in the
// lake as JSON, so its keys are part of the state format.
type Table struct {
	Relation
	// Parts holds the partitions at all levels, ordered by oid.
	Parts []Relation `json:"parts,omitempty"`
	// ObjectNames is zero unless a column holds names of catalog objects.
	ObjectNames Names `json:"object_names,omitzero"`
	// Hypertable is set if TimescaleDB keeps its rows elsewhere.
	Hypertable bool `json:"hypertable,omitempty"`
	// Comments holds them by attnum, and the table's own at 0, in the database's encoding. It is no part of the fingerprint.
	Comments map[int16]string `json:"-"`
	// Lineage is no part of the fingerprint either.
	Lineage Lineage `json:"-"`
}

// Kind is pg_class.relkind.
type Kind string

// The kinds of relation that hold or yield rows.
const (
	Plain        Kind = "r"
	Partitioned  Kind = "p"
	View         Kind = "v"
	Materialized Kind = "m"
	Foreign      Kind = "f"
)

// The values of pg_class.relreplident other than the default, which is the primary key.
const (
	IdentityIndex   = "i"
	IdentityFull    = "f"
	IdentityNothing = "n"
)

// Relation is one row of pg_class.
type Relation struct {
	OID      uint32 `json:"oid"`
	Schema   string `json:"schema"`
	Name     string `json:"name"`
	Kind     Kind   `json:"kind"`
	Unlogged bool   `json:"unlogged,omitempty"`
	Identity string `json:"identity"`
	// FileNode changes when the table is rewritten or truncated.
	FileNode uint32 `json:"file_node,omitempty"`
	// Method names the access method that stores the rows, unless that is the heap.
	Method string `json:"method,omitempty"`
	// Attributes is indexed by attnum-1, and so includes dropped columns.
	Attributes []Attribute `json:"attributes"`
	// Key holds the attnums of the replica identity's index, or else of a primary key that is not deferrable.
	Key []int16 `json:"key,omitempty"`
	// KeyOID is that of the key's constraint, which outlives REINDEX CONCURRENTLY, or else that of its index.
	KeyOID uint32 `json:"key_oid,omitempty"`
	// KeyFile is the file node of the key's index, which outlives the constraint when a key column is only widened.
	KeyFile uint32 `json:"key_file,omitempty"`
	// Published identifies the relation's membership in the pipeline's publications, and their versions.
	Published string `json:"published,omitempty"`
	// PublishedWith holds the options of those publications. Older states lack it.
	PublishedWith string `json:"published_with,omitempty"`
	// Unnamed is set if it is published without being named. Postgres then lets it become unlogged and logged again,
	// which shows only as a rewrite.
	Unnamed bool `json:"unnamed,omitempty"`

	// Parent, Attached (the xmin of the pg_inherits row) and Bound are set for a partition.
	Parent   uint32 `json:"parent,omitempty"`
	Attached uint32 `json:"attached,omitempty"`
	Bound    string `json:"bound,omitempty"`
	// PartitionKey holds the attnums that a partitioned relation is divided by, with 0 for an expression.
	PartitionKey []int16 `json:"partition_key,omitempty"`
	// CustomOrder is set if the partition key has an operator class or collation other than its columns' defaults.
	CustomOrder bool `json:"custom_order,omitempty"`

	Rights Rights `json:"-"`
}

// Rights says what the role may do with a relation. It is no part of the fingerprint.
type Rights struct {
	// Read is set if the role may read all columns. Otherwise Columns names those that it may, among which may be ctid.
	Read             bool
	Columns          []string
	Own              bool
	Owner            string
	OwnerIsSuperuser bool
	// Filtered is set if row-level security would hide rows from the role.
	Filtered bool
	// Narrowed names what makes somebody else's publication send only a part of the relation.
	Narrowed string
}

// Attribute is one column.
type Attribute struct {
	Name      string `json:"name"`
	Dropped   bool   `json:"dropped,omitempty"`
	TypeOID   uint32 `json:"type_oid,omitempty"`
	Modifier  int32  `json:"modifier"`
	Generated string `json:"generated,omitempty"` // pg_attribute.attgenerated
	Xmin      uint32 `json:"xmin"`
	// Default is the oid of the column's default, which every ALTER TYPE makes anew.
	Default uint32 `json:"default,omitempty"`
	// Missing is the value of the rows that are older than the column: its text, in the database's encoding.
	Missing *[]byte `json:"missing,omitempty"`
	// Loose is set if the column's collation takes different bytes for equal.
	Loose bool           `json:"loose,omitempty"`
	Type  arrowconv.Type `json:"type"`
	// JSONDomain is set for a domain over json, which neither Type nor TypeOID tells from text.
	JSONDomain bool `json:"json_domain,omitempty"`
	// TypeFacts lists the enum labels and composite types that the column's values are printed with, sorted.
	TypeFacts []string `json:"type_facts,omitempty"`
}

// String names the relation for a message.
func (r Relation) String() string { return pg.Show(r.Schema, r.Name) }

// Named returns no more of the relation than a query needs.
func (r Relation) Named() Relation {
	return Relation{OID: r.OID, Schema: r.Schema, Name: r.Name, Kind: r.Kind}
}

// Attribute returns the column with this attnum.
func (r Relation) Attribute(num int16) Attribute { return r.Attributes[num-1] }

// Names returns the names of the columns with these attnums, and "" for attnum 0.
func (r Relation) Names(nums []int16) []string {
	names := make([]string, len(nums))
	for i, num := range nums {
		if num > 0 {
			names[i] = r.Attribute(num).Name
		}
	}
	return names
}

// Equal reports whether two fingerprints are the same.
func (r Relation) Equal(other Relation) bool {
	r.Rights = Rights{}
	other.Rights = Rights{}
	return reflect.DeepEqual(r, other)
}

// Equal reports whether two fingerprints are the same.
func (t Table) Equal(other Table) bool {
	return t.Relation.Equal(other.Relation) && slices.EqualFunc(t.Parts, other.Parts, Relation.Equal) &&
		t.ObjectNames.Equal(other.ObjectNames) && t.Hypertable == other.Hypertable
}

// Leaves returns the relations that hold the table's rows: its leaf partitions, or else itself.
func (t Table) Leaves() []Relation {
	if t.Kind != Partitioned {
		return []Relation{t.Relation}
	}
	return slices.DeleteFunc(slices.Clone(t.Parts), func(r Relation) bool { return r.Kind == Partitioned })
}

// Relations returns the table's own relation, and then its partitions.
func (t Table) Relations() []Relation { return append([]Relation{t.Relation}, t.Parts...) }

// Find returns the table's own relation or one of its partitions.
func (t Table) Find(oid uint32) (Relation, bool) {
	if oid == t.OID {
		return t.Relation, true
	}
	i, ok := slices.BinarySearchFunc(t.Parts, oid, func(r Relation, oid uint32) int { return cmp.Compare(r.OID, oid) })
	if !ok {
		return Relation{}, false
	}
	return t.Parts[i], true
}

// Sent reports whether the pgoutput of a major version sends a live column.
func (a Attribute) Sent(version int) bool {
	return a.Generated == "" || a.Generated == "s" && version >= 18
}

// IsJSON reports whether the column is of type json, or of a domain over it.
func (a Attribute) IsJSON() bool { return a.TypeOID == pgtype.JSONOID || a.JSONDomain }

// Unpublishable says why no publication can hold the table's rows, or returns "".
func (t Table) Unpublishable() string {
	if t.Hypertable {
		return "it is a hypertable"
	}
	for _, leaf := range t.Leaves() {
		if leaf.Kind != Plain {
			return fmt.Sprintf("the rows of %s are not in the log", leaf)
		}
		// Nothing says that another method logs its rows, and Citus's columnar one refuses inserts while it is published.
		if leaf.Method != "" {
			return fmt.Sprintf("%s is stored by access method %s, and only a heap can be streamed", leaf, pg.Show(leaf.Method))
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
	keyed := true
	full := true
	for _, leaf := range leaves {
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
		keyed = keyed && hasKey
		full = full && isFull
	}
	if keyed {
		key = t.SharedKey()
	}
	if len(key) == 0 && !full {
		return nil, "its partitions share no key that holds the partition key; " +
			"to stream it, add such a primary key or run ALTER TABLE … REPLICA IDENTITY FULL on each partition"
	}
	return key, ""
}

// SharedKey returns, in order, the attnums of a key that all leaves have and that is unique across them, or none.
func (t Table) SharedKey() (key []int16) {
	var shared []string
	for i, leaf := range t.Leaves() {
		names := slices.Sorted(slices.Values(leaf.Names(leaf.Key)))
		if i > 0 && !slices.Equal(names, shared) {
			return nil
		}
		shared = names
	}
	if slices.ContainsFunc(t.PartitionKeys(), func(name string) bool { return !slices.Contains(shared, name) }) {
		return nil
	}
	for i, a := range t.Attributes {
		if !a.Dropped && slices.Contains(shared, a.Name) {
			key = append(key, int16(i+1))
		}
	}
	return key
}

// PartitionKeys names the columns that the table is divided by at any level, with "" for an expression.
func (t Table) PartitionKeys() []string {
	names := t.Names(t.PartitionKey)
	for _, part := range t.Parts {
		names = append(names, part.Names(part.PartitionKey)...)
	}
	return names
}
