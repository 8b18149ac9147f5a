// Package plan decides what a run does to each table, from the source's fingerprints and the pipeline's state.
// It does no I/O.
package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Input is all that a plan depends on.
type Input struct {
	Tables   []source.Table
	Version  int
	Selector *Selector
	Text     arrowconv.Options
	// Hindsight covers the time since the records were written.
	Hindsight source.Hindsight

	Schemas map[string]string
	Records map[uint32]state.Record
	Catalog lake.Catalog

	// Stale holds, by oid, the reasons for copies that the fingerprints alone would not call for.
	Stale map[uint32]Cause
	// Fallbacks holds the types for columns that have turned out not to fit their own.
	Fallbacks map[ColumnID]arrowconv.Type
	// Retyped holds the tables whose columns get their types as if they were new, because a resync copies them.
	Retyped map[uint32]bool
	// Aside holds, by oid, the error codes of the tables to leave as they are.
	Aside map[uint32]fault.Code
	// Postponed holds those of the tables of which nothing can be copied in this round.
	Postponed map[uint32]fault.Code
	// SkipRefresh spares the tables in refresh mode their copy, unless their definition has changed.
	SkipRefresh bool
	// Shift is the head's.
	Shift uint64
	// MaskKey is the secret for HMAC masks.
	MaskKey string

	partials map[uint32]state.Record
	hider    *hider
}

// ColumnID identifies a source column.
type ColumnID struct {
	Table uint32
	Num   int16
}

// Plan is what a run does.
type Plan struct {
	// Tables holds the tables that are mirrored, and Skipped the selected ones that cannot be.
	Tables  []*Table
	Skipped []source.Table
	// Aside holds the tables that are set aside. Those that are new have no lake name, and no record to store.
	Aside []state.Record
	// Absent holds those new ones again, as the head lists them.
	Absent []state.Absent
	// Awaiting holds the tables that are gone, and whose successors of the same name are set aside. Retiring them would give
	// up their kept rows and their settings.
	Awaiting []state.Record
	// Retiring holds the tables that were mirrored until now, and stay in the lake as they are.
	Retiring []state.Record
	// Replaced holds the tables that are gone, and whose lake names others take.
	Replaced []state.Record
	// Purging holds the retired and retiring tables of which columns are hidden.
	Purging []Purging
	// Abandoned holds the partial copies to drop before anything else is committed.
	Abandoned []Abandoned
	Schemas   map[string]string
	// Selection is the one that the state is to remember, and Catalog the lake's that the plan was made from.
	Selection state.Selection
	Catalog   lake.Catalog
}

// Leaving returns the retiring tables that are not reported as skipped.
func (p *Plan) Leaving() []state.Record {
	return without(p.Retiring, func(r state.Record) bool {
		return slices.ContainsFunc(p.Skipped, func(t source.Table) bool { return t.OID == r.Source.OID })
	})
}

// Table is the plan for one table. Its Record is the state that it has afterwards.
type Table struct {
	state.Record
	Step
	Phase Phase
	// Before is nil for a table that is new to the pipeline.
	Before  *state.Record
	Omitted []string
	Warning string
	// Notes holds further warnings.
	Notes []string

	// Drop holds the lake tables that go first. Then the table is made if Create is set, or renamed if From differs
	// from its name.
	Drop, DropViews []lake.Name
	Create          bool
	From            lake.Name
	// Folder is empty if the table is to be made in a schema that does not exist yet.
	Folder string
	// Independent is set for a new table whose lake name no other has, so that it can be committed by itself.
	Independent bool

	// Predicate applies the filter to changes. Make leaves it to whoever can ask the source.
	Predicate source.Predicate
	// Generators holds, by their places in its changes, those of the computed columns. Make leaves them to the same caller.
	Generators map[int]source.Generator
	// NewComments holds those to set, as lake.Tx.Comment takes them.
	NewComments map[string]string

	CopyStep
	// GainsStamp is set if the lake table gets state.SyncedAtColumn after Alter, with the commit's time in all its rows.
	GainsStamp  bool
	HistoryStep HistoryStep
	// Predecessor is set if rows are copied, and the lake table has some that must stay although the copy lacks them.
	Predecessor *kept.Predecessor
	// Refiltered is set if the predecessor may have rows that the filter now leaves out.
	Refiltered bool
	// Refill follows Alter.
	Refill Refill
	// KeptRenames come before Drop, and Purges after everything else.
	KeptRenames []KeptRename
	Purges      []Purge
	// Exposed names the columns whose values the lake has had, and is no longer to have.
	Exposed []string

	settings settings
	// replaced, which may be nil, is the record of a table that is gone and whose lake name this one takes.
	replaced *state.Record
	// begun is the record of the partial copy of a table that is Resuming.
	begun    *state.Record
	exposure exposure
	// retyped is set if the columns get their types as if they were new.
	retyped bool
	// alters is set if the lake table is altered to take its copy.
	alters bool
	// rechosen leads from the lake names of former columns to the columns whose types only the lake has changed.
	rechosen  map[string]int
	shift     uint64
	maskKey   string
	hindsight source.Hindsight
}

