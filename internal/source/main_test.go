package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// database is a test's own, with a session that the test may use for anything.
type database struct {
	t      *testing.T
	url    string
	source *Source
	conn   *pgx.Conn
}

// inspector watches the publication that a test may make.
var inspector = Inspector{Publications: []string{"pub"}}

func newDatabase(t *testing.T, setup string) *database {
	t.Helper()
	d := open(t, testenv.Database(t))
	d.exec(setup)
	return d
}

func open(t *testing.T, url string) *database {
	t.Helper()
	source, err := New(url, 100*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	d := &database{t: t, url: url, source: source}
	d.conn = d.connect()
	return d
}

func (d *database) connect() *pgx.Conn {
	d.t.Helper()
	conn, err := d.source.Connect(d.t.Context())
	d.must(err)
	d.t.Cleanup(func() { Close(context.Background(), conn.PgConn()) })
	return conn
}

func (d *database) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// exec runs statements in one transaction, with the search path of an application.
func (d *database) exec(statements string) {
	d.t.Helper()
	_, err := d.conn.Exec(d.t.Context(), "SET LOCAL search_path = public; SET LOCAL lock_timeout = 0; "+statements)
	d.must(err)
}

func (d *database) table(name string) Table { return d.tableIn("", name) }

func (d *database) tableIn(snapshot, name string) Table {
	d.t.Helper()
	tables, err := inspector.Tables(d.t.Context(), d.conn, snapshot, func(all []Listed) ([]Listed, error) {
		return slices.DeleteFunc(slices.Clone(all), func(l Listed) bool { return l.Name != name }), nil
	})
	if err != nil || len(tables) != 1 {
		d.t.Fatalf("found %d tables named %s: %v", len(tables), name, err)
	}
	return tables[0]
}

// snapshot exports one that lasts until the test ends, or until holder is closed.
func (d *database) snapshot() (s *Snapshot, holder *pgx.Conn) {
	d.t.Helper()
	holder = d.connect()
	_, err := holder.Exec(d.t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ")
	d.must(err)
	s = &Snapshot{Inspector: inspector, Encoding: "UTF8", Control: d.connect()}
	d.must(holder.QueryRow(d.t.Context(), "SELECT pg_export_snapshot()").Scan(&s.Name))
	return s, holder
}

// copyColumn returns the values that one column has in those of a range's rows that meet a filter.
func (d *database) copyColumn(s *Snapshot, r Range, num int16, filter string, opts arrowconv.Options) (values []string, err error) {
	ctx := d.t.Context()
	if d.conn.IsClosed() {
		d.conn = d.connect()
	}
	a := r.Relation.Attribute(num)
	columns := []arrowconv.Column{{Name: a.Name, Type: a.Type, Binary: true}}
	err = s.CopyColumns(ctx, d.conn, r, columns, filter, func(rows *Rows) error {
		records := arrowconv.NewReader(ctx, columns, rows, opts)
		defer records.Release()
		for records.Next() {
			column := records.RecordBatch().Column(0)
			for i := range column.Len() {
				values = append(values, strings.Clone(column.ValueStr(i)))
			}
		}
		return records.Err()
	})
	return values, err
}

// copyIDs is copyColumn for all values of the first column.
func (d *database) copyIDs(s *Snapshot, r Range) ([]string, error) {
	return d.copyColumn(s, r, 1, "", arrowconv.Options{})
}

func wantFault(t *testing.T, err error, code fault.Code, words ...any) {
	t.Helper()
	failure, ok := errors.AsType[*fault.Error](err)
	if !ok || failure.Code != code || failure.Hint == "" {
		t.Fatalf("got %#v, want the code %s and a hint", err, code)
	}
	for _, word := range words {
		if !strings.Contains(failure.Message+"\n"+failure.Hint, fmt.Sprint(word)) {
			t.Errorf("%q with the hint %q does not say %q", failure.Message, failure.Hint, fmt.Sprint(word))
		}
	}
}

// texts gives one column's values in the form that predicates and finders take. "NULL" stands for NULL.
func texts(values ...string) [][]byte {
	column := make([][]byte, len(values))
	for i, value := range values {
		if value != "NULL" {
			column[i] = []byte(value)
		}
	}
	return column
}
