package state

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
)

// Record is the state of one table.
type Record struct {
	// Source is the fingerprint that the lake table was last matched with. No change after the pipeline's position,
	// or after CopiedAt if that is later, has an older shape.
	Source     source.Table `json:"source"`
	LakeSchema string       `json:"lake_schema"`
	LakeTable  string       `json:"lake_table"`
	Columns    []Column     `json:"columns"`
	Mode       Mode         `json:"mode"`
	// Former holds the columns of earlier types, for the values in kept rows that the present types cannot hold.
	Former []KeptColumn `json:"former,omitempty"`
	// Key holds the attnums that identify a row. A streamed table without any is a multiset.
	Key []int16 `json:"key,omitempty"`
	Shape
	History *History `json:"history,omitempty"`
	Vortex  *Vortex  `json:"vortex,omitempty"`
	// KeptTables holds the lake tables that have been the table's history, or have held its rows, and no longer follow it.
	KeptTables []KeptTable `json:"shelves,omitempty"`
	// Dropped holds the columns that the lake table has lost since its last copy, and that its files may still have.
	Dropped []KeptColumn `json:"dropped,omitempty"`
	// Departed holds the partitions that are gone, and whose rows the lake keeps in Append mode.
	Departed []Departed `json:"departed,omitempty"`
	// Detached holds its former partitions that the source still has, and that are not mirrored.
	Detached []Detached `json:"detached,omitempty"`
	// Comments holds the source's as they were last carried over: by attnum, and the table's own at 0.
	Comments map[int16]string `json:"comments,omitempty"`
	// Partial is set until a first copy that spans several snapshots is whole.
	Partial *Partial `json:"partial,omitempty"`
	// CopiedAt is the position of a streamed table's last full copy, or of a partial one's first snapshot.
	CopiedAt cdc.LSN `json:"copied_at,omitempty"`
	// Seen is set for a table in Refresh mode whose next copy can leave out the rows that have not been written since.
	Seen *Seen `json:"seen,omitempty"`
	// Retired is set for a table that is no longer mirrored. The record keeps its claim to the lake table.
	Retired bool `json:"retired,omitempty"`
	// Removed is set for a retired table whose lake tables were dropped. The record only remembers what was hidden.
	Removed bool `json:"removed,omitempty"`
	// AsOf is a time of the source up to which the table is complete. While the table keeps up, the head may have a
	// later one, and the record is not written again for this alone.
	AsOf time.Time `json:"as_of,omitzero"`
	// Foreign is set if Source is of another database than the present one, where its oids and attnums mean nothing.
	// Its own oid is then one that no table has.
	Foreign bool `json:"foreign,omitempty"`
	// AsideFor is the code of the error for which the table was set aside. Its changes have been skipped since, so it needs a copy.
	AsideFor fault.Code `json:"behind,omitempty"`
	// WaitsFor is the code of the error for which the table lacks its new partitions, or its partial copy has paused. It
	// has missed no other change.
	WaitsFor fault.Code `json:"waits,omitempty"`
	// CheckedAt is what Written was before the record was stored again without a look at the lake table, or 0.
	CheckedAt int64 `json:"vouched,omitempty"`

	// Written is the lake snapshot that stored the record.
	Written int64 `json:"-"`
	maskKey string
}

// Mode is how a table is kept up to date.
type Mode string

// The modes.
const (
	Stream  Mode = "stream"  // copied once, then merged
	Refresh Mode = "refresh" // compared with the source on every run
	Append  Mode = "append"  // copied once, then given inserts and truncates only
	// None is for a table without a column to mirror, which DuckDB cannot hold.
	None Mode = ""
)

// Seen describes the snapshot that a table was last read under. For a partial copy it is the first, and has no counts.
type Seen struct {
	source.Horizon
	// Rows counts the table's rows in it.
	Rows int64 `json:"rows"`
	// Overtakers, for a table without a key, is a checksum of the rows whose transactions have overtaken an open one.
	Overtakers uint64 `json:"overtakers,omitempty"`
}

// Partial says how far a first copy has come.
//
// The record's lake table is then a scratch one. Take any key that no change after the pipeline's position touches:
// the table has that key's row once if the source stores it in these blocks, and otherwise not at all. In Refresh mode
// that holds for the keys that no change after Record.Seen touches.
type Partial struct {
	// Blocks holds, by oid, the number of a leaf's leading heap blocks that are copied, or AllBlocks.
	Blocks map[uint32]int64 `json:"blocks"`
}

// AllBlocks stands for a whole leaf, however it grows.
const AllBlocks = -1

// Vortex describes a table that is a view over Vortex files.
type Vortex struct {
	Folder string       `json:"folder"`
	Files  vortex.Files `json:"files"`
}

// Departed is a partition that has left a table in Append mode, whose lake table keeps its rows. No TRUNCATE of another
// partition may remove them.
type Departed struct {
	OID uint32 `json:"oid,omitempty"`
	// Bounds is empty if the lake cannot tell the rows by them.
	Bounds []Bound `json:"bounds,omitempty"`
}

// Detached is a table that has been a partition.
type Detached struct {
	OID uint32 `json:"oid"`
	SourceName
	// Nums holds its own attnum for each column that the partitioned table had then, or 0. Other columns go by their names.
	Nums []int16 `json:"nums,omitempty"`
}

