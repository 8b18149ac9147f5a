// Package plan decides what a run does to each table, from the source's fingerprints and the pipeline's state.
// It does no I/O.
package plan

import (
	"cmp"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
)

// Head is a pipeline's state apart from its tables. Its JSON form, like Record's, is part of the state format.
type Head struct {
	// ID is random. The slot, the publications and the lock carry it, so that two lakes never share them.
	ID     string `json:"id"`
	Origin Origin `json:"origin"`
	// Position is where the lake's streamed tables are. It is 0 until the first table is committed.
	Position cdc.LSN `json:"position"`
	// Ahead is the position of the latest snapshot from which the lake has rows, while that is after Position.
	Ahead cdc.LSN `json:"ahead,omitempty"`
	// AsOf is the source's time at the last finish line that was reached.
	AsOf time.Time `json:"as_of,omitzero"`
	// Witness is the latest source transaction that the pipeline has read. It is zero if there has been none.
	Witness cdc.Commit `json:"witness,omitzero"`
	// Shift is added to a source position to give that of a history, so that those go on rising in another cluster.
	Shift uint64 `json:"shift,omitempty"`
	// Publication is set if the pipeline reads a publication that is not its own.
	Publication string `json:"publication,omitempty"`
	// Complete is set once a run has reached its finish line.
	Complete  bool      `json:"complete"`
	Selection Selection `json:"selection"`
	// Schemas holds the lake's name for each source schema.
	Schemas map[string]string `json:"schemas"`
}

// Origin identifies the source database and the history of its log.
type Origin struct {
	System      string `json:"system"`
	Timeline    int    `json:"timeline"`
	Database    string `json:"database"`
	DatabaseOID uint32 `json:"database_oid"`
}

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
	// Shelves holds the lake tables that have been the table's history, or have held its rows, and no longer follow it.
	Shelves []Shelf `json:"shelves,omitempty"`
	// Dropped holds the columns that the lake table has lost since its last copy, and that its files may still have.
	Dropped []KeptColumn `json:"dropped,omitempty"`
	// Departed holds the partitions that are gone, and whose rows the lake keeps in Append mode.
	Departed []Departed `json:"departed,omitempty"`
	// Comments holds the source's as they were last carried over: by attnum, and the table's own at 0.
	Comments map[int16]string `json:"comments,omitempty"`
	// Partial is set until a first copy that spans several snapshots is whole.
	Partial *Partial `json:"partial,omitempty"`
	// CopiedAt is the position of a streamed table's last full copy, or of a partial one's first snapshot.
	CopiedAt cdc.LSN `json:"copied_at,omitempty"`
	// Retired is set for a table that is no longer mirrored. The record keeps its claim to the lake table.
	Retired bool `json:"retired,omitempty"`
	// Foreign is set if Source is of another database than the present one, where its oids and attnums mean nothing.
	// Its own oid is then one that no table has.
	Foreign bool `json:"foreign,omitempty"`
	// Behind is the code of the error for which the table was set aside. Its changes have been skipped since, so it needs a copy.
	Behind string `json:"behind,omitempty"`
	// Vouched is what Written was before the record was stored again without a look at the lake table, or 0.
	Vouched int64 `json:"vouched,omitempty"`

	// Written is the lake snapshot that stored the record.
	Written int64 `json:"-"`
	maskKey string
}

// Settled is the lake snapshot as of which the lake table is known to be the pipeline's own and to match the record.
func (r Record) Settled() int64 { return cmp.Or(r.Vouched, r.Written) }

// Amended returns the record for storing it again, with a mark, while its lake table is left alone.
func (r Record) Amended() Record {
	r.Vouched = r.Settled()
	return r
}

// Name is the lake table's.
func (r Record) Name() lake.Name { return lake.Name{Schema: r.LakeSchema, Table: r.LakeTable} }

// Names returns those of the lake tables that the record claims: the mirror, its history and its shelves.
func (r Record) Names() []lake.Name {
	names := []lake.Name{r.Name()}
	for _, shelf := range r.shelves() {
		names = append(names, shelf.Name())
	}
	return names
}

// Streamed reports whether the table follows the slot.
func (r Record) Streamed() bool { return !r.Retired && (r.Mode == Stream || r.Mode == Append) }
