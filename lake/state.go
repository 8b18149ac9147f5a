package lake

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory/mallocator"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// StateSchema is the lake schema that holds lakeferry's own tables.
const StateSchema = "_lakeferry"

// PartialPrefix starts the name of a table that gathers the rows of an unfinished copy. It is not in StateSchema because
// DuckLake moves no table to another schema.
const PartialPrefix = "_lakeferry_partial_"

// stateFormat versions the state's tables and everything in them. Format 2 only adds to format 1, which is read as it is.
const stateFormat = 2

// State is what a pipeline keeps in the lake, so that it changes in the same transaction as the data.
//
// The head is one row. Every commit replaces it, under a new random token, and fails unless it has deleted exactly the
// row with the token that it knew. Head and records are BLOBs because they hold the source's names, and DuckLake
// rewrites placeholders in text that reaches its statistics.
type State struct {
	// Head is nil for a pipeline that has never committed.
	Head    []byte
	Records map[int64]Record
	// Snapshot is the lake snapshot of the pipeline's last commit.
	Snapshot int64

	pipeline string
	token    string
	folder   string
}

// Record is one part of a pipeline's state.
type Record struct {
	Value []byte
	// Snapshot is the lake snapshot that wrote it.
	Snapshot int64
}

// Update is a change to a pipeline's state.
type Update struct {
	Head []byte
	// Records holds the records to replace. A nil value removes one.
	Records map[int64][]byte
	// Message is shown with the snapshot. It must hold no text from the source.
	Message string
}

func (s *State) head() Name    { return Name{StateSchema, "state_" + s.pipeline} }
func (s *State) records() Name { return Name{StateSchema, "tables_" + s.pipeline} }

// ReadState reads the state of a pipeline, whose name is of lower-case letters, digits and underscores.
func (l *Lake) ReadState(ctx context.Context, pipeline string) (*State, error) {
	s := &State{pipeline: pipeline, Records: map[int64]Record{}, folder: l.data + StateSchema + "/"}
	if err := l.settle(ctx); err != nil {
		return nil, err
	}
	defer l.serially(ctx)()
	exists, err := count(ctx, l.db, fmt.Sprintf(`
		SELECT count(*) FROM %[1]s.ducklake_table t JOIN %[1]s.ducklake_schema s USING (schema_id)
		WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL AND schema_name = '%[2]s' AND table_name = %[3]s`,
		metadata, StateSchema, duck.Literal(s.head().Table)))
	if err != nil || exists == 0 {
		return s, err
	}
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer discardConn(conn)
	if err := exec(ctx, conn, "BEGIN"); err != nil {
		return nil, err
	}
	// The format is read alone, because it is all that a later release must keep.
	format, err := count(ctx, conn, "SELECT coalesce(max(format), 0) FROM "+s.head().sql())
	if err != nil {
		return nil, fmt.Errorf("read the state of pipeline %s: %w", pipeline, err)
	}
	if format > stateFormat {
		return nil, fault.New(fault.Act, fault.StateNewer, "pipeline %s has state format %d, and this lakeferry knows up to %d", pipeline, format, stateFormat).
			WithHint("upgrade lakeferry")
	}
	heads := 0
	if err := each(ctx, conn, "SELECT token, value, snapshot_id FROM "+s.head().sql(), []any{&s.token, &s.Head, &s.Snapshot}, func() { heads++ }); err != nil {
		return nil, err
	}
	if heads != 1 {
		return nil, fault.New(fault.Act, fault.StateDamaged, "%s.%s has %d rows instead of one", StateSchema, s.head().Table, heads).
			WithHint("put back its row from an earlier snapshot, or sync into a new lake")
	}
	var id int64
	var record Record
	err = each(ctx, conn, "SELECT id, value, snapshot_id FROM "+s.records().sql(), []any{&id, &record.Value, &record.Snapshot},
		func() { s.Records[id] = record })
	return s, err
}

// fence makes sure that nobody else has committed for the pipeline. The first commit makes the tables instead:
// two INSERTs into an empty table would both succeed, but two CREATEs conflict.
func (tx *Tx) fence(ctx context.Context, s *State) error {
	fenced := fault.New(fault.Busy, fault.PipelineBusy, "another run has committed to pipeline %s", s.pipeline).
		WithHint("let the other run finish; this one has changed nothing since")
	if s.token != "" {
		// For a plain comparison DuckLake would read the statistics of every file that the lake has had.
		deleted, err := count(ctx, tx.conn, fmt.Sprintf("DELETE FROM %s WHERE concat(token) = %s", s.head().sql(), duck.Literal(s.token)))
		if err == nil && deleted != 1 {
			return fenced
		}
		return err
	}
	if err := tx.CreateSchema(ctx, StateSchema); err != nil {
		return err
	}
	if err := tx.create(ctx, s.head(), []Column{{"format", "INTEGER"}, {"token", "VARCHAR"}, {"value", "BLOB"}}); err != nil {
		if strings.Contains(err.Error(), "already exists") {
			return fenced
		}
		return err
	}
	return tx.create(ctx, s.records(), []Column{{"id", "BIGINT"}, {"value", "BLOB"}})
}

func (tx *Tx) writeState(ctx context.Context, s *State, token string, update Update, records *Staged) error {
	statements := []string{
		fmt.Sprintf("INSERT INTO %s VALUES (%d, %s, unhex('%s'))", s.head().sql(), stateFormat, duck.Literal(token), hex.EncodeToString(update.Head)),
		fmt.Sprintf("CALL ducklake_set_commit_message('%s', 'lakeferry', %s)", alias, duck.Literal(update.Message)),
	}
	if !records.empty() {
		statements = append(statements,
			fmt.Sprintf("DELETE FROM %s t USING %s s WHERE t.id = s.c0", s.records().sql(), records.table),
			fmt.Sprintf("INSERT INTO %s FROM %s WHERE c1 IS NOT NULL", s.records().sql(), records.table))
	}
	return exec(ctx, tx.conn, statements...)
}

func (s *State) accept(token string, update Update) {
	s.token, s.Head = token, update.Head
	for id, value := range update.Records {
		if delete(s.Records, id); value != nil {
			s.Records[id] = Record{Value: value, Snapshot: s.Snapshot}
		}
	}
}

func (l *Lake) stageRecords(ctx context.Context, records map[int64][]byte) (*Staged, error) {
	if len(records) == 0 {
		return nil, nil //nolint:nilnil // a nil *Staged has no rows
	}
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "value", Type: arrow.BinaryTypes.Binary, Nullable: true},
	}, nil)
	builder := array.NewRecordBuilder(mallocator.NewMallocator(), schema)
	defer builder.Release()
	ids, _ := builder.Field(0).(*array.Int64Builder)
	values, _ := builder.Field(1).(*array.BinaryBuilder)
	for _, id := range slices.Sorted(maps.Keys(records)) {
		ids.Append(id)
		if records[id] == nil {
			values.AppendNull()
		} else {
			values.Append(records[id])
		}
	}
	batch := builder.NewRecordBatch()
	defer batch.Release()
	reader, err := array.NewRecordReader(schema, []arrow.RecordBatch{batch})
	if err != nil {
		return nil, err
	}
	defer reader.Release()
	return l.Stage(ctx, reader)
}
