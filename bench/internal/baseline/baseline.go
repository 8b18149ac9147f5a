// Package baseline holds what lakeferry is compared with: floors, which read from Postgres and discard the bytes,
// and other ways to fill a DuckLake. Each runs in a process of its own.
package baseline

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader"
)

// Kind names a baseline.
type Kind string

// The baselines that Run knows.
const (
	CopyFloor  Kind = "copy-floor"
	PeekFloor  Kind = "peek-floor"
	Walsender  Kind = "walsender"
	DuckDB     Kind = "duckdb"
	Appender   Kind = "appender"
	Statements Kind = "statements"
	Stock      Kind = "stock"
	API        Kind = "api"
)

// Job is one run of a baseline. It travels on a command line, so it does not hold the source.
type Job struct {
	Kind   Kind
	Schema string
	// Lake is empty for a lake that is no folder, which the variable PlaceVariable describes.
	Lake         string
	ExtensionDir string
	// Pipeline, Workers, Decoders and Memory are those of loader.Config.
	Pipeline          string
	Workers, Decoders int
	Memory            int64
	// Slot and Publication say which changes to read.
	Slot, Publication string
	// Statement is what Stock runs on the lake.
	Statement string
	// Until is the log position at which Walsender and Statements stop.
	Until int64

	source string
}

// PlaceVariable holds an engine.Place as JSON. That has secrets, which must not be on a command line.
const PlaceVariable = "BENCH_LAKE"

// Outcome is what a baseline prints.
type Outcome struct {
	// Rows counts the rows or changes that it read.
	Rows int64 `json:"rows"`
	// Seconds, if set, is the time of the work that grows with Rows, or for API that of the call.
	Seconds float64 `json:"seconds"`
	Note    string  `json:"note"`
	// Report is what API's call returned.
	Report loader.Report `json:"report,omitzero"`
}

// Run carries out the job that its one argument holds as JSON, and writes the Outcome as JSON.
func Run(ctx context.Context, args []string, out io.Writer) error {
	job := Job{source: os.Getenv("LAKEFERRY_SOURCE")}
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &job) != nil {
		return errors.New("the job is not JSON")
	}
	work, known := map[Kind]func(context.Context, Job) (Outcome, error){
		CopyFloor: copyFloor, PeekFloor: peekFloor, Walsender: walsenderFloor,
		DuckDB: filling(createTableAs), Appender: filling(appendRows), Statements: filling(applyStatements),
		Stock: runStock, API: callAPI,
	}[job.Kind]
	if !known {
		return fmt.Errorf("there is no baseline %q", job.Kind)
	}
	outcome, err := work(ctx, job)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(outcome)
}

// filling gives a baseline a session at the source, and a DuckDB with the job's lake attached.
func filling(work func(context.Context, Job, *pgx.Conn, *engine.Engine) (Outcome, error)) func(context.Context, Job) (Outcome, error) {
	return func(ctx context.Context, job Job) (outcome Outcome, err error) {
		conn, err := scratch.Connect(ctx, job.source)
		if err != nil {
			return outcome, err
		}
		defer source.Close(ctx, conn.PgConn())
		db, err := engine.Open(ctx, job.ExtensionDir, os.TempDir())
		if err != nil {
			return outcome, err
		}
		defer func() { err = errors.Join(err, db.Close()) }()
		place := engine.Place{Folder: job.Lake}
		if job.Lake == "" && json.Unmarshal([]byte(os.Getenv(PlaceVariable)), &place) != nil {
			return outcome, errors.New("the job names no lake")
		}
		if err := db.WriteLake(ctx, place); err != nil {
			return outcome, err
		}
		return work(ctx, job, conn, db)
	}
}

// runStock runs a statement that only reads the lake, and returns a number of rows.
func runStock(ctx context.Context, job Job) (outcome Outcome, err error) {
	db, err := engine.Open(ctx, job.ExtensionDir, os.TempDir())
	if err != nil {
		return outcome, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.ReadLake(ctx, engine.Place{Folder: job.Lake}); err != nil {
		return outcome, err
	}
	err = db.QueryRowContext(ctx, job.Statement).Scan(&outcome.Rows)
	return outcome, err
}

// callAPI is a Go program that syncs.
func callAPI(ctx context.Context, job Job) (Outcome, error) {
	start := time.Now()
	report, err := loader.Sync(ctx, loader.Config{
		Source: job.source, Lake: job.Lake, Name: job.Pipeline, Tables: []string{job.Schema + ".*"},
		Workers: job.Workers, Decoders: job.Decoders, Memory: job.Memory, ExtensionDir: job.ExtensionDir,
	})
	return Outcome{Seconds: time.Since(start).Seconds(), Report: report}, err
}

//go:embed dlt.py
var dltScript string

const python = "python3"

// FindDLT returns a command line that succeeds if dlt is installed.
func FindDLT() []string { return []string{python, "-c", "import dlt"} }

// DLT returns the command line of dlt's copy, which prints an Outcome. It runs without lakeferry, whose time and
// memory would otherwise count as dlt's.
func DLT(job Job) []string {
	return []string{python, "-c", dltScript, job.Schema, job.Lake, job.ExtensionDir, strconv.Itoa(job.Workers)}
}
