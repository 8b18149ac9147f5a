package state

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

// format versions the state's tables and everything in them. Format 2 only adds to format 1, which is read as it is.
const format = 2

// The values are BLOBs because they hold the source's names, and DuckLake rewrites placeholders in text that reaches
// its statistics.
var (
	headColumns   = []arrowconv.Column{column("format", arrowconv.Int32), column("token", arrowconv.Text), column("value", arrowconv.Bytes)}
	recordColumns = []arrowconv.Column{column("id", arrowconv.Int64), column("value", arrowconv.Bytes)}
)

// rows is the content of a pipeline's two tables, as bytes.
//
// The head is one row. Every commit replaces it, under a new random token, and fails unless it has deleted exactly the
// row with the token that it knew.
type rows struct {
	pipeline string
	// token is "" for a pipeline that has never committed.
	token   string
	head    row
	records map[int64]row
	// readAt is the lake's latest snapshot when the rows were read or committed.
	readAt int64
}

type row struct {
	value []byte
	// snapshot is the lake snapshot that wrote the row.
	snapshot int64
}

// update is a new head, and the records to replace. A nil value removes one.
type update struct {
	head    []byte
	records map[int64][]byte
}

// readRows returns known, which may be nil, if the lake has had no commit since that was read.
func readRows(ctx context.Context, l *lake.Lake, pipeline string, known *rows) (*rows, error) {
	r := &rows{pipeline: pipeline, records: map[int64]row{}}
	err := l.Read(ctx, func(session lake.Session) (err error) {
		r.readAt, err = lake.CurrentSnapshot(ctx, session)
		if err != nil {
			return fmt.Errorf("read the state of pipeline %s: %w", pipeline, err)
		}
		if known != nil && known.readAt == r.readAt {
			r = known
			return nil
		}
		// The snapshot that makes a lake has no table.
		if r.readAt == 0 {
			return nil
		}
		return r.read(ctx, session)
	})
	return r, err
}

func (r *rows) read(ctx context.Context, session lake.Session) error {
	head := headTable(r.pipeline)
	var found int64
	heads := 0
	err := session.Each(ctx, "SELECT format, token, value, snapshot_id FROM "+head.SQL()+" ORDER BY format",
		[]any{&found, &r.token, &r.head.value, &r.head.snapshot}, func() { heads++ })
	if err != nil && !fault.Transient(err) {
		if exists, err := lake.HasTable(ctx, session, head); err == nil && !exists {
			return nil
		}
		// The format is all that a later release must keep.
		found, _ = session.Count(ctx, "SELECT max(format) FROM "+head.SQL())
	}
	if found > format {
		return fault.New(fault.Act, fault.StateNewer, "pipeline %s has state format %d, and this lakeferry knows up to %d",
			r.pipeline, found, format).WithHint("upgrade lakeferry")
	}
	if err != nil {
		return fmt.Errorf("read the state of pipeline %s: %w", r.pipeline, err)
	}
	if heads != 1 {
		return fault.New(fault.Act, fault.StateDamaged, "%s.%s has %d rows instead of one", Schema, head.Table, heads).
			WithHint("put back its row from an earlier snapshot, or sync into a new lake")
	}
	var id int64
	var record row
	return session.Each(ctx, "SELECT id, value, snapshot_id FROM "+recordsTable(r.pipeline).SQL(),
		[]any{&id, &record.value, &record.snapshot}, func() { r.records[id] = record })
}

// commit runs apply and stores the update in one transaction, and then brings r up to date.
func (r *rows) commit(ctx context.Context, l *lake.Lake, u update, message string, apply func(*lake.Tx) error) error {
	records, err := stageRecords(ctx, l, u.records)
	if err != nil {
		return err
	}
	token := rand.Text()
	snapshot, err := l.Transact(ctx, message, func(tx *lake.Tx) error {
		tx.Touch(l.DataPath() + Schema + "/")
		if err := r.fence(ctx, tx); err != nil {
			return err
		}
		if err := apply(tx); err != nil {
			return err
		}
		return r.write(ctx, tx, token, u, records)
	})
	if err == nil {
		r.token = token
		r.readAt = snapshot
		r.head = row{u.head, snapshot}
		for id, value := range u.records {
			delete(r.records, id)
			if value != nil {
				r.records[id] = row{value, snapshot}
			}
		}
	}
	return errors.Join(err, records.Drop(ctx))
}

