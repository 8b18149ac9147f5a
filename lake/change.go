package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// Append adds records to a table, in a transaction of its own. See PrepareAppend.
func (l *Lake) Append(ctx context.Context, t Table, records array.RecordReader) error {
	change, err := l.PrepareAppend(ctx, t, records)
	if err != nil {
		return err
	}
	return l.commit(ctx, "append", change)
}

// Upsert adds records to a table in place of the rows that have their keys, in a transaction of its own. See PrepareUpsert.
func (l *Lake) Upsert(ctx context.Context, t Table, records array.RecordReader, key ...string) error {
	change, err := l.PrepareUpsert(ctx, t, records, key...)
	if err != nil {
		return err
	}
	return l.commit(ctx, "upsert", change)
}

// Delete removes the rows that have some keys, in a transaction of its own. See PrepareDelete.
func (l *Lake) Delete(ctx context.Context, t Table, keys array.RecordReader) error {
	change, err := l.PrepareDelete(ctx, t, keys)
	if err != nil {
		return err
	}
	return l.commit(ctx, "delete", change)
}

func (l *Lake) commit(ctx context.Context, message string, change *Change) error {
	_, err := l.Transact(ctx, message, func(tx *Tx) error { return tx.Apply(ctx, change) })
	_ = change.Drop(ctx) // a failure to clean up must not be taken for one to commit
	return err
}

// Change is an append, an upsert or a delete whose records have been read, so that a transaction can apply it again
// when it is replayed. It is prepared before Transact is called, serves one such call, and must be dropped afterwards.
type Change struct {
	table Table
	merge Merge
}

// PrepareAppend reads rows that are to be added to a table. The records must have one field for each column, of its
// name and type, in any order; otherwise the error wraps ErrColumns. Text must be UTF-8, and JSON well-formed. The
// caller keeps its reference to the records.
func (l *Lake) PrepareAppend(ctx context.Context, t Table, records array.RecordReader) (*Change, error) {
	rows, err := inColumnOrder(t, records)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	if !parquet.Supports(rows.Schema()) {
		// DuckDB casts the values to the columns' types as it inserts them.
		staged, err := l.Stage(ctx, rows)
		if err != nil {
			return nil, err
		}
		return &Change{t, Merge{Inserts: staged}}, nil
	}
	written, err := l.Write(ctx, t, rows)
	if err != nil {
		return nil, err
	}
	written.alone = true
	return &Change{t, Merge{Written: written}}, nil
}

// PrepareUpsert is PrepareAppend for rows that replace all rows with the same values in the columns of key. If two of
// the new rows have the same key, or one has a NULL in it, the error wraps ErrKey.
func (l *Lake) PrepareUpsert(ctx context.Context, t Table, records array.RecordReader, key ...string) (*Change, error) {
	if len(key) == 0 {
		return nil, misuse("%w: an upsert needs a key", ErrColumns).WithHint("name the columns that identify a row")
	}
	var positions []int
	var values, renamed []string
	for i, name := range key {
		column := indexOf(t.Columns, name)
		if column < 0 {
			return nil, errNoColumn(t, name)
		}
		positions = append(positions, column)
		values = append(values, StagedColumn(column))
		renamed = append(renamed, StagedColumn(column)+" AS "+StagedColumn(i))
	}
	rows, err := inColumnOrder(t, records)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	staged, err := l.Stage(ctx, rows)
	if err != nil {
		return nil, err
	}
	distinct, err := l.Count(ctx, fmt.Sprintf("SELECT count(*) FROM (SELECT DISTINCT %s FROM %s WHERE %s IS NOT NULL)",
		strings.Join(values, ", "), staged.SQL(), strings.Join(values, " IS NOT NULL AND ")))
	if err == nil && distinct < staged.Rows() {
		err = misuse("%w: %d rows for %s have only %d keys", ErrKey, staged.Rows(), t.Name.SQL(), distinct).
			WithHint("keep one row for each key, and none with a NULL in its key")
	}
	if err != nil {
		return nil, errors.Join(err, staged.Drop(ctx))
	}
	keys := &Staged{table: "(SELECT " + strings.Join(renamed, ", ") + " FROM " + staged.SQL() + ")", rows: distinct}
	return &Change{t, Merge{Key: positions, Deletes: keys, Lenient: true, Inserts: staged}}, nil
}

// PrepareDelete reads the keys of rows that are to be deleted. The fields of the records are the columns of the key, by
// name and type; otherwise the error wraps ErrColumns. A key may repeat, or match no row. One with a NULL matches none.
func (l *Lake) PrepareDelete(ctx context.Context, t Table, keys array.RecordReader) (*Change, error) {
	positions, err := matchColumns(t, keys.Schema())
	if err != nil {
		return nil, err
	}
	key := Table{Name: t.Name}
	for _, column := range positions {
		key.Columns = append(key.Columns, t.Columns[column])
	}
	rows, err := inColumnOrder(key, keys)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	staged, err := l.Stage(ctx, rows)
	if err != nil {
		return nil, err
	}
	staged.table = "(SELECT DISTINCT * FROM " + staged.table + ")"
	return &Change{t, Merge{Key: positions, Deletes: staged, Lenient: true}}, nil
}

// Apply makes changes in the order in which they are given. An append must not be followed, in the same transaction, by
// an upsert or a delete on its table. If a table no longer has the columns that a change was prepared for, the error wraps
// ErrColumns.
func (tx *Tx) Apply(ctx context.Context, changes ...*Change) error {
	for _, c := range changes {
		name := c.table.Name.Folded()
		if len(c.merge.Key) == 0 {
			tx.appended = append(tx.appended, name)
		} else if slices.Contains(tx.appended, name) { // Merge.Written has the reason
			return misuse("rows of %s are deleted after an append in the same transaction", c.table.Name.SQL()).
				WithHint("apply a table's appends last, or make them upserts")
		}
		now, err := Columns(ctx, tx, c.table.Name)
		if err != nil {
			return err
		}
		if !sameColumns(now, c.table.Columns) {
			return misuse("%w: %s has been altered", ErrColumns, c.table.Name.SQL()).WithHint("look the table up again with Lake.Table")
		}
		if err := tx.Merge(ctx, c.table, c.merge); err != nil {
			return err
		}
	}
	return nil
}

// Drop frees the change's rows, and removes its files unless they were committed.
func (c *Change) Drop(ctx context.Context) error { return c.merge.Drop(ctx) }

// sameColumns ignores their order.
func sameColumns(a, b []Column) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(c Column) bool {
		i := indexOf(b, c.Name)
		return i < 0 || b[i].Type != c.Type
	})
}
