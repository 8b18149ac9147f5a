package iceberg

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/icetable"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

const (
	// ledgerName is within the data path.
	ledgerName   = "_lakeferry/iceberg.json"
	ledgerFormat = 1
	// firstVersion is far above the versions that a REST catalog may count in the same folder, under the same names.
	firstVersion = 1_000_001
)

// ledger lists the Iceberg tables of a lake, so that those which need nothing are not looked at. It changes only under
// the catalog lock. A table is in it before it has a file, and until it has none. Otherwise it may lag behind a table.
type ledger struct {
	Format int      `json:"format"`
	Tables []*entry `json:"tables"`

	lake   *lake.Lake
	stored []byte
}

// entry is one Iceberg table. Its snapshots go by their sequence numbers.
type entry struct {
	Name  lake.Name `json:"name"`
	Owner string    `json:"owner"`
	// Origin is the id of the lake table, and Folders holds the folders in which the snapshots may name data files.
	Origin  int64    `json:"origin"`
	Folders []string `json:"folders"`
	// Source and Hidden are those of the Table that the current snapshot shows.
	Source string   `json:"source"`
	Hidden []string `json:"hidden,omitempty"`
	// Infinite names a column in which an infinite value was found the last time.
	Infinite string `json:"infinite,omitempty"`

	// Version is that of the metadata file, or 0 if there is none. Digest is of the current snapshot's content.
	Version int    `json:"version"`
	Digest  string `json:"digest"`
	span
	// Replaced is when the oldest snapshot ceased to be current, or zero.
	Replaced time.Time `json:"replaced,omitzero"`
	// Swept is the first snapshot whose files are all there.
	Swept int64 `json:"swept"`
	// Withdrawn is when the table ceased to be wanted, or zero.
	Withdrawn time.Time `json:"withdrawn,omitzero"`
	// Listed is nil unless a catalog may have the table.
	Listed *listing `json:"listed,omitempty"`
}

// span is the snapshots that a table has.
type span struct {
	Oldest  int64 `json:"oldest"`
	Current int64 `json:"current"`
}

// listing is what a catalog is known to have. It has no older snapshot, and perhaps none at all.
type listing struct {
	Catalog string `json:"catalog"`
	span
}

func readLedger(ctx context.Context, l *lake.Lake) (_ *ledger, err error) {
	g := &ledger{Format: ledgerFormat, lake: l}
	path := l.DataPath() + ledgerName
	if g.stored, err = l.Store().Get(ctx, path); errors.Is(err, fs.ErrNotExist) {
		return g, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(g.stored, g)
	if g.Format > ledgerFormat {
		return nil, fault.New(fault.Act, fault.StateNewer, "%q has format %d, and this lakeferry knows up to %d", path, g.Format, ledgerFormat).
			WithHint("upgrade lakeferry")
	}
	if err != nil || slices.Contains(g.Tables, nil) {
		return nil, fault.New(fault.Act, fault.StateDamaged, "%q is no list of Iceberg tables", path).
			WithHint("remove the file; the next run makes it anew from the tables that are published")
	}
	return g, nil
}

func (g *ledger) save(ctx context.Context) error {
	text, err := json.Marshal(g)
	if err != nil || bytes.Equal(text, g.stored) || len(g.Tables) == 0 && len(g.stored) == 0 {
		return err
	}
	path := g.lake.DataPath() + ledgerName
	if len(g.Tables) == 0 {
		g.stored = nil
		return g.lake.Store().Remove(ctx, []string{path})
	}
	g.stored = text
	return g.lake.Store().Put(ctx, path, text)
}

func (g *ledger) byName() map[lake.Name]*entry {
	entries := make(map[lake.Name]*entry, len(g.Tables))
	for _, e := range g.Tables {
		entries[e.Name] = e
	}
	return entries
}

// location goes by the table's name and not by its folder, which it keeps through a rename and may share with another.
func (g *ledger) location(e *entry) string {
	return g.lake.DataPath() + meta.FolderName(e.Name.Schema) + "/" + meta.FolderName(e.Name.Table) + "/"
}

// table returns an entry's, which has yet to be loaded.
func (g *ledger) table(e *entry) *icetable.Table {
	return icetable.New(g.lake.Store(), g.location(e), firstVersion)
}

// note takes over how a table stands after it was saved.
func (e *entry) note(t *icetable.Table) {
	snapshots := t.Snapshots()
	e.Version = t.Version
	e.Digest = t.Summary(icetable.DigestKey)
	e.span = span{snapshots[0].SequenceNumber, snapshots[len(snapshots)-1].SequenceNumber}
	e.Replaced = time.Time{}
	if len(snapshots) > 1 {
		e.Replaced = time.UnixMilli(snapshots[1].TimestampMs).UTC()
	}
}

// forgetSnapshots is for a table that readers can no longer find.
func (e *entry) forgetSnapshots() {
	e.Version = 0
	e.Digest = ""
	e.Replaced = time.Time{}
}

// revive is for a table that is wanted, and so may get files again.
func (e *entry) revive() {
	e.Withdrawn = time.Time{}
	if e.Swept != icetable.All {
		return
	}
	e.Swept = 0
	if e.Listed != nil {
		e.Listed.span = span{Oldest: icetable.All} // nothing is left of what it names
	}
}

// turnTo is for the catalog that a call was given. What an earlier one names stays until the new one has taken the table,
// since its address may be a mistake.
func (e *entry) turnTo(c Catalog) {
	switch {
	case c.URL == NoCatalog:
		e.Listed = nil
	case e.Listed != nil && c.lists() && e.Listed.Catalog != c.id():
		e.Listed = &listing{Catalog: c.id(), span: span{Oldest: e.Listed.Oldest}}
	}
}

// overruleCatalog keeps no file for the sake of a catalog, which may then name missing ones until it is updated.
func (e *entry) overruleCatalog() {
	if e.Listed != nil {
		e.Listed.span = span{Oldest: e.Oldest}
	}
}

// floor is the oldest snapshot that the table or its catalog has.
func (e *entry) floor() int64 {
	if e.Listed != nil {
		return min(e.Oldest, e.Listed.Oldest)
	}
	return e.Oldest
}

// lags reports whether a catalog may show the table otherwise than it is.
func (e *entry) lags() bool { return e.Listed != nil && (e.Version == 0 || e.Listed.span != e.span) }
