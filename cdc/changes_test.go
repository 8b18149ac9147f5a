package cdc_test

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

const (
	keyed   = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b');"
	keyless = "CREATE TABLE t (id int, v text); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (1, 'a'), (2, NULL);"
	toasted = "CREATE TABLE t (id int PRIMARY KEY, v text, doc text); ALTER TABLE t ALTER doc SET STORAGE EXTERNAL;" +
		"INSERT INTO t VALUES (1, 'a', " + big + ");"
	partitioned = `CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
		CREATE TABLE high (v text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
		INSERT INTO t VALUES (1, 'a'), (11, 'b');`
)

func TestBothFeedsGiveTheNetEffect(t *testing.T) {
	url := testenv.Database(t)
	// Transactions are separated by " / ". A want that starts with "resync" is the reason of an error.
	for _, c := range []struct{ name, setup, changes, want string }{
		{"updates collapse", keyed, "UPDATE t SET v = 'x' WHERE id = 1 / UPDATE t SET v = NULL WHERE id = 1", "delete 1; insert 1,-"},
		{"a row comes and goes", keyed, "INSERT INTO t VALUES (3, 'c') / DELETE FROM t WHERE id > 1", "delete 2"},
		{"a key changes twice", keyed, "UPDATE t SET id = 5 WHERE id = 1 / UPDATE t SET id = 6 WHERE id = 5", "delete 1; insert 6,a"},
		{"a rollback", keyed, "BEGIN; DELETE FROM t; ROLLBACK", ""},
		{"a truncate", keyed, "INSERT INTO t VALUES (3, 'c') / TRUNCATE t / INSERT INTO t VALUES (1, 'd')", "truncate; insert 1,d"},
		{"equal rows", keyless, "DELETE FROM t WHERE id = 1 / INSERT INTO t VALUES (1, 'a'), (3, 'c'), (3, 'c')", "delete 1,a; insert 3,c 3,c"},
		{"a keyless update is undone", keyless, "UPDATE t SET id = id + 1 / UPDATE t SET id = id - 1", "nothing"},
		{
			"the identity is an index",
			"CREATE TABLE t (id int, v text NOT NULL UNIQUE); ALTER TABLE t REPLICA IDENTITY USING INDEX t_v_key; INSERT INTO t VALUES (1, 'a')",
			"UPDATE t SET id = 2", "delete a; insert 2,a",
		},

		{"an unsent value", toasted, "UPDATE t SET v = 'b' / UPDATE t SET id = 2", "delete 1; patch 2,b,-,1,true"},
		{"an unsent value of the batch", toasted, "INSERT INTO t VALUES (2, 'b', " + big + ") / UPDATE t SET v = 'c' WHERE id = 2", "insert 2,c,big"},
		{"a full identity sends all", toasted + "ALTER TABLE t REPLICA IDENTITY FULL", "UPDATE t SET v = 'b'", "delete 1; insert 1,b,big"},

		{"a row changes its partition", partitioned, "UPDATE t SET id = 12 WHERE id = 1", "delete 1; insert 12,a"},
		{"all partitions are truncated", partitioned, "TRUNCATE t", "truncate"},
		{"one partition is truncated", partitioned, "TRUNCATE low", "resync: a partition was truncated"},

		{"a column is added", keyed, "ALTER TABLE t ADD w int / INSERT INTO t VALUES (3, 'c', 4)", "insert 3,c"},
		{
			"a column changes its type", keyed, "ALTER TABLE t ALTER id TYPE bigint / INSERT INTO t VALUES (3, 'c')",
			"resync: the stream shows columns that its definition does not explain",
		},
		{
			"the identity changes", keyed, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v) / DELETE FROM t",
			"resync: its replica identity was another for a while",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			testenv.Exec(t, url, "DROP TABLE IF EXISTS t")
			f := newFixtureAt(t, url, c.setup, "t")
			f.exec(strings.Split(c.changes, " / ")...)
			outcome := func(effect string, err error) string {
				if resync, ok := errors.AsType[*cdc.ResyncError](err); ok {
					expect(t, resync.Error(), "table public.t needs a new copy: "+resync.Reason)
					return "resync: " + resync.Reason
				}
				check(t, err)
				return effect
			}
			expect(t, outcome(f.peekWith(f.effect)), c.want)
			window := f.pending()
			feed := f.stream(window.From)
			feed.Cut(window.To)
			expect(t, outcome(f.drain(feed, window.To, f.effect)), c.want)
		})
	}
}

