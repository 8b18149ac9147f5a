package history

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture is the history of a mirror (id, note), which once had another column between those two.
type fixture struct {
	*testing.T
	lake    *lake.Lake
	mirror  lake.Table
	history History
}

// newFixture begins the history with the rows of a query, at position 10.
func newFixture(t *testing.T, l *lake.Lake, name string, key []int, rows string) fixture {
	return newFixtureWith(t, l, name, "note", key, rows)
}

// newFixtureWith also takes the name of the second column.
func newFixtureWith(t *testing.T, l *lake.Lake, name, note string, key []int, rows string) fixture {
	table := laketest.Describe(l, name+"_history", "id INTEGER, gone INTEGER, "+note+" VARCHAR")
	table.Columns = append(VersionColumns(), table.Columns...)
	laketest.Create(t, l, table, "")
	f := fixture{t, l, laketest.Describe(l, name, "id INTEGER, "+note+" VARCHAR"), History{Table: table, Live: []int{6, 8}, Key: key}}
	copied := f.copied(rows, 10)
	laketest.Transact(t, l, func(tx *lake.Tx) error { return f.history.Begin(t.Context(), tx, copied) })
	return f
}

func at(position int) Stamp {
	return Stamp{Position: uint64(position), Time: time.Unix(int64(position), 0)}
}

// on prints an event for a staged row.
func on(op string, position int) string {
	return fmt.Sprintf("'%s', %s, %d", op, at(position).TimeSQL(), position)
}

const stillOpen = "NULL, NULL, NULL"

func (f fixture) copied(rows string, position int) Copied {
	return Copied{Table: f.mirror, Files: laketest.Write(f.T, f.lake, f.mirror, rows), At: at(position)}
}

func (f fixture) stage(columns int, format string, events ...any) *lake.Staged {
	return laketest.Stage(f.T, f.lake, columns, fmt.Sprintf(format, events...))
}

func (f fixture) apply(v Versions) error {
	_, err := f.lake.Transact(f.Context(), "test", func(tx *lake.Tx) error { return f.history.Apply(f.Context(), tx, v) })
	return err
}

// expect also checks that each event has the time that goes with its position.
func (f fixture) expect(versions ...string) {
	f.Helper()
	from := " FROM " + f.history.Table.Name.SQL()
	laketest.WantRows(f.T, f.lake, "SELECT id, "+f.mirror.Columns[1].Name+", _op, _valid_from_lsn, _end_op, _valid_to_lsn"+from, versions...)
	laketest.WantRows(f.T, f.lake, from+" WHERE epoch(_valid_from) <> _valid_from_lsn OR epoch(_valid_to) IS DISTINCT FROM _valid_to_lsn")
}

