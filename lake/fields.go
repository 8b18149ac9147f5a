package lake

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// DuckDB finds an added file's columns by name, and most other readers by their field ids, which must be the catalog's ids
// of the columns. But a file is written before the transaction that makes or alters its table. So the writer foresees
// the ids, and Tx.AddFiles, which knows them, adds a copy with the right ones if they have turned out otherwise.

// definitions holds the tables of one snapshot, by folded name. Nobody changes the map or a definition in it.
type definitions struct {
	sync.Mutex
	tables   map[Name]*meta.Definition
	snapshot int64
}

// anySnapshot asks for definitions that may be out of date.
const anySnapshot = -1

// definitionsAt reads the catalog, unless it has done so at that snapshot.
func (l *Lake) definitionsAt(ctx context.Context, snapshot int64) (map[Name]*meta.Definition, error) {
	d := &l.definitions
	d.Lock()
	defer d.Unlock()
	if d.tables != nil && (snapshot == anySnapshot || snapshot == d.snapshot) {
		return d.tables, nil
	}
	tables, latest, err := meta.ReadDefinitions(ctx, l)
	if err != nil {
		return nil, err
	}
	d.snapshot = latest
	d.tables = make(map[Name]*meta.Definition, len(tables))
	for _, table := range tables {
		d.tables[Name{table.Schema, table.Table}.Folded()] = table
	}
	return d.tables, nil
}

// committed keeps the definitions for a snapshot that follows theirs and has changed none.
func (d *definitions) committed(snapshot int64, redefined bool) {
	d.Lock()
	defer d.Unlock()
	if redefined {
		d.tables = nil
	} else if snapshot == d.snapshot+1 {
		d.snapshot = snapshot
	}
}

// redefinitions follows what a transaction does to the definitions.
type redefinitions struct {
	// before is nil until it is needed. A nil in changed stands for a table whose ids are not known.
	before, changed map[Name]*meta.Definition
	// lost is set once a statement that the caller has written may have changed any table.
	lost bool
}

var redefining = regexp.MustCompile(`(?i)^\s*(ALTER|CREATE(\s+OR\s+REPLACE)?)\s+TABLE\b`)

func (r *redefinitions) any() bool { return r.lost || len(r.changed) > 0 }

// definition returns nil for a table whose ids are not known.
func (tx *Tx) definition(ctx context.Context, name Name) (*meta.Definition, error) {
	r := &tx.redefined
	if d, changed := r.changed[name.Folded()]; changed || r.lost {
		return d, nil
	}
	if r.before == nil {
		snapshot, err := CurrentSnapshot(ctx, tx)
		if err != nil {
			return nil, err
		}
		if r.before, err = tx.lake.definitionsAt(ctx, snapshot); err != nil {
			return nil, err
		}
	}
	return r.before[name.Folded()], nil
}

// newDefinition is that of a table which is made with these columns.
func newDefinition(columns []Column) *meta.Definition {
	var a Alteration
	for _, c := range columns {
		a.Add = append(a.Add, NewColumn{Column: c})
	}
	return altered(&meta.Definition{}, a)
}

func altered(d *meta.Definition, a Alteration) *meta.Definition {
	if d == nil {
		return nil
	}
	renamed := map[string]string{}
	for from, to := range a.Rename {
		renamed[duck.Fold(from)] = to
	}
	after := &meta.Definition{NextID: d.NextID}
	for _, c := range d.Columns {
		folded := duck.Fold(c.Name)
		if to, is := renamed[folded]; is {
			c.Name = to
		}
		if !slices.ContainsFunc(a.Drop, func(name string) bool { return duck.Fold(name) == folded }) {
			after.Columns = append(after.Columns, c)
		}
	}
	for _, c := range a.Add {
		after.Add(c.Name, c.Type)
		if !after.Columns[len(after.Columns)-1].IsFlat() {
			return nil
		}
	}
	return after
}

