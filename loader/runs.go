package loader

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
)

// runColumns are those of the table that has a row for each run. They are part of the state format.
var runColumns = []arrowconv.Column{
	runColumn("started_at", arrowconv.TimestampTZ), runColumn("finished_at", arrowconv.TimestampTZ),
	runColumn("command", arrowconv.Text), runColumn("status", arrowconv.Text), runColumn("error_code", arrowconv.Text),
	runColumn("lsn", arrowconv.Text), runColumn("tables_changed", arrowconv.Int64), runColumn("copied", arrowconv.Int64),
	runColumn("inserted", arrowconv.Int64), runColumn("updated", arrowconv.Int64), runColumn("deleted", arrowconv.Int64),
	runColumn("warnings", arrowconv.Int64),
}

func runColumn(name string, kind arrowconv.Kind) arrowconv.Column {
	return arrowconv.Column{Name: name, Type: arrowconv.Type{Kind: kind}}
}

// runRecord is a commit's part in that table. A nil one adds nothing.
type runRecord struct {
	table  lake.Table
	create bool
	row    *lake.Staged
}

// stageRun prepares the row of a run that ends at a position, with the error code of its failure or "".
func (r *run) stageRun(ctx context.Context, position cdc.LSN, code string, done totals) (*runRecord, error) {
	record := &runRecord{table: lake.Table{Name: lake.Name{Schema: lake.StateSchema, Table: "runs_" + r.cfg.Name}}}
	if _, exists := r.catalog.Lookup(record.table.Name); !exists {
		var err error
		if r.catalog, err = r.lake.Catalog(ctx); err != nil {
			return nil, err
		}
		_, exists = r.catalog.Lookup(record.table.Name)
		record.create = !exists
	}
	record.table.Folder = r.catalog.NewFolder(record.table.Name)
	for _, c := range runColumns {
		record.table.Columns = append(record.table.Columns, lake.Column{Name: c.Name, Type: c.Type.SQL()})
	}
	status := "ok"
	if code != "" {
		status = "failed"
	}
	const layout = "2006-01-02 15:04:05.999999+00"
	values := []string{r.journal.began.UTC().Format(layout), time.Now().UTC().Format(layout), r.command, status, code, position.String()}
	for _, n := range []int64{done.tables, done.copied, done.inserted, done.updated, done.deleted, done.warnings} {
		values = append(values, strconv.FormatInt(n, 10))
	}
	builder := arrowconv.NewBuilder(runColumns, arrowconv.Options{})
	reader := builder.Reader(ctx, func() (more bool, err error) {
		for i, value := range values {
			if value == "" {
				builder.AppendNull(i)
			} else if err = builder.Append(i, []byte(value)); err != nil {
				break
			}
		}
		return false, err
	})
	defer reader.Release()
	var err error
	record.row, err = r.lake.Stage(ctx, reader)
	return record, err
}

func (record *runRecord) apply(ctx context.Context, tx *lake.Tx) error {
	if record == nil {
		return nil
	}
	if record.create {
		if err := tx.Create(ctx, record.table); err != nil {
			return err
		}
	}
	return tx.Merge(ctx, record.table, lake.Merge{Inserts: record.row})
}

// leaveUntouched holds the codes of the refusals which promise that the lake stays as it is.
var leaveUntouched = []string{"schema_changed", "value_unfit", "slot_lost", "source_differs", "table_foreign", "disk_full"}

// recordRun gives a run whose last commit could not carry its row a commit for it. failure may be nil.
func (r *run) recordRun(ctx context.Context, failure *Error) error {
	code := ""
	if failure != nil {
		code = failure.Code
		exit := fault.Exit(failure.ExitCode)
		if exit == fault.Usage || exit == fault.Busy || slices.Contains(leaveUntouched, code) ||
			strings.HasPrefix(code, "lake_") || strings.HasPrefix(code, "store_") {
			return nil
		}
	}
	if r.recorded || r.lake == nil || r.state.head.Position == 0 {
		return nil
	}
	record, err := r.stageRun(ctx, r.state.head.Position, code, r.journal.totals(nil))
	if err != nil {
		return err
	}
	r.recordedIn, err = r.lake.Transact(ctx, "record a run of pipeline "+r.cfg.Name, func(tx *lake.Tx) error { return record.apply(ctx, tx) })
	return err
}