// fence makes sure that nobody else has committed for the pipeline. The first commit makes the tables instead:
// two INSERTs into an empty table would both succeed, but two CREATEs conflict.
func (r *rows) fence(ctx context.Context, tx *lake.Tx) error {
	head := headTable(r.pipeline)
	fenced := fault.New(fault.Busy, fault.PipelineBusy, "another run has committed to pipeline %s", r.pipeline).
		WithHint("let the other run finish; this one has changed nothing since")
	if r.token != "" {
		// For a plain comparison DuckLake would read the statistics of every file that the lake has had.
		deleted, err := tx.Delete(ctx, fmt.Sprintf("DELETE FROM %s WHERE concat(token) = %s", head.SQL(), duck.Literal(r.token)))
		if err == nil && deleted != 1 {
			return fenced
		}
		return err
	}
	if err := tx.CreateSchema(ctx, Schema); err != nil {
		return err
	}
	err := tx.Create(ctx, lakeTable(head, headColumns))
	if errors.Is(err, lake.ErrExists) {
		return fenced
	}
	if err != nil {
		return err
	}
	return tx.Create(ctx, lakeTable(recordsTable(r.pipeline), recordColumns))
}

func (r *rows) write(ctx context.Context, tx *lake.Tx, token string, u update, records *lake.Staged) error {
	err := tx.Exec(ctx,
		fmt.Sprintf("INSERT INTO %s VALUES (%d, %s, unhex('%x'))", headTable(r.pipeline).SQL(), format, duck.Literal(token), u.head))
	if err != nil || records.Rows() == 0 {
		return err
	}
	table := recordsTable(r.pipeline).SQL()
	if r.hasAny(u.records) {
		err := tx.Exec(ctx, fmt.Sprintf("DELETE FROM %s t USING %s s WHERE t.id = s.%s", table, records.SQL(), lake.StagedColumn(0)))
		if err != nil {
			return err
		}
	}
	return tx.Exec(ctx, fmt.Sprintf("INSERT INTO %s FROM %s WHERE %s IS NOT NULL", table, records.SQL(), lake.StagedColumn(1)))
}

// hasAny reports whether a record is stored under one of some ids. Behind the fence, r has all that the lake has.
func (r *rows) hasAny(records map[int64][]byte) bool {
	for id := range records {
		if _, stored := r.records[id]; stored {
			return true
		}
	}
	return false
}

func stageRecords(ctx context.Context, l *lake.Lake, records map[int64][]byte) (*lake.Staged, error) {
	if len(records) == 0 {
		return nil, nil //nolint:nilnil // a nil *Staged has no rows
	}
	var rows [][]string
	for _, id := range slices.Sorted(maps.Keys(records)) {
		rows = append(rows, []string{strconv.FormatInt(id, 10), string(records[id])})
	}
	return stage(ctx, l, recordColumns, rows...)
}

// stage stages a few rows, whose values are text, with "" for NULL.
func stage(ctx context.Context, l *lake.Lake, columns []arrowconv.Column, rows ...[]string) (*lake.Staged, error) {
	builder := arrowconv.NewBuilder(columns, arrowconv.Options{})
	reader := builder.Reader(ctx, func() (more bool, err error) {
		for _, row := range rows {
			for i, value := range row {
				if value == "" {
					builder.AppendNull(i)
				} else if err := builder.Append(i, []byte(value)); err != nil {
					return false, err
				}
			}
		}
		return false, nil
	})
	defer reader.Release()
	return l.Stage(ctx, reader)
}

// column describes one of the pipeline's own tables. A BLOB is staged as it is, and any other value from its text.
func column(name string, kind arrowconv.Kind) arrowconv.Column {
	return arrowconv.Column{Name: name, Type: arrowconv.Type{Kind: kind}, Binary: kind == arrowconv.Bytes}
}

func lakeTable(name lake.Name, columns []arrowconv.Column) lake.Table {
	t := lake.Table{Name: name}
	for _, c := range columns {
		t.Columns = append(t.Columns, lake.Column{Name: c.Name, Type: c.Type.SQL()})
	}
	return t
}