// foresee returns the definition that a table will most likely have when its next file is added: the present one if that
// has all the columns, and else that of a new table.
func (w writer) foresee(ctx context.Context) (*meta.Definition, error) {
	if w.tx != nil {
		if d, err := w.tx.definition(ctx, w.table.Name); d != nil || err != nil {
			return d, err
		}
	}
	snapshot := int64(anySnapshot)
	// Nothing else tells of the columns of a compaction's table, and its files must keep their names.
	if len(w.table.Columns) == 0 {
		var err error
		if snapshot, err = CurrentSnapshot(ctx, w.lake); err != nil {
			return nil, err
		}
	}
	tables, err := w.lake.definitionsAt(ctx, snapshot)
	d := tables[w.table.Name.Folded()]
	if d == nil {
		return newDefinition(w.table.Columns), err
	}
	types := map[string]string{}
	for _, c := range d.Columns {
		types[duck.Fold(c.Name)] = c.Type
	}
	if slices.ContainsFunc(w.table.Columns, func(c Column) bool { return types[duck.Fold(c.Name)] != c.Type }) {
		return newDefinition(w.table.Columns), nil
	}
	return d, nil
}

// numbering returns the function that gives a file's fields the ids of a table's columns, or none if d is nil.
func numbering(d *meta.Definition) func([]parquet.Field) []parquet.Field {
	return func(fields []parquet.Field) []parquet.Field {
		own := map[string]parquet.Field{}
		for _, field := range fieldsOf(d) {
			own[duck.Fold(field.Name)] = field
		}
		numbered := make([]parquet.Field, len(fields))
		for i, field := range fields {
			known, found := own[duck.Fold(field.Name)]
			if !found && d != nil {
				known.ID = parquet.FirstStrayID + 2*int32(i)
				known.Leaf = known.ID + 1
			}
			numbered[i] = parquet.Field{Name: field.Name, ID: known.ID, Leaf: known.Leaf}
		}
		return numbered
	}
}

func fieldsOf(d *meta.Definition) (fields []parquet.Field) {
	if d != nil {
		for _, c := range d.Columns {
			fields = append(fields, parquet.Field{Name: c.Name, ID: c.ID, Leaf: c.Leaf()})
		}
	}
	return fields
}

// digestOf is a File.Fields. It ignores the order of the fields, and is 0 if none has an id.
func digestOf(fields []parquet.Field) (digest uint64) {
	for _, field := range fields {
		if field.ID != 0 {
			digest += xxh3.HashStringSeed(duck.Fold(field.Name), uint64(field.ID))
		}
	}
	return digest
}

// withTrueIDs returns the paths of some files, or for those whose ids are not the table's, of copies that have them.
func (tx *Tx) withTrueIDs(ctx context.Context, t Table, files []File) ([]string, error) {
	d, err := tx.definition(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	want := digestOf(fieldsOf(d))
	files = slices.Clone(files)
	for i, file := range files {
		if file.Path == "" || file.Fields == want {
			continue
		}
		if files[i], err = tx.renumber(ctx, t, file, numbering(d)); err != nil {
			return nil, fmt.Errorf("give the columns of %q their ids: %w", file.Path, err)
		}
	}
	return Paths(files), nil
}

// renumber leaves the file itself as it is, because DuckDB keeps what it has read from a store, and a replay needs it again.
func (tx *Tx) renumber(ctx context.Context, t Table, file File, number func([]parquet.Field) []parquet.Field) (File, error) {
	l := tx.lake
	name := path.Base(file.Path)
	if _, ours := meta.FileOwner(name); !ours || file.Fields == 0 {
		return file, nil // no id is better than a wrong one, and somebody's own file is not to be replaced
	}
	footer, err := l.store.Footer(ctx, file.Path, file.Bytes)
	if err != nil {
		return file, err
	}
	if fields, _ := parquet.Fields(footer); digestOf(number(fields)) == digestOf(fields) {
		return file, nil
	}
	copied, err := l.makeFile(ctx, t.Folder, newFileID()+meta.FileSuffix(meta.FilePlace(name)), func(local string) (int64, error) {
		to, err := create(local)
		if err != nil {
			return 0, err
		}
		if err := errors.Join(l.store.Read(ctx, file.Path, 0, to), to.Close()); err != nil {
			return 0, engine.Explain(err)
		}
		err = parquet.EditFooter(ctx, local, parquet.Number(number))
		return file.Rows, engine.Explain(err)
	})
	tx.written = append(tx.written, copied)
	tx.superseded = append(tx.superseded, file)
	return copied, err
}
