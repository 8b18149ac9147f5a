// Package engines has programs other than DuckDB read what lakeferry has written, and compares that with the lake.
package engines

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/checkout"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

//go:embed reader.py
var script string

// Request says what an engine is to read.
type Request struct {
	// Engine is "pyiceberg", "spark", "ducklake_sdk", "polars" or "datafusion".
	Engine string `json:"engine"`
	// Path is that of a metadata file or a Parquet file, or a catalog's URL, in which Table is then a schema and a table.
	Path       string            `json:"path"`
	Table      []string          `json:"table"`
	Properties map[string]string `json:"properties"`
	Out        string            `json:"out"`
}

// Iceberg returns the request for a metadata file. A local one goes to the engine that LAKEFERRY_ICEBERG_ENGINE names, if any.
func Iceberg(t testenv.T, metadata string) Request {
	if !strings.HasPrefix(metadata, "s3://") {
		return Request{Engine: cmp.Or(os.Getenv("LAKEFERRY_ICEBERG_ENGINE"), "pyiceberg"), Path: metadata}
	}
	return Request{Engine: "pyiceberg", Path: metadata, Properties: map[string]string{
		"s3.endpoint": testenv.S3(t).Endpoint(), "s3.region": "us-east-1",
		"s3.access-key-id": testenv.S3ReaderKeyID, "s3.secret-access-key": testenv.S3ReaderSecret,
	}}
}

// Compare returns an error unless an engine reads just the columns and rows that a relation has in a DuckDB.
func Compare(db *sql.DB, request Request, relation string) error {
	folder, err := os.MkdirTemp("", "lakeferry-engine-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	request.Out = filepath.Join(folder, "rows.parquet")
	names, err := read(request)
	if err != nil {
		return fmt.Errorf("%s fails on %s: %w", request.Engine, request.Path, err)
	}
	columns, err := oracle.Rows(db, "SELECT column_name, column_type FROM (DESCRIBE FROM "+relation+")")
	if err != nil {
		return err
	}
	var want, theirs, ours []string
	for i, c := range columns {
		want = append(want, c[0].String)
		columnType := strings.Replace(c[1].String, "JSON", "VARCHAR", 1)
		theirs = append(theirs, fmt.Sprintf("c%d::%s", i, columnType))
		ours = append(ours, duck.Ident(c[0].String)+"::"+columnType)
	}
	if !slices.Equal(names, want) {
		return fmt.Errorf("%s finds the columns %q in %s, want %q", request.Engine, names, relation, want)
	}
	differing, err := oracle.Rows(db, fmt.Sprintf(`
		WITH theirs AS MATERIALIZED (SELECT %s FROM read_parquet(%s)), ours AS MATERIALIZED (SELECT %s FROM %s)
		SELECT left(side || d::VARCHAR, 300) FROM (
			SELECT '+' AS side, d FROM (FROM theirs EXCEPT ALL FROM ours) d UNION ALL SELECT '-', d FROM (FROM ours EXCEPT ALL FROM theirs) d
		) LIMIT 6`, strings.Join(theirs, ", "), duck.Literal(request.Out), strings.Join(ours, ", "), relation))
	if err == nil && len(differing) > 0 {
		err = fmt.Errorf("%s reads other rows than %s has: %v", request.Engine, relation, differing)
	}
	return err
}

// reader is a Python process, which takes seconds to start and so serves all tests.
type reader struct {
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
}

// readers holds them by their environments.
var readers struct {
	sync.Mutex
	started map[string]*reader
}

// Setup has the readers stopped when all tests have ended. TestMain must pass it to testenv.Main.
func Setup(t testenv.T) {
	readers.started = map[string]*reader{}
	t.Cleanup(func() {
		for _, r := range readers.started {
			if err := errors.Join(r.requests.Close(), r.process.Wait(), os.RemoveAll(r.process.Dir)); err != nil {
				t.Errorf("stop a reader: %v", err)
			}
		}
	})
}

// Python returns the program that has the engines other than Spark.
func Python() string {
	return cmp.Or(os.Getenv("LAKEFERRY_READERS"), checkout.Path(".cache", "readers", "bin", "python"))
}

func read(request Request) (columns []string, err error) {
	python := Python()
	if request.Engine == "spark" {
		python = checkout.Path(".cache", "spark", "bin", "python")
	}
	readers.Lock()
	defer readers.Unlock()
	r := readers.started[python]
	if r == nil {
		if r, err = start(python); err != nil {
			return nil, fmt.Errorf("%w; `make peers` installs the readers, and `make test-spark` Spark", err)
		}
		readers.started[python] = r
	}
	if err := json.NewEncoder(r.requests).Encode(request); err != nil {
		return nil, err
	}
	line, err := r.replies.ReadBytes('\n')
	if err != nil {
		return nil, err
	}
	var reply struct {
		Columns []string
		Error   string
	}
	if err := json.Unmarshal(line, &reply); err != nil || reply.Error != "" {
		return nil, cmp.Or(err, errors.New(reply.Error))
	}
	return reply.Columns, nil
}

func start(python string) (r *reader, err error) {
	r = &reader{process: exec.CommandContext(context.Background(), python, "-c", script)}
	r.process.Env = append(os.Environ(), "SPARK_LOCAL_IP=127.0.0.1")
	if r.process.Dir, err = os.MkdirTemp("", "lakeferry-reader-"); err != nil {
		return nil, err
	}
	if r.requests, err = r.process.StdinPipe(); err != nil {
		return nil, err
	}
	replies, err := r.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	r.replies = bufio.NewReader(replies)
	return r, r.process.Start()
}