// Refill writes all of a table's rows anew. The zero value does nothing.
type Refill struct {
	// Values holds, by column, an expression over the old row t. The other columns keep their values.
	Values map[string]string
	// Drop names the columns that go afterwards. The new files lack them.
	Drop []string
	// Always has the rows written even if nothing else asks for it, which leaves earlier columns out of the files.
	Always bool
}

// earlierRecords returns those whose lake tables the table takes over or drops, its own first.
func (t *Table) earlierRecords() []*state.Record {
	return slices.DeleteFunc([]*state.Record{t.Before, t.replaced}, func(r *state.Record) bool { return r == nil })
}

// earlier returns the first of earlierRecords, or nil.
func (t *Table) earlier() *state.Record { return cmp.Or(t.Before, t.replaced) }

// Lake describes the lake table as it is afterwards, for reading.
func (t *Table) Lake() lake.Table {
	return lake.Table{Name: t.Name(), Columns: t.LakeColumns(), Folder: t.Folder, Layout: t.LakeLayout()}
}

// LakeAt is Lake for writing rows that count as synced at some time.
func (t *Table) LakeAt(syncedAt time.Time) lake.Table {
	table := t.Lake()
	if t.SyncedAt {
		table.Stamp = lake.Stamp{Name: state.SyncedAtColumn, At: syncedAt}
	}
	return table
}

// ToCopy returns the relations whose rows must be read.
func (t *Table) ToCopy() []source.Relation {
	switch {
	case t.Paused():
		return nil
	case t.Copies():
		return t.Source.Leaves()
	}
	return t.NewLeaves
}

// Reshaped reports whether the lake table is made, renamed or altered.
func (t *Table) Reshaped() bool {
	return t.Create || t.From != t.Name() || t.InPlace() || t.GainsStamp || t.Refill.Always || len(t.KeptRenames)+len(t.Purges) > 0 ||
		t.KeepsHistory() && t.HistoryStep.changes(t.History.Name())
}

// Make plans a run. It fails if that would overwrite a lake table that the pipeline does not own, with a
// *source.TableError.
func Make(in Input) (*Plan, error) {
	if err := cmp.Or(in.Selector.checkRules(in.Tables, in.Records), in.Selector.checkNoSlot(in.Tables)); err != nil {
		return nil, err
	}
	in.hider = newHider(in.Selector, in.Records, in.Tables)
	in.splitPartials()
	p := &Plan{Selection: in.Selector.Selection, Catalog: in.Catalog}
	gone, err := in.sortTables(p)
	if err != nil {
		return nil, err
	}
	p.Schemas = nameSchemas(in.Schemas, p.Tables, in.Selector)
	nameTables(p.Tables, inOrder(gone), p.Schemas)
	if err := in.claimNames(p, gone); err != nil {
		return nil, err
	}
	in.awaitSuccessors(p, gone)
	names := historyNames(p.Tables)
	for _, t := range p.Tables {
		if err := in.planTable(t, names); err != nil {
			return nil, err
		}
	}
	in.purgeRetired(p, gone)
	noteLookAlikes(p.Tables)
	p.Retiring = slices.DeleteFunc(inOrder(gone), func(r state.Record) bool { return r.Retired })
	in.resume(p)
	return p, nil
}

// inOrder returns records by their oids.
func inOrder(records map[uint32]state.Record) (sorted []state.Record) {
	for _, oid := range slices.Sorted(maps.Keys(records)) {
		sorted = append(sorted, records[oid])
	}
	return sorted
}

