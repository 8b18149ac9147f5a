package lake

import (
	"context"
	"encoding/hex"
	"errors"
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
	s := &State{pipeline: pipeline, Records: map[int64]Record{}, folder: l.DataPath() + StateSchema + "/"}
	return s, l.Read(ctx, func(session Session) error { return s.read(ctx, session) })
}

func (s *State) read(ctx context.Context, session Session) error {
	if exists, err := HasTable(ctx, session, s.head()); err != nil || !exists {
		return err
	}
	// The format is read alone, because it is all that a later release must keep.
	format, err := session.Count(ctx, "SELECT coalesce(max(format), 0) FROM "+s.head().SQL())
	if err != nil {
		return fmt.Errorf("read the state of pipeline %s: %w", s.pipeline, err)
	}
	if format > stateFormat {
		return fault.New(fault.Act, fault.StateNewer, "pipeline %s has state format %d, and this lakeferry knows up to %d", s.pipeline, format, stateFormat).
			WithHint("upgrade lakeferry")
	}
	heads := 0
	if err := session.Each(ctx, "SELECT token, value, snapshot_id FROM "+s.head().SQL(), []any{&s.token, &s.Head, &s.Snapshot}, func() { heads++ }); err != nil {
		return err
	}
	if heads != 1 {
		return fault.New(fault.Act, fault.StateDamaged, "%s.%s has %d rows instead of one", StateSchema, s.head().Table, heads).
			WithHint("put back its row from an earlier snapshot, or sync into a new lake")
	}
	var id int64
	var record Record
	return session.Each(ctx, "SELECT id, value, snapshot_id FROM "+s.records().SQL(), []any{&id, &record.Value, &record.Snapshot},
		func() { s.Records[id] = record })
}

// fence makes sure that nobody else has committed for the pipeline. The first commit makes the tables instead:
// two INSERTs into an empty table would both succeed, but two CREATEs conflict.
func (tx *Tx) fence(ctx context.Context, s *State) error {
	fenced := fault.New(fault.Busy, fault.PipelineBusy, "another run has committed to pipeline %s", s.pipeline).
		WithHint("let the other run finish; this one has changed nothing since")
	if s.token != "" {
		// For a plain comparison DuckLake would read the statistics of every file that the lake has had.
		deleted, err := tx.Count(ctx, fmt.Sprintf("DELETE FROM %s WHERE concat(token) = %s", s.head().SQL(), duck.Literal(s.token)))
		if err == nil && deleted != 1 {
			return fenced
		}
		return err
	}
	if err := tx.CreateSchema(ctx, StateSchema); err != nil {
		return err
	}
	if err := tx.Create(ctx, Table{Name: s.head(), Columns: []Column{{"format", "INTEGER"}, {"token", "VARCHAR"}, {"value", "BLOB"}}}); err != nil {
		if errors.Is(err, ErrExists) {
			return fenced
		}
		return err
	}
	return tx.Create(ctx, Table{Name: s.records(), Columns: []Column{{"id", "BIGINT"}, {"value", "BLOB"}}})
}

func (tx *Tx) writeState(ctx context.Context, s *State, token string, update Update, records *Staged) error {
	statements := []string{
		fmt.Sprintf("INSERT INTO %s VALUES (%d, %s, unhex('%s'))", s.head().SQL(), stateFormat, duck.Literal(token), hex.EncodeToString(update.Head)),
	}
	if records.Rows() > 0 {
		statements = append(statements,
			fmt.Sprintf("DELETE FROM %s t USING %s s WHERE t.id = s.c0", s.records().SQL(), records.SQL()),
			fmt.Sprintf("INSERT INTO %s FROM %s WHERE c1 IS NOT NULL", s.records().SQL(), records.SQL()))
	}
	return tx.Exec(ctx, statements...)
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

// Pipelines names those that have a state in the lake, in order.
func (c Catalog) Pipelines() []string {
	var names []string
	for name := range c.entries {
		if pipeline, ok := strings.CutPrefix(name.Table, "state_"); ok && name.Schema == StateSchema {
			if _, ok := c.Lookup(Name{StateSchema, "tables_" + pipeline}); ok {
				names = append(names, pipeline)
			}
		}
	}
	slices.Sort(names)
	return names
}