func TestFieldsHaveDistinctNames(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, "ID" int, old_id int, doc text); ALTER TABLE t ALTER doc SET STORAGE EXTERNAL;
		INSERT INTO t VALUES (1, 2, 3, `+big+")", "t")
	f.exec("UPDATE t SET old_id = 4")
	names, err := f.peekWith(func(c *cdc.Changes) string {
		return fieldNames(c.Deletes(t.Context())) + " " + fieldNames(c.Patches(t.Context(), c.Summary().Unsent, nil))
	})
	check(t, err)
	expect(t, names, "id id,ID_1,old_id,doc,old_id_4,doc_unsent")
}

func TestValuesDoNotDependOnTheSession(t *testing.T) {
	// A point has no binary decoder, so all values come as text.
	f := newFixtureAt(t, testenv.DatabaseWith(t, "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"), `
		CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(5,2);
		CREATE TABLE t (é text PRIMARY KEY, p point, d date, b bytea, f float8, m mood, c price, l int[]);
		SET datestyle = German; SET bytea_output = escape; SET extra_float_digits = -5`, "t")
	f.exec("INSERT INTO t VALUES ('ü', '(1,2)', '2001-02-03', 'abc', 0.1234567890123, 'glad', 1.25, '{1,2}')")
	expect(t, f.peek(), "insert ü,(1,2),2001-02-03,YWJj,0.1234567890123,glad,1.25,[1,2]")
	var style string
	check(t, f.conn.QueryRow(t.Context(), "SHOW datestyle").Scan(&style))
	expect(t, style, "German, DMY")
}

func TestAnUnfitValueIsAnErrorOrIsReported(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, n numeric)", "t")
	f.exec("INSERT INTO t VALUES (1, 'NaN')")
	got, err := f.peekWith(func(c *cdc.Changes) string {
		strict := c.Inserts(t.Context(), nil)
		defer strict.Release()
		expect(t, strict.Next(), false)
		if unfit, ok := errors.AsType[*arrowconv.UnfitError](strict.Err()); !ok || unfit.Name != "n" {
			t.Errorf("got %v", strict.Err())
		}
		var original *string
		rows := f.rows(c.Inserts(t.Context(), func(unfit *arrowconv.UnfitError, value func(int) (*string, error)) (err error) {
			original, err = value(unfit.Column)
			return err
		}))
		return fmt.Sprint(rows, *original)
	})
	check(t, err)
	expect(t, got, "[1,-]NaN")
}

func TestTruncatePolicies(t *testing.T) {
	f := newFixture(t, partitioned, "t")
	table := &f.reader.Tables[0]
	f.exec("TRUNCATE t")
	table.Truncate = cdc.TruncateResync
	if _, err := f.peekWith(f.effect); !errors.As(err, new(*cdc.ResyncError)) {
		t.Errorf("got %v", err)
	}
	table.From = f.pending().To
	table.Truncate = cdc.TruncateRelations
	f.exec("INSERT INTO t VALUES (2, 'c'), (12, 'd'); TRUNCATE low; INSERT INTO t VALUES (3, 'e')")
	expect(t, f.peek(), fmt.Sprintf("insert 12,d 2,c...\ntruncate [%d]; insert 3,e", table.Members[0].OID))
}

func TestChangesCanBeSkipped(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.exec("DELETE FROM t; INSERT INTO t VALUES (3, 'c')", "ALTER TABLE t DROP v; INSERT INTO t VALUES (4)")
	f.reader.Tables[0].InsertsOnly = true
	f.reader.Tables[0].SkipUnmatched = true
	expect(t, f.peek(), "insert 3,c")
}

func TestATableGoesOnFromItsNewCopy(t *testing.T) {
	f := newFixture(t, keyed+"CREATE TABLE u (id int PRIMARY KEY)", "t", "u")
	f.exec("INSERT INTO t VALUES (3, 'c'); INSERT INTO u VALUES (1)", "ALTER TABLE t ADD w int DEFAULT 7")
	tables, err := cdc.DescribeTables(t.Context(), f.conn, "t")
	check(t, err)
	f.reader.Tables[0] = tables[0]
	if _, err := f.peekWith(f.effect); !errors.As(err, new(*cdc.ResyncError)) {
		t.Errorf("got %v", err)
	}
	snapshot, err := cdc.Slot{Conn: f.conn, Name: "copy", Temporary: true}.Create(t.Context(), f.replication())
	check(t, err)
	f.reader.Tables[0].From = snapshot.At
	f.exec("INSERT INTO t VALUES (4, 'd')")
	expect(t, f.peek(), "insert 1 | insert 4,d,7")
}

func TestFilterKeepsTheDeletes(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.reader.Tables[0].Inputs = []int{1}
	f.reader.Tables[0].InputOnly = 1
	f.exec("UPDATE t SET v = 'out' WHERE id = 1; INSERT INTO t VALUES (3, 'in'), (4, 'in'), (5, NULL)")
	got, err := f.peekWith(func(c *cdc.Changes) string {
		check(t, c.Filter(func(rows int, columns [][][]byte) (passing []int32, err error) {
			expect(t, rows, 3)
			for row, text := range columns[0] {
				if string(text) == "in" {
					passing = append(passing, int32(row))
				}
			}
			return passing, nil
		}))
		return f.effect(c)
	})
	check(t, err)
	expect(t, got, "delete 1; insert 3 4")
}

// The rows take two questions, of which the second reuses the buffers of the first.
func TestFilterAllocatesNothingPerRow(t *testing.T) {
	const inserted = 60_000
	f := newFixture(t, keyed, "t")
	f.reader.Tables[0].Inputs = []int{1, 0}
	f.exec(fmt.Sprintf("INSERT INTO t SELECT n, CASE n %% 3 WHEN 0 THEN '' WHEN 1 THEN 'v' END FROM generate_series(3, %d + 2) n", inserted))
	emptyAndRound := func(rows int, columns [][][]byte) (passing []int32, err error) {
		for row := range rows {
			if v := columns[0][row]; v != nil && len(v) == 0 && bytes.HasSuffix(columns[1][row], []byte("0000")) {
				passing = append(passing, int32(row))
			}
		}
		return passing, nil
	}
	got, err := f.peekWith(func(c *cdc.Changes) string {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		check(t, c.Filter(emptyAndRound))
		runtime.ReadMemStats(&after)
		if allocations := after.Mallocs - before.Mallocs; allocations > inserted/2 {
			t.Errorf("%d rows took %d allocations", inserted, allocations)
		}
		return f.effect(c)
	})
	check(t, err)
	expect(t, got, "insert 30000, 60000,")
}

func TestHistoryHasEachCommittedVersion(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.reader.Tables[0].History = true
	f.exec("UPDATE t SET v = 'unseen' WHERE id = 1; UPDATE t SET v = 'x' WHERE id = 1", "DELETE FROM t WHERE id = 1")
	got, err := f.peekWith(func(c *cdc.Changes) string {
		expect(t, fieldNames(c.Versions(t.Context(), nil, nil)), "id,v,begin_operation,begin_time,begin_lsn,end_operation,end_time,end_lsn")
		closings := f.rows(c.Closings(t.Context()))
		versions := f.rows(c.Versions(t.Context(), nil, nil))
		if len(closings) != 1 || len(versions) != 1 {
			t.Fatalf("got closings %v and versions %v", closings, versions)
		}
		version := strings.Split(versions[0], ",")
		expect(t, closings[0], "1,"+strings.Join(version[2:5], ","))
		return fmt.Sprint(version[:3], version[5])
	})
	check(t, err)
	expect(t, got, "[1 x update]delete")
}

func TestKeysOnlyHasEveryTouchedKey(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.reader.Tables[0].KeysOnly = true
	f.exec("UPDATE t SET id = 5 WHERE id = 1; INSERT INTO t VALUES (3, 'c'); DELETE FROM t WHERE id = 3")
	got, err := f.peekWith(func(c *cdc.Changes) (keys string) {
		for oid, key := range c.Touched() {
			expect(t, oid, f.reader.Tables[0].Members[0].OID)
			keys += string(key[0])
		}
		return keys
	})
	check(t, err)
	expect(t, got, "153")
}

func TestSoftDeleteKeepsARowWithItsCommitTime(t *testing.T) {
	f := newFixture(t, keyed, "t")
	table := &f.reader.Tables[0]
	table.SoftDelete = true
	table.Columns = append(table.Columns, arrowconv.Column{Name: "deleted_at", Type: arrowconv.Type{Kind: arrowconv.TimestampTZ}})
	f.exec("UPDATE t SET v = 'x' WHERE id = 1; DELETE FROM t")
	got := f.peek()
	last, err := f.reader.LastBefore(t.Context(), f.pending().To)
	check(t, err)
	// The batch knows the first row whole, and of the second only the key.
	expect(t, got, fmt.Sprintf("delete 1 2; insert 1,x,%[1]s; patch 2,-,%[1]s,2,true", last.Clock().Format(time.RFC3339Nano)))
}

func TestALabelThatWasRenamedNeedsANewCopy(t *testing.T) {
	f := newFixture(t, "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE t (id int PRIMARY KEY, m mood[])", "t")
	f.reader.Tables[0].Labels = map[int][]string{1: {"sad", "happy"}}
	f.exec("INSERT INTO t VALUES (1, '{sad}')")
	expect(t, f.peek(), `insert 1,["sad"]`)
	f.exec("INSERT INTO t VALUES (2, '{sad,glad}')", "ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'")
	if _, err := f.peekWith(f.effect); !errors.As(err, new(*cdc.ResyncError)) {
		t.Errorf("got %v", err)
	}
}