// sortTables puts each selected table in p.Tables, p.Aside or p.Skipped. It returns the records of the tables that are in
// neither of the first two.
func (in Input) sortTables(p *Plan) (gone map[uint32]state.Record, err error) {
	gone = maps.Clone(in.Records)
	for _, table := range in.Tables {
		treatment := Treat(table, in.Selector, in.Version)
		if treatment.Mode == state.None {
			p.Skipped = append(p.Skipped, table)
			continue
		}
		delete(gone, table.OID)
		if code := in.Aside[table.OID]; code != "" {
			in.setAside(p, table, treatment.Mode, code)
			continue
		}
		t, err := in.newTable(table, treatment)
		if err != nil {
			return nil, err
		}
		in.putOffCopies(t)
		p.Tables = append(p.Tables, t)
	}
	return gone, nil
}

// claimNames makes sure that each table may have its lake name. If it takes that from a table that is gone, the record
// moves from gone to p.Replaced.
func (in Input) claimNames(p *Plan, gone map[uint32]state.Record) error {
	owners := make(map[lake.Name]state.Record, len(in.Records))
	for _, r := range in.Records {
		owners[r.Name().Folded()] = r
	}
	for _, t := range p.Tables {
		owner, claimed := owners[t.Name().Folded()]
		if _, exists := in.Catalog.Lookup(t.Name()); exists && (!claimed || !owner.Owns(in.Catalog)) {
			return &source.TableError{OID: t.Source.OID, Err: fault.New(fault.Act, fault.TableForeign,
				"the lake has a table %s that this pipeline did not make", pg.Show(t.LakeSchema, t.LakeTable)).
				WithHint("drop or rename it in the lake, choose another schema with %s, or leave %s out with %s; "+
					"if this pipeline is an earlier one under a new name, first run %s for that",
					term.TargetSchemas, t.Source, term.Tables, term.Destroy)}
		}
		if claimed && in.Aside[owner.Source.OID] != "" {
			return &source.TableError{OID: t.Source.OID, Err: fault.New(fault.Act, fault.TableForeign,
				"the lake name of %s still belongs to a table that is set aside", t.Source).WithHint("cure that table's problem")}
		}
		if _, isGone := gone[owner.Source.OID]; claimed && isGone {
			t.replaced = &owner
			p.Replaced = append(p.Replaced, owner)
			delete(gone, owner.Source.OID)
		}
		t.Independent = t.Before == nil && !claimed
		in.takeOverSideTables(t)
	}
	return nil
}

// planTable plans the way from what the lake has to a table's record.
func (in Input) planTable(t *Table, historyNames map[lake.Name]bool) error {
	t.Step = in.step(t)
	if t.Cause.given() {
		t.Phase = Copying
		in.alterRefreshed(t)
	}
	t.Refill.Values = maps.Clone(t.Backfill)
	t.noteDeparted()
	in.noteDetached(t)
	t.noteUnlistedSuccessors()
	t.findExposed()
	in.planKeptRows(t)
	if err := in.planHistory(t, historyNames); err != nil {
		return err
	}
	in.place(t)
	in.planHeld(t)
	t.planStamp()
	t.planSince()
	t.Purges = in.purgeSideTables(&t.Record, t.exposure)
	t.placePurges()
	return cmp.Or(in.checkUnpartitioned(t), in.planComments(t))
}

func (in Input) newTable(table source.Table, treatment Treatment) (*Table, error) {
	t := &Table{
		Record:  state.Record{Source: table, Mode: treatment.Mode, Key: treatment.Key},
		Omitted: treatment.Omitted, Warning: treatment.Warning, shift: in.Shift, maskKey: in.MaskKey,
		settings: in.Selector.settingsOf(table.Schema, table.Name), hindsight: in.Hindsight, retyped: in.Retyped[table.OID],
	}
	if before, ok := in.Records[table.OID]; ok {
		t.Before = &before
		t.CopiedAt = before.CopiedAt
	} else if begun, ok := in.partials[table.OID]; ok {
		// Its columns keep the types, names and masks that they have in the partial copy.
		t.Before = &begun
		defer func() { t.Before = nil }()
	}
	if err := in.shape(t, in.addComputed(t, treatment.Mirrored)); err != nil {
		return nil, err
	}
	nameColumns(t.Record, t.Before)
	return t, t.checkReserved()
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// without is slices.DeleteFunc for a slice that others share.
func without[T any](s []T, drop func(T) bool) []T { return slices.DeleteFunc(slices.Clone(s), drop) }
