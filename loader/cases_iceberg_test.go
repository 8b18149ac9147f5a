package loader

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/engines"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// published is a kind of lake whose tables are all published for Iceberg.
func published(kind lakeKind) lakeKind {
	return func(t *testing.T, source string) (Config, oracle.Lake) {
		cfg, reader := kind(t, source)
		cfg.Iceberg = new(true)
		return cfg, reader
	}
}

// passHeld returns nil for the error that only says that some table cannot be published. checkPublished looks at the reason.
func passHeld(err error) error {
	if failure, ok := errors.AsType[*Error](err); ok && failure.Code == string(fault.IcebergUnfit) {
		return nil
	}
	return err
}

// mustSync lets a table be held back from Iceberg.
func (c *caseRun) mustSync() {
	report, err := Sync(context.Background(), c.cfg)
	if passHeld(err) != nil {
		c.Fatalf("sync: %+v", report.Error)
	}
	report.Status = statusOK
	c.report = report
}

// checkPublished demands that an Iceberg reader finds in each table what the lake has, unless that has an infinite value.
func checkPublished(t testenv.T, db *sql.DB, report Report) {
	t.Helper()
	for _, table := range report.Tables {
		if table.Action == Skipped || table.LakeTable == "" {
			continue
		}
		relation := duck.Ident("lake", table.LakeSchema, table.LakeTable)
		var err error
		if table.IcebergError != nil {
			err = wantInfinite(db, relation, table.IcebergError)
		} else {
			err = engines.Compare(db, engines.Iceberg(t, table.IcebergMetadata), relation)
		}
		if err != nil {
			t.Fatalf("%s: %v", showTable(table), err)
		}
	}
}

func wantInfinite(db *sql.DB, relation string, refusal *Error) error {
	columns, err := oracle.Rows(db, "SELECT column_name FROM (DESCRIBE "+relation+") WHERE regexp_matches(column_type, '^(DATE|TIMESTAMP)')")
	texts := []string{"''"}
	for _, c := range columns {
		texts = append(texts, duck.Ident(c[0].String))
	}
	if err != nil {
		return err
	}
	rows, err := oracle.Rows(db, "SELECT 'yes' FROM "+relation+" WHERE contains(concat("+strings.Join(texts, "::VARCHAR, ")+"::VARCHAR), 'infinity') LIMIT 1")
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("it has no infinite value, and is not published: %w", refusal)
	}
	return err
}

// checkFieldIDs demands that every column of every added file has the id under which DuckLake reads it.
func checkFieldIDs(t testenv.T, db *sql.DB, dataPath string) {
	t.Helper()
	const catalog = "__ducklake_metadata_lake.ducklake_"
	wrong, err := oracle.Rows(db, `
		SELECT concat_ws(' ', f.path, source_name, target_field_id)
		FROM `+catalog+`data_file f JOIN `+catalog+`name_mapping m USING (mapping_id)
		ANTI JOIN parquet_schema(`+duck.Literal(strings.TrimSuffix(dataPath, "/")+"/**/*.parquet")+`) p
			ON parse_filename(p.file_name) = parse_filename(f.path) AND p.field_id = target_field_id
				AND p.name = if(m.parent_column IS NULL, source_name, 'element')
		WHERE f.end_snapshot IS NULL`)
	if err != nil || len(wrong) > 0 {
		t.Fatalf("files lack these field ids: %v (%v)", wrong, err)
	}
}