// Bound is a lake.Limit on columns of the partition key, which are named as at the source.
type Bound struct {
	Nums     []int16  `json:"nums"`
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitempty"`
	Null     bool     `json:"null,omitempty"`
}

// Settled is the lake snapshot as of which the lake table is known to be the pipeline's own and to match the record.
func (r Record) Settled() int64 { return cmp.Or(r.CheckedAt, r.Written) }

// Amended returns the record for storing it again, with a mark, while its lake table is left alone.
func (r Record) Amended() Record {
	r.CheckedAt = r.Settled()
	return r
}

// Disowned names the lake tables that have one of the record's names, and are not its own.
func (r Record) Disowned(catalog lake.Catalog) []lake.Name {
	owned := r.Reclaimed(catalog).Names()
	return slices.DeleteFunc(r.Names(), func(name lake.Name) bool {
		_, exists := catalog.Lookup(name)
		return !exists || slices.Contains(owned, name)
	})
}

// Reclaimed returns a record that claims only the lake tables which are still its own, so that it can be stored as of a
// commit that alters them.
func (r Record) Reclaimed(catalog lake.Catalog) Record {
	lost := func(side SideTable) bool {
		_, claimed := catalog.Claimed(side.Name(), r.Settled())
		return !claimed
	}
	r.KeptTables = slices.DeleteFunc(slices.Clone(r.KeptTables), func(t KeptTable) bool { return lost(t.SideTable) })
	if r.History != nil && lost(r.History.SideTable) {
		r.History = nil
	}
	if !r.Owns(catalog) {
		r.LakeTable = ""
	}
	r.CheckedAt = 0
	return r
}

// Name is the lake table's.
func (r Record) Name() lake.Name { return lake.Name{Schema: r.LakeSchema, Table: r.LakeTable} }

// Names returns those of the lake tables that the record claims: the mirror, its history and its kept tables.
func (r Record) Names() []lake.Name {
	names := []lake.Name{r.Name()}
	for _, side := range r.SideTables() {
		names = append(names, side.Name())
	}
	return names
}

// Streamed reports whether the table follows the slot.
func (r Record) Streamed() bool { return !r.Retired && (r.Mode == Stream || r.Mode == Append) }

// Owns reports whether the lake table under a record's name is the one that the record was written for. Every commit
// that makes or renames a table writes its record, so a table that got the name later is somebody else's.
func (r Record) Owns(catalog lake.Catalog) bool {
	entry, exists := catalog.Lookup(r.Name())
	return exists && (entry.Folder == "") == (r.Vortex != nil) && entry.Named <= r.Settled()
}

// Portable returns as much of a record as a worker needs to write the table's files. It holds names and settings, but no
// default, bound, label or comment, and does not grow with the number of partitions or files.
func (r Record) Portable() Record {
	portable := Record{
		Source:     source.Table{Relation: r.Source.Named()},
		LakeSchema: r.LakeSchema, LakeTable: r.LakeTable, Columns: r.Columns, Former: r.Former,
		Shape: Shape{Filter: r.Filter, SoftDelete: r.SoftDelete, SyncedAt: r.SyncedAt, KeyCheck: r.KeyCheck, Layout: r.Layout},
	}
	for _, a := range r.Source.Attributes {
		portable.Source.Attributes = append(portable.Source.Attributes, source.Attribute{Name: a.Name})
	}
	if r.Vortex != nil {
		portable.Vortex = &Vortex{}
	}
	return portable
}

// Drop removes one of the lake tables that the record claims. That of a Vortex table is a view.
func (r Record) Drop(ctx context.Context, tx *lake.Tx, name lake.Name) error {
	if r.Vortex != nil && name == r.Name() {
		return tx.DropView(ctx, name)
	}
	return tx.Drop(ctx, name)
}

// SideTable is a lake table that a record claims beside its mirror.
type SideTable struct {
	LakeSchema string `json:"lake_schema"`
	LakeTable  string `json:"lake_table"`
	// Columns leaves out the version columns with which a history starts.
	Columns []KeptColumn `json:"columns"`
}

// Name is the lake table's.
func (t SideTable) Name() lake.Name { return lake.Name{Schema: t.LakeSchema, Table: t.LakeTable} }

// History is the lake table that keeps a table's versions. A column that the mirror no longer has stays, with attnum 0.
type History struct {
	SideTable
	// Paused is set once the setting is off. The record keeps its claim to the table.
	Paused bool `json:"paused,omitempty"`
}

// KeptTable is a lake table that no longer follows the source, and that holds rows which exist nowhere else.
type KeptTable struct {
	SideTable
	// Versions is set if it is a history.
	Versions bool `json:"versions,omitempty"`
}

// SideTables returns the record's kept tables, and its history as one more.
func (r Record) SideTables() []KeptTable {
	if r.History == nil {
		return r.KeptTables
	}
	return append(slices.Clone(r.KeptTables), KeptTable{SideTable: r.History.SideTable, Versions: true})
}

// KeepsHistory reports whether the table's history follows it.
func (r Record) KeepsHistory() bool { return r.History != nil && !r.History.Paused }

// Histories names those of the record's lake tables that are histories.
func (r Record) Histories() (names []lake.Name) {
	for _, side := range r.SideTables() {
		if side.Versions {
			names = append(names, side.Name())
		}
	}
	return names
}