func TestHistory(t *testing.T) {
	l := laketest.Fresh(t)
	byID := []int{0}

	t.Run("changes end versions by key, and a patch takes unsent values", func(t *testing.T) {
		f := newFixture(t, l, "keyed", byID, "VALUES (1, 'a'), (2, 'b'), (3, 'c')")
		laketest.Must(t, f.apply(Versions{
			Closings: f.stage(4, "VALUES (1, %s), (2, %s)", on("update", 20), on("update", 30)),
			Inserts:  f.stage(8, "VALUES (1, 'A', %s, %s)", on("update", 20), on("delete", 40)),
			Patches:  f.stage(10, "VALUES (4, NULL::VARCHAR, %s, %s, 2, true)", on("update", 30), stillOpen),
			Unsent:   []int{1},
		}))
		f.expect("1 a copy 10 update 20", "1 A update 20 delete 40", "2 b copy 10 update 30", "4 b update 30 - -", "3 c copy 10 - -")
		if last, err := LastPosition(t.Context(), l, f.history.Table.Name); last != 40 || err != nil {
			t.Errorf("the last position is %d, %v", last, err)
		}
	})

	t.Run("a closing without an open version is refused unless it is lenient", func(t *testing.T) {
		f := newFixture(t, l, "diverged", byID, "VALUES (1, 'a')")
		closings := func() *lake.Staged { return f.stage(4, "VALUES (1, %[1]s), (9, %[1]s)", on("delete", 20)) }
		if err := f.apply(Versions{Closings: closings()}); !errors.Is(err, lake.ErrDiverged) {
			t.Errorf("got %v, want a divergence", err)
		}
		f.expect("1 a copy 10 - -")
		laketest.Must(t, f.apply(Versions{Closings: closings(), Lenient: true}))
		f.expect("1 a copy 10 delete 20")
	})

	t.Run("without a key each closing ends the latest equal version", func(t *testing.T) {
		f := newFixture(t, l, "multiset", nil, "VALUES (1, NULL), (1, NULL)")
		laketest.Must(t, f.apply(Versions{Inserts: f.stage(8, "VALUES (1, NULL, %s, %s)", on("insert", 20), stillOpen)}))
		laketest.Must(t, f.apply(Versions{Closings: f.stage(5, "VALUES (1, NULL::VARCHAR, %s)", on("delete", 30))}))
		f.expect("1 - copy 10 - -", "1 - copy 10 - -", "1 - insert 20 delete 30")
	})

	t.Run("a version that ends where it began is left out", func(t *testing.T) {
		f := newFixture(t, l, "unseen", byID, "VALUES (1, 'a'), (2, 'b')")
		laketest.Must(t, f.apply(Versions{Closings: f.stage(4, "VALUES (1, %s)", on("delete", 10))}))
		laketest.Transact(t, l, func(tx *lake.Tx) error { return f.history.End(t.Context(), tx, nil, Truncate, at(10)) })
		f.expect()
	})

	t.Run("a region is given in the mirror's columns", func(t *testing.T) {
		f := newFixture(t, l, "region", byID, "VALUES (1, 'a'), (2, 'b')")
		region := lake.Region{{Columns: []int{1}, Operator: ">=", Values: []string{"b"}}}
		laketest.Transact(t, l, func(tx *lake.Tx) error { return f.history.End(t.Context(), tx, region, Delete, at(20)) })
		laketest.Transact(t, l, func(tx *lake.Tx) error { return f.history.End(t.Context(), tx, nil, Truncate, at(30)) })
		f.expect("1 a copy 10 truncate 30", "2 b copy 10 delete 20")
	})

	t.Run("a copy touches only the versions that differ", func(t *testing.T) {
		f := newFixture(t, l, "copied", nil, "VALUES (1, 'a'), (2, 'b'), (3, 'c'), (3, 'c')")
		copied := f.copied("VALUES (1, 'a'), (1, 'a'), (2, 'B'), (3, 'c')", 20)
		laketest.Transact(t, l, func(tx *lake.Tx) error { return f.history.Match(t.Context(), tx, copied, nil, nil) })
		f.expect("1 a copy 10 - -", "1 a copy 20 - -", "2 b copy 10 copy 20", "2 B copy 20 - -", "3 c copy 10 - -", "3 c copy 10 copy 20")
	})

	t.Run("rows are ended and added a few at a time, whatever their columns are named", func(t *testing.T) {
		defer func(memory int64) { l.Engine().Memory = memory }(l.Engine().Memory)
		l.Engine().Memory = 400
		for _, name := range []string{"note", "rowid", "file_index"} {
			f := newFixtureWith(t, l, "few_"+name, name, nil, "VALUES (1, 'a'), (2, 'b'), (3, 'c'), (3, 'c'), (3, 'c'), (4, 'd')")
			copied := f.copied("VALUES (4, 'd'), (5, 'e'), (3, 'c')", 20)
			copied.Files = append(copied.Files, f.copied("VALUES (3, 'c'), (6, 'f'), (4, 'd')", 20).Files...)
			laketest.Transact(t, l, func(tx *lake.Tx) error { return f.history.Match(t.Context(), tx, copied, nil, nil) })
			f.expect("1 a copy 10 copy 20", "2 b copy 10 copy 20", "3 c copy 10 copy 20", "3 c copy 10 - -", "3 c copy 10 - -",
				"4 d copy 10 - -", "4 d copy 20 - -", "5 e copy 20 - -", "6 f copy 20 - -")
		}
	})

	t.Run("a history begins in files that a DELETE can bear", func(t *testing.T) {
		defer func(memory int64) { l.Engine().Memory = memory }(l.Engine().Memory)
		l.Engine().Memory = 400
		f := newFixture(t, l, "begun", byID, "")
		copied := f.copied("VALUES (1, 'a'), (2, 'b')", 20)
		for _, rows := range []string{"VALUES (3, 'c')", "VALUES (4, 'd'), (5, 'e')"} {
			copied.Files = append(copied.Files, f.copied(rows, 20).Files...)
		}
		laketest.Create(t, l, f.mirror, "")
		laketest.Transact(t, l, func(tx *lake.Tx) error {
			return errors.Join(f.history.Begin(t.Context(), tx, copied), tx.AddFiles(t.Context(), f.mirror, copied.Files),
				f.history.Begin(t.Context(), tx, Mirrored(f.mirror, "true", at(30))))
		})
		laketest.WantRows(t, l, "SELECT _valid_from_lsn, sum(id), count(DISTINCT filename) > 1 FROM lake.begun_history GROUP BY ALL",
			"20 15 true", "30 15 true")
	})

	t.Run("the mirror's live rows can stand for a copy", func(t *testing.T) {
		f := newFixture(t, l, "mirrored", byID, "")
		laketest.Create(t, l, f.mirror, "VALUES (1, 'a'), (2, NULL)")
		live := Mirrored(f.mirror, "note IS NULL", at(20))
		laketest.Transact(t, l, func(tx *lake.Tx) error { return f.history.Match(t.Context(), tx, live, nil, nil) })
		f.expect("2 - copy 20 - -")
	})
}
