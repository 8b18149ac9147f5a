package loader

import (
	"bytes"
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// secret is in every value that must stay out of the lake.
const secret = "CLASSIFIED"

// rig is a pipeline that a test drives step by step.
type rig struct {
	*testing.T
	cfg    Config
	reader oracle.Lake
	report Report
	// primary, unless it is "", takes the statements in place of the pipeline's source.
	primary string
}

// newRig makes the source with some statements, and does not sync yet.
func newRig(t *testing.T, statements string, settings ...TableSettings) *rig {
	t.Parallel()
	r := rigAt(t, backend{catalog: "sqlite"})
	r.cfg.TableSettings = settings
	r.exec(statements)
	return r
}

func rigAt(t *testing.T, place backend) *rig {
	r := &rig{T: t}
	r.cfg, r.reader = place.open(t, testenv.Database(t))
	r.cfg.MaskKey = testMaskKey
	return r
}

// exec runs a transaction for each part between double semicolons.
func (r *rig) exec(statements string) {
	r.Helper()
	for part := range strings.SplitSeq(statements, ";;") {
		testenv.Exec(r, cmp.Or(r.primary, r.cfg.Source), part)
	}
}

// sync runs the statements first, if there are any.
func (r *rig) sync(statements ...string) {
	r.Helper()
	for _, statement := range statements {
		r.exec(statement)
	}
	r.note(mustSync(r, r.cfg))
}

// syncUpToLock is for the holder of the catalog lock. It starts a sync, and returns once that waits for the lock.
func (r *rig) syncUpToLock() (finish func()) {
	var report Report
	done := make(chan error, 1)
	go func() {
		var err error
		report, err = Sync(r.Context(), r.cfg)
		done <- err
	}()
	for waiting := false; !waiting && len(done) == 0; time.Sleep(50 * time.Millisecond) {
		status, err := Status(r.Context(), StatusConfig{Config: r.cfg})
		if err != nil {
			r.Errorf("status: %v", err)
			break
		}
		waiting = status.Waiting
	}
	return func() {
		r.Helper()
		if err := <-done; err != nil {
			r.Fatal(err)
		}
		r.note(report)
	}
}

func (r *rig) resync() {
	r.Helper()
	report, err := Resync(r.Context(), ResyncConfig{Config: r.cfg})
	if err != nil {
		r.Fatalf("resync: %v", err)
	}
	r.note(report)
}

func (r *rig) note(report Report) {
	r.Helper()
	r.report = report
	r.reader.Attach = report.Lake.Attach
	for _, t := range report.Tables {
		if safetyNet.MatchString(t.Reason) {
			r.Fatalf("%s was copied, because %s", showTable(t), t.Reason)
		}
	}
}

func dump(t *testing.T, url string) []byte {
	t.Helper()
	text, err := exec.CommandContext(t.Context(), testenv.Postgres(t).Bin("pg_dump"), url).Output()
	if err != nil {
		t.Fatalf("pg_dump: %v", err)
	}
	return text
}

// restore moves the source to a new cluster by dump and restore. Its log starts over, and so do its oids.
func (r *rig) restore() {
	r.Helper()
	server := testenv.StartPostgres(r, pgserver.Options{})
	name := scalar[string](r.T, r.cfg.Source, "SELECT current_database()::text")
	testenv.Exec(r, server.URL("postgres"), "CREATE DATABASE "+name)
	psql := exec.CommandContext(r.Context(), server.Bin("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", server.URL(name))
	psql.Stdin = bytes.NewReader(dump(r.T, r.cfg.Source))
	if output, err := psql.CombinedOutput(); err != nil {
		r.Fatalf("restore: %v\n%s", err, output)
	}
	r.cfg.Source = server.URL(name)
}

// rows returns each row of a query by column name, without its NULLs. Tables are found in schema public.
func (r *rig) rows(query string) (rows []map[string]string) {
	r.Helper()
	for _, text := range r.texts("SELECT to_json(r)::VARCHAR FROM (SELECT COLUMNS(*)::VARCHAR FROM (" + query + ")) r") {
		var row map[string]*string
		if err := json.Unmarshal([]byte(text), &row); err != nil {
			r.Fatal(err)
		}
		values := map[string]string{}
		for name, value := range row {
			if value != nil {
				values[name] = *value
			}
		}
		rows = append(rows, values)
	}
	return rows
}

func (r *rig) texts(query string) (texts []string) {
	r.Helper()
	oracle.Borrow(r, r.reader, func(db *sql.DB) {
		rows, err := oracle.Rows(db, strings.ReplaceAll(query, "@", "lake.public."))
		if err != nil {
			r.Fatalf("%v\nin: %s", err, query)
		}
		for _, row := range rows {
			texts = append(texts, row[0].String)
		}
	})
	return texts
}

// want compares a query's rows, sorted as text, with commas between values and - for NULL. @t is table t of the lake.
func (r *rig) want(query, want string) {
	r.Helper()
	got := r.texts("SELECT concat_ws(',', *COLUMNS(*)) FROM (SELECT coalesce(COLUMNS(*)::VARCHAR, '-') FROM (" + query + "))")
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		r.Fatalf("%s\ngives %s\nwant  %s", query, strings.Join(got, " "), want)
	}
}

func (r *rig) wantColumns(table, want string) {
	r.Helper()
	if got := strings.Join(r.texts("SELECT column_name FROM (DESCRIBE @"+table+")"), " "); got != want {
		r.Fatalf("%s has the columns %s, want %s", table, got, want)
	}
}

func (r *rig) wantTables(want string) {
	r.Helper()
	r.want("SELECT table_name FROM information_schema.tables WHERE table_catalog = 'lake' AND table_schema <> '_lakeferry'", want)
}

func (r *rig) wantWarning(text string) {
	r.Helper()
	if !slices.ContainsFunc(r.report.Warnings, func(warning string) bool { return strings.Contains(warning, text) }) {
		r.Fatalf("no warning holds %q: %q", text, r.report.Warnings)
	}
}

func (r *rig) wantAction(table string, want Action) {
	r.Helper()
	if got := tableNamed(r.T, r.report, table); got.Action != want {
		r.Fatalf("%s was %s (%s), want %s", table, got.Action, got.Reason, want)
	}
}

// wantCounts takes a table's counts in the last report, as in "9 read, +1 ~2 -3".
func (r *rig) wantCounts(table, want string) {
	r.Helper()
	t := tableNamed(r.T, r.report, table)
	if got := fmt.Sprintf("%d read, +%d ~%d -%d", t.Copied, t.Inserted, t.Updated, t.Deleted); got != want {
		r.Errorf("%s has %s, want %s", table, got, want)
	}
}

// places returns the file and the number of each of a table's rows.
func (r *rig) places(table string) []string {
	r.Helper()
	return r.texts("SELECT filename || ':' || file_row_number FROM @" + table)
}

// wantMoved takes the number of a table's earlier places that no longer hold a row.
func (r *rig) wantMoved(table string, earlier []string, want int) {
	r.Helper()
	now := slices.Sorted(slices.Values(r.places(table)))
	moved := slices.DeleteFunc(slices.Clone(earlier), func(place string) bool {
		_, stays := slices.BinarySearch(now, place)
		return stays
	})
	if len(moved) != want {
		r.Errorf("%d rows of %s have left their places, want %d", len(moved), table, want)
	}
}

// secretHolders returns the places that hold the secret: the decoded Parquet files, and the catalog as it is stored.
func (r *rig) secretHolders() (holders []string) {
	r.Helper()
	files := duck.Literal(strings.TrimSuffix(r.cfg.Data, "/") + "/**/*.parquet")
	var searches []string
	for _, file := range r.texts("SELECT file FROM glob(" + files + ")") {
		searches = append(searches, "SELECT DISTINCT "+duck.Literal(file)+" FROM read_parquet("+duck.Literal(file)+") t WHERE contains(t::VARCHAR, '"+secret+"')")
	}
	for some := range slices.Chunk(searches, 100) {
		holders = append(holders, r.texts(strings.Join(some, " UNION ALL "))...)
	}
	if strings.HasPrefix(r.cfg.Lake, "postgres") {
		if bytes.Contains(dump(r.T, r.cfg.Lake), []byte(secret)) {
			holders = append(holders, "the catalog")
		}
		return holders
	}
	folder := strings.TrimSuffix(strings.TrimPrefix(r.cfg.Lake, "duckdb:"), "catalog.duckdb")
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(secret)) {
			holders = append(holders, path)
		}
		return err
	})
	if err != nil {
		r.Fatal(err)
	}
	return holders
}

func (r *rig) wantNoSecret() {
	r.Helper()
	if holders := r.secretHolders(); len(holders) > 0 {
		r.Fatalf("a hidden value is in %q", holders)
	}
}

// forget is what a user does after hiding a column that the lake has had.
func (r *rig) forget() {
	r.Helper()
	if len(r.secretHolders()) == 0 {
		r.Fatal("the search finds no secret in the earlier snapshots")
	}
	mustMaintain(r.T, keepNothing(r.cfg))
	r.wantNoSecret()
}
