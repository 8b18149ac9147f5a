package state

import (
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
)

// Head is a pipeline's state apart from its tables.
type Head struct {
	// ID is random. The slot, the publications and the lock carry it, so that two lakes never share them.
	ID     string `json:"id"`
	Origin Origin `json:"origin"`
	// Position is where the lake's streamed tables are. It is 0 until the first table is committed.
	Position cdc.LSN `json:"position"`
	// Ahead is the position of the latest snapshot from which the lake has rows, while that is after Position.
	Ahead cdc.LSN `json:"ahead,omitempty"`
	// AsOf is the source's time at the last target LSN that was reached.
	AsOf time.Time `json:"as_of,omitzero"`
	// Reached is the time of a later target LSN than that, which the streamed tables have reached while a copy was unfinished.
	Reached time.Time `json:"reached,omitzero"`
	// Refreshed is the source's time before the last round that has copied every table in Refresh mode.
	Refreshed time.Time `json:"refreshed,omitzero"`
	// LastCommit is the latest source transaction that the pipeline has read. It is zero if there has been none.
	LastCommit cdc.Commit `json:"witness,omitzero"`
	// Shift is added to a source position to give that of a history, so that those go on rising in another cluster.
	Shift uint64 `json:"shift,omitempty"`
	// Publication is set if the pipeline reads a publication that is not its own.
	Publication string `json:"publication,omitempty"`
	// NoSlot is set if the pipeline has no slot, and refreshes every table. Position is then that of the last refresh.
	NoSlot bool `json:"no_slot,omitempty"`
	// SyncedAt is a time that no row's is after, in the tables that have Shape.SyncedAt.
	SyncedAt time.Time `json:"synced_at,omitzero"`
	// Published is set once a table has had Layout.Iceberg. Runs then look after the pipeline's Iceberg tables.
	Published bool `json:"published,omitempty"`
	// Complete is set once a run has reached its target LSN.
	Complete  bool      `json:"complete"`
	Selection Selection `json:"selection"`
	// Schemas holds the lake's name for each source schema.
	Schemas map[string]string `json:"schemas"`
	// Absent holds the tables that the last commit has set aside, and that have no record to say so.
	Absent []Absent `json:"absent,omitempty"`
	// Removals counts the retired tables that have been removed. It tells a run that was fenced off by whom.
	Removals int64 `json:"removals,omitempty"`
}

// Absent is a selected table that has been set aside before it has ever been in the lake.
type Absent struct {
	OID uint32 `json:"oid"`
	SourceName
	Mode     Mode       `json:"mode"`
	AsideFor fault.Code `json:"behind"`
}

// Origin identifies the source database and the history of its log.
type Origin struct {
	System      string `json:"system"`
	Timeline    int    `json:"timeline"`
	Database    string `json:"database"`
	DatabaseOID uint32 `json:"database_oid"`
}

// Selection holds the patterns that say which tables are mirrored, and which in a mode of the user's choice.
type Selection struct {
	Tables  []string `json:"tables,omitempty"`
	Refresh []string `json:"refresh,omitempty"`
	Append  []string `json:"append,omitempty"`
	// TargetSchemas maps source schemas to lake schemas.
	TargetSchemas []string `json:"targets,omitempty"`
	// NewTables is "" until a run has given it, which counts as IncludeNewTables.
	NewTables NewTablePolicy `json:"new_tables,omitempty"`
	// History, SyncedAt and Iceberg are the settings of the tables for which Rules has none.
	History  *bool  `json:"history,omitempty"`
	SyncedAt *bool  `json:"synced_at,omitempty"`
	Iceberg  *bool  `json:"iceberg,omitempty"`
	Rules    []Rule `json:"rules,omitempty"`
	// HeldRules and HeldExcludes hold what earlier runs have hidden or excluded, and later ones have not taken back but
	// only left unsaid.
	HeldRules    []Rule   `json:"held_rules,omitempty"`
	HeldExcludes []string `json:"held_excludes,omitempty"`
}

// NewTablePolicy says whether a wildcard takes in a table that appears after the first run.
type NewTablePolicy string

// The policies.
const (
	IncludeNewTables NewTablePolicy = "include"
	SkipNewTables    NewTablePolicy = "skip"
)

