package state

import (
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
)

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
)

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
	case ExcludedByName, ExcludedByWildcard:
	}
	return ""
}
