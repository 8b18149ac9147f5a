package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"pgregory.net/rapid"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/internal/term"
)

func TestSplitLeavesNoGapAndNoOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		blocks := rapid.Int64Range(0, 1<<20).Draw(t, "blocks")
		size := Size{Blocks: blocks, Bytes: blocks*8192 + rapid.Int64Range(0, 1<<32).Draw(t, "toast")}
		next := rapid.Int64Range(0, blocks+1).Draw(t, "first")
		ranges := Split(Relation{}, size, next, rapid.IntRange(1, 16).Draw(t, "workers"), rapid.Int64Range(1<<22, 1<<30).Draw(t, "bytes"))
		for i, r := range ranges {
			if last := i == len(ranges)-1; r.First != next || last && r.End != 0 || !last && r.End <= r.First {
				t.Fatalf("range %d of %d is from %d to %d, after block %d", i, len(ranges), r.First, r.End, next)
			}
			next = r.End
		}
	})
}

func TestRangesYieldEachRowOfTheSnapshotOnce(t *testing.T) {
	const rows = 5000
	d := newDatabase(t, fmt.Sprintf(`
		CREATE TABLE t (id int); INSERT INTO t SELECT generate_series(1, %d);
		CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (-1)`, rows))
	relation := d.table("t").Relation
	sizes, err := Sizes(t.Context(), d.conn, []Relation{relation})
	d.must(err)
	s, _ := d.snapshot()
	d.exec("UPDATE t SET id = -id WHERE id % 3 = 0; DELETE FROM t WHERE id % 5 = 0; INSERT INTO t VALUES (0)")

	var want []string
	for id := range rows {
		want = append(want, strconv.Itoa(id+1))
	}
	// A size may be out of date by the time of the snapshot, so the last range has no end.
	for _, size := range []Size{sizes[0], {Blocks: sizes[0].Blocks / 2, Bytes: sizes[0].Bytes / 2}} {
		ranges := Split(relation, size, 0, 3, 32<<10)
		var got []string
		for _, r := range ranges {
			ids, err := d.copyIDs(s, r)
			d.must(err)
			got = append(got, ids...)
		}
		if len(ranges) < 3 || !slices.Equal(got, want) {
			t.Errorf("%d ranges of %+v gave %d rows, want 1 to %d", len(ranges), size, len(got), rows)
		}
	}
}

func TestRowsOfAnySizeArriveWholeInEitherForm(t *testing.T) {
	d := newDatabase(t, `
		CREATE FUNCTION noisy(id int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'row'; RETURN true; END $$;
		CREATE TABLE t AS SELECT id, repeat('é', CASE WHEN id % 1000 = 0 THEN id * 20 ELSE id % 50 END) AS note, id / 4.0 AS amount
		FROM generate_series(1, 12000) id`)
	s, _ := d.snapshot()
	for _, binary := range []bool{false, true} {
		columns := []arrowconv.Column{
			{Name: "note", Type: arrowconv.Type{Kind: arrowconv.Text}, Binary: binary},
			{Name: "amount", Type: arrowconv.Type{Kind: arrowconv.Decimal, Precision: 9, Scale: 2}, Binary: !binary},
		}
		id := 0
		whole := Range{Relation: d.table("t").Relation}
		d.must(s.CopyColumns(t.Context(), d.connect(), whole, columns, "id % 777 > 0 OR public.noisy(id)", func(rows *Rows) error {
			records := arrowconv.NewReader(t.Context(), columns, rows, arrowconv.Options{})
			defer records.Release()
			for records.Next() {
				notes := records.RecordBatch().Column(0).(*array.String)
				for i, amount := range records.RecordBatch().Column(1).(*array.Decimal32).Values() {
					id++
					length := id % 50
					if id%1000 == 0 {
						length = id * 20
					}
					if notes.Value(i) != strings.Repeat("é", length) || int(amount) != id*25 {
						return fmt.Errorf("row %d has %d bytes and the amount %d", id, len(notes.Value(i)), amount)
					}
				}
			}
			if id != 12000 || rows.Count != 12000 {
				t.Errorf("got %d rows, and counted %d", id, rows.Count)
			}
			return records.Err()
		}))
	}
}