// Rule gives settings to the tables that it matches. A field that is nil or empty has no say.
// It is the stored form of loader.TableSettings, and must have the same fields in the same order.
type Rule struct {
	Match       []string          `json:"match"`
	History     *bool             `json:"history,omitempty"`
	SoftDelete  *bool             `json:"soft_delete,omitempty"`
	Omit        []string          `json:"omit,omitempty"`
	Masks       map[string]string `json:"masks,omitempty"`
	Filter      *string           `json:"filter,omitempty"`
	PartitionBy []string          `json:"partition_by,omitzero"`
	SortBy      []string          `json:"sort_by,omitzero"`
	Compression string            `json:"compression,omitempty"`
	FileBytes   int64             `json:"file_bytes,omitempty"`
	Format      string            `json:"format,omitempty"`
	SyncedAt    *bool             `json:"synced_at,omitempty"`
	Iceberg     *bool             `json:"iceberg,omitempty"`
	Types       map[string]string `json:"types,omitempty"`
	Columns     []string          `json:"columns,omitempty"`
}

// Hides reports whether the rule has a say in what is hidden.
func (r Rule) Hides() bool { return len(r.Omit)+len(r.Masks)+len(r.Columns) > 0 || r.Filter != nil }

// SourceName names a table at the source.
type SourceName struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

func (n SourceName) String() string { return pg.Show(n.Schema, n.Table) }

// Withheld is a table whose rows are kept out of the lake.
type Withheld struct {
	// OID is 0, and Parts empty, once the source is another database.
	OID uint32 `json:"oid,omitempty"`
	SourceName
	Parts     []uint32      `json:"parts,omitempty"`
	Signature string        `json:"signature"`
	Cause     WithheldCause `json:"cause"`
	// Origin is the table from which it has its cause.
	Origin SourceName `json:"origin,omitzero"`
}

// WithheldCause says why a table is withheld.
type WithheldCause string

// The causes.
const (
	ExcludedByName     WithheldCause = "name"     // a pattern leaves it out by its name, or with its whole schema
	ExcludedByWildcard WithheldCause = "wildcard" // any other pattern does
	ExcludedEarlier    WithheldCause = "earlier"  // a pattern of an earlier run does
	ExcludedKin        WithheldCause = "kin"      // it has rows of an excluded table
	Attached           WithheldCause = "attached" // it was withheld, and is now a partition
	Stricter           WithheldCause = "stricter" // it hides more than the table that it is now a partition of
	LookAlike          WithheldCause = "alike"    // it may be a copy of a table that is not mirrored in full
	NewTable           WithheldCause = "new"      // it is new to a pipeline that skips such tables, and no pattern has its name
)

// IsNew reports whether the table is withheld only for being new.
func (w Withheld) IsNew() bool { return w.Cause == NewTable }

// Implied reports whether the table is withheld although no present pattern leaves it out.
func (w Withheld) Implied() bool {
	return w.Cause != "" && w.Cause != ExcludedByName && w.Cause != ExcludedByWildcard
}

// Reason explains an Implied cause and its remedy. It is "" for the others.
func (w Withheld) Reason() string {
	remedy := "; to mirror it, name it in " + term.Tables.String() + ", or give it exclude: false"
	switch w.Cause {
	case ExcludedEarlier:
		return "an earlier run has excluded it" + remedy
	case ExcludedKin:
		return "its rows come from " + w.Origin.String() + ", which is left out" + remedy
	case Attached:
		return "it was left out before it became a partition" + remedy
	case Stricter:
		return "it hides what " + w.Origin.String() + " shows, whose kept rows would lose that too" + remedy
	case LookAlike:
		return "it has the columns of " + w.Origin.String() + ", which is not mirrored in full, and may be a copy; " +
			"to mirror it, name it in table_settings or " + term.Tables.String()
	case NewTable:
		return "it is new to the pipeline, which skips new tables; to mirror it, add +" + w.String() + " to " +
			term.Tables.String() + ", or give it exclude: false; to end this warning, exclude it"
	case ExcludedByName, ExcludedByWildcard:
	}
	return ""
}