func TestASnapshotRefusesATableThatWasAltered(t *testing.T) {
	d := newDatabase(t, "")
	for _, c := range []struct{ read, ddl string }{
		{"t", "TRUNCATE t"},
		{"t", "ALTER TABLE t ALTER id TYPE bigint"},
		{"t", "DROP TABLE t CASCADE"},
		{"t", "ALTER TABLE t RENAME TO u; CREATE TABLE t (id int)"},
		{"v", "TRUNCATE t"},
	} {
		d.exec("DROP TABLE IF EXISTS t, u CASCADE; CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
		if c.read == "v" {
			d.exec("CREATE VIEW v AS TABLE t")
		}
		whole := Range{Relation: d.table(c.read).Relation}
		s, _ := d.snapshot()
		d.must(s.Check(t.Context(), whole.Relation))
		d.exec(c.ddl)
		if ids, err := d.copyIDs(s, whole); !errors.Is(err, ErrChanged) {
			t.Errorf("after %s, %s gave %v (%v)", c.ddl, c.read, ids, err)
		}
		if err := s.Check(t.Context(), whole.Relation); c.read == "t" && !errors.Is(err, ErrChanged) {
			t.Errorf("after %s, Check gave %v", c.ddl, err)
		}
	}
}

func TestACopyThatCannotBeWholeFails(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (id int); INSERT INTO t SELECT generate_series(1, 5000)")
	whole := Range{Relation: d.table("t").Relation}
	s, holder := d.snapshot()

	locker := testenv.Connect(t, d.url)
	_, err := locker.Exec(t.Context(), "BEGIN; LOCK TABLE t")
	d.must(err)
	_, err = d.copyIDs(s, whole)
	wantFault(t, err, fault.SourceBlocked, "pid ", locker.PgConn().PID(), term.LockTimeout)
	if table, ok := errors.AsType[*TableError](err); !ok || table.OID != whole.Relation.OID {
		t.Errorf("%v does not concern the table alone", err)
	}
	_, err = locker.Exec(t.Context(), "ROLLBACK")
	d.must(err)

	if _, err := d.copyColumn(s, whole, 1, "1 / (4000 - id) >= 0", arrowconv.Options{}); err == nil {
		t.Error("the server's error after the first rows was missed")
	}

	const query = "SELECT id FROM public.t"
	conn := d.connect()
	if err := s.CopyQuery(t.Context(), conn, whole, query, func(*Rows) error { return nil }); err == nil || !conn.IsClosed() {
		t.Errorf("rows that were left unread gave %v, and the session is closed: %v", err, conn.IsClosed())
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = s.CopyQuery(ctx, d.connect(), whole, query, func(rows *Rows) error {
		rows.Progress = cancel
		for {
			if row, err := rows.Next(); row == nil {
				return err
			}
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a copy that was cancelled in its progress report gave %v", err)
	}

	_, err = holder.Exec(t.Context(), "ROLLBACK")
	d.must(err)
	_, err = d.copyIDs(s, whole)
	wantFault(t, err, fault.SourceLost, "snapshot")
}

func TestASessionServesAgainAfterACancelledRead(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t AS SELECT 1 AS id")
	whole := Range{Relation: d.table("t").Relation}
	s, _ := d.snapshot()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := s.read(ctx, d.conn, whole, func() error {
		cancel()
		return ctx.Err()
	})
	if !errors.Is(err, context.Canceled) || d.conn.PgConn().TxStatus() != 'I' {
		t.Errorf("got %v, and the session's status is %c", err, d.conn.PgConn().TxStatus())
	}
	if ids, err := d.copyIDs(s, whole); err != nil || len(ids) != 1 {
		t.Errorf("the next read gave %v, %v", ids, err)
	}
}

func TestAFinderLocatesRowsByTheTextOfTheirKeys(t *testing.T) {
	d := newDatabase(t, `
		CREATE TABLE t (id int, amount numeric, name text, PRIMARY KEY (name, amount));
		INSERT INTO t VALUES (1, 1.5, 'a'), (2, 1.5, 'it''s'), (3, 2, 'a')`)
	relation := d.table("t").Relation
	if _, err := NewFinder(t.Context(), d.conn, relation, []string{"name"}); !errors.Is(err, ErrUnfindable) {
		t.Errorf("a part of the key gave %v", err)
	}
	finder, err := NewFinder(t.Context(), d.conn, relation, []string{"amount", "name"})
	d.must(err)
	s, _ := d.snapshot()
	d.exec("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 9, 'a')")

	places, err := s.Find(t.Context(), d.conn, finder, [][][]byte{texts("1.5", "2", "2.00", "9"), texts("it's", "a", "a", "a")})
	if err != nil || len(places) != 3 || places[1] != places[2] {
		t.Fatalf("got %v (%v), want three places of which the last two are equal", places, err)
	}
	if ids, err := d.copyIDs(s, Range{Relation: relation, Places: places}); !slices.Equal(ids, []string{"2", "3"}) || err != nil {
		t.Errorf("those places hold %v (%v)", ids, err)
	}
	_, err = s.Find(t.Context(), d.conn, finder, [][][]byte{texts("secret"), texts("a")})
	if !errors.Is(err, ErrUnfindable) || strings.Contains(err.Error(), "secret") {
		t.Errorf("a key that its type refuses gave %v", err)
	}
}

func TestAByteWithoutAUTF8FormSpoilsOnlyItsValue(t *testing.T) {
	d := open(t, testenv.DatabaseWith(t, "ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0"))
	d.exec(`CREATE TABLE t (note text); INSERT INTO t VALUES ('5 €'), (E'a\x81'), ('é')`)
	encoding, err := d.source.EncodingOf(t.Context(), d.conn)
	d.must(err)
	defer encoding.Close(t.Context())
	s, _ := d.snapshot()
	s.Encoding = encoding.Name()

	var originals []string
	opts := encoding.Options(t.Context())
	opts.OnUnfit = func(_ *arrowconv.UnfitError, value func(int) (*string, error)) error {
		text, err := value(0)
		originals = append(originals, *text)
		return err
	}
	got, err := d.copyColumn(s, Range{Relation: d.table("t").Relation}, 1, "note <> 'é'", opts)
	if !slices.Equal(got, []string{"5 €", "(null)"}) || !slices.Equal(originals, []string{`a\x81`}) || err != nil {
		t.Errorf("got %q, and the originals %q (%v)", got, originals, err)
	}
}
