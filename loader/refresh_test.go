package loader

import (
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// scanRig is a pipeline without a slot, on a server where no other test's transactions have rows read again.
type scanRig struct {
	*rig
	server *pgserver.Server
}

func newScanRig(t *testing.T, settings map[string]string, statements string) scanRig {
	t.Parallel()
	r := scanRig{rig: &rig{T: t}, server: testenv.StartWithoutSlots(t, pgserver.Options{Settings: settings})}
	r.cfg, r.reader = backend{catalog: "sqlite"}.open(t, testenv.AsReader(r.server.URL("postgres")))
	r.primary = r.server.URL("postgres")
	r.cfg.MaskKey = testMaskKey
	r.cfg.NoSlot = new(true)
	r.cfg.limits.rangeBytes = noTableIsSmall
	r.exec(statements)
	return r
}

// refresh runs some statements and a sync, and takes what that must have read of each table.
func (r scanRig) refresh(statements, copied string) {
	r.Helper()
	r.sync(statements)
	checkMirror(r, r.cfg, r.report)
	var got []string
	for _, t := range r.report.Tables {
		got = append(got, fmt.Sprint(t.SourceTable, "=", t.Copied))
	}
	if strings.Join(got, " ") != copied {
		r.Fatalf("the rows read are %s, want %s", got, copied)
	}
}

const makeItemsAndLog = `
	CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items SELECT i, 0 FROM generate_series(1, 1000) i;
	CREATE TABLE log (n int); INSERT INTO log SELECT i / 2 FROM generate_series(1, 1000) i`

func TestARefreshFindsTheChangesUnderEveryKindOfKey(t *testing.T) {
	const columns = "(id int, u uuid, code text, part int, n int, pad text, %s)"
	keys := map[string]string{
		"integer": "id", "uuid": "u", "text": "code", "composite": "part, id", "hashed": "code", "soft": "id", "filtered": "id", "parted": "id",
	}
	each := func(statements string) (all string) {
		for name := range keys {
			all += strings.ReplaceAll(statements, "%s", "by_"+name) + ";"
		}
		return all
	}
	var create string
	for name, key := range keys {
		create += "CREATE TABLE by_" + name + fmt.Sprintf(columns, "PRIMARY KEY ("+key+")")
		if name == "parted" {
			create += " PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF by_parted FOR VALUES FROM (MINVALUE) TO (3000);" +
				"CREATE TABLE high PARTITION OF by_parted DEFAULT"
		}
		create += ";"
	}
	const insert = "INSERT INTO %s SELECT i, md5(i::text)::uuid, 'é' || i, i % 3, 0, repeat(md5(i::text), 6) FROM "
	r := newScanRig(t, nil, create+each(insert+"generate_series(1, 6000) i"))
	r.cfg.TableSettings = []TableSettings{
		{Match: []string{"by_hashed"}, Masks: map[string]string{"code": "hmac"}},
		{Match: []string{"by_soft"}, SoftDelete: new(true), History: new(true)},
		{Match: []string{"by_filtered"}, Filter: new("n < 5")},
	}
	r.sync()
	whole := r.report.ReadBytes
	before := r.places("by_integer")
	r.sync(each(`UPDATE %s SET n = 1 WHERE id IN (7, 4000); UPDATE %s SET n = n WHERE id = 9; DELETE FROM %s WHERE id IN (8, 5999, 6000);` +
		insert + "unnest('{0, 7000}'::int[]) i"))
	for _, table := range r.report.Tables {
		r.wantCounts(table.SourceTable, "5 read, +2 ~2 -3")
	}
	if r.report.ReadBytes > whole/20 {
		t.Errorf("it has read %d bytes, and a copy %d", r.report.ReadBytes, whole)
	}
	r.wantMoved("by_integer", before, 5)

	r.sync(strings.Replace(insert, "%s", "by_soft", 1) +
		"abs(8) i; UPDATE by_filtered SET n = 9 WHERE id = 7; UPDATE by_parted SET id = -1 WHERE id = 4000")
	r.wantCounts("by_soft", "1 read, +1 ~0 -0")
	r.wantCounts("by_filtered", "0 read, +0 ~0 -1")
	r.wantCounts("by_parted", "1 read, +1 ~0 -1")
	r.wantCounts("by_text", "0 read, +0 ~0 -0")
	r.want("SELECT id FROM @by_soft WHERE _deleted_at IS NOT NULL", "5999 6000")
	r.want("SELECT id, n, _valid_to IS NULL FROM @by_soft__history WHERE id BETWEEN 7 AND 9", "7,0,false 7,1,true 8,0,false 8,0,true 9,0,true")
	if _, err := Verify(t.Context(), VerifyConfig{Config: r.cfg}); err != nil {
		t.Fatal(err)
	}
}

func TestARefreshAcrossOpenTransactions(t *testing.T) {
	r := newScanRig(t, map[string]string{"max_prepared_transactions": "1"}, makeItemsAndLog)
	r.refresh("", "items=1000 log=1000")
	open := testenv.Connect(t, r.primary).PgConn()
	inOpen := func(statements string) {
		if err := open.Exec(t.Context(), statements).Close(); err != nil {
			t.Fatal(err)
		}
	}
	// The snapshot does not list a subtransaction as running, so its rows look as if they had overtaken the open transaction.
	inOpen("BEGIN; UPDATE items SET n = 1 WHERE id = 1; SAVEPOINT a; INSERT INTO log VALUES (-1); DELETE FROM items WHERE id = 2; RELEASE a")
	r.exec("BEGIN; UPDATE items SET n = 1 WHERE id = 3; PREPARE TRANSACTION 'later'")
	r.refresh("UPDATE items SET n = 1 WHERE id = 4; INSERT INTO log VALUES (-2)", "items=1 log=1")
	r.refresh("INSERT INTO log VALUES (-3)", "items=1 log=1")
	// The log keeps its number of rows, and that of those whose xmin is not older than the open transaction.
	inOpen("DELETE FROM log WHERE n = -2; COMMIT")
	r.refresh("", "items=2 log=1002")
	r.refresh("COMMIT PREPARED 'later'", "items=2 log=0")
	r.refresh("VACUUM FREEZE", "items=0 log=0")
	// A new row is frozen, and a rewrite gives old rows other values.
	r.refresh("UPDATE items SET n = 2 WHERE id = 5;; VACUUM FREEZE;; ALTER TABLE log ALTER n TYPE int USING n + 1", "items=1 log=1002")
}

func TestARefreshReadsOnlyThePartitionThatBringsOldRows(t *testing.T) {
	r := newScanRig(t, nil, `
		CREATE TABLE items (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
		CREATE TABLE a PARTITION OF items FOR VALUES FROM (0) TO (100); CREATE TABLE b PARTITION OF items FOR VALUES FROM (100) TO (200);
		INSERT INTO items SELECT i, 0 FROM generate_series(90, 199) i;
		CREATE TABLE twin (LIKE items INCLUDING ALL); INSERT INTO twin SELECT id, 1 FROM a`)
	r.cfg.Tables = []string{"items"}
	r.refresh("", "items=110")
	r.refresh("DROP TABLE a; ALTER TABLE items ATTACH PARTITION twin FOR VALUES FROM (0) TO (100)", "items=10")
	r.wantCounts("items", "10 read, +0 ~10 -0")
	r.refresh("ALTER TABLE items DETACH PARTITION twin", "items=0")
	r.refresh("ALTER TABLE items ATTACH PARTITION twin FOR VALUES FROM (0) TO (100)", "items=10")
}

func TestARefreshFollowsAFunctionOfItsFilter(t *testing.T) {
	const define = "CREATE OR REPLACE FUNCTION chosen(int) RETURNS bool IMMUTABLE RETURN $1 %% 2 = %d"
	r := newRig(t, fmt.Sprintf(define, 0)+"; CREATE TABLE items AS SELECT generate_series(1, 4) AS id",
		TableSettings{Match: []string{"items"}, Filter: new("public.chosen(id)")})
	r.sync()
	r.sync(fmt.Sprintf(define, 1))
	r.want("FROM @items", "1 3")
}

func TestARefreshAcrossWraparound(t *testing.T) {
	r := newScanRig(t, map[string]string{"autovacuum": "off"}, makeItemsAndLog+";; VACUUM FREEZE")
	r.sync()
	frozen := scalar[int64](t, r.primary, "SELECT min(xmin::text::bigint) FROM log")
	if err := r.server.SkipTo(t.Context(), math.MaxUint32-50); err != nil {
		t.Fatal(err)
	}
	skipTo := func(xid int64) string {
		return fmt.Sprintf("DO $$ BEGIN WHILE pg_current_xact_id()::text::bigint < %d LOOP COMMIT; END LOOP; END $$;;", 1<<32+xid)
	}
	const change = "UPDATE items SET n = 1 WHERE id = %[1]d; DELETE FROM items WHERE id = 100 + %[1]d; INSERT INTO log VALUES (-%[1]d);;"
	r.refresh(fmt.Sprintf(change, 1), "items=999 log=1001")
	r.refresh(fmt.Sprintf(change, 2)+skipTo(10)+fmt.Sprintf(change, 3), "items=2 log=2")
	// Now the xmin of the frozen rows comes round again, so that they pass for new ones.
	r.refresh(skipTo(frozen+10)+fmt.Sprintf(change, 4), "items=996 log=1004")
	r.wantCounts("log", "1004 read, +1 ~0 -0")
	r.refresh(fmt.Sprintf(change, 5), "items=1 log=1")
}

// Each time, old rows come back under their old xmin, and the tables have as many rows as the lake.
func TestARefreshTrustsNothingAfterRecovery(t *testing.T) {
	const change = "UPDATE items SET n = n + 1 WHERE id = 1; UPDATE log SET n = n - 1 WHERE n <= 0"
	const all = "items=1000 log=1000"
	t.Run("a crash takes back a commit", func(t *testing.T) {
		r := newScanRig(t, map[string]string{"wal_writer_delay": "10s", "wal_writer_flush_after": "1GB", "autovacuum": "off"}, makeItemsAndLog)
		r.sync()
		r.exec("SET synchronous_commit = off; " + change)
		r.sync()
		r.want("SELECT n FROM @items WHERE id = 1", "1")
		r.exec("ALTER SYSTEM SET wal_writer_delay = '200ms'")
		if err := r.server.Crash(t.Context()); err != nil {
			t.Fatal(err)
		}
		r.refresh("", all)
		r.refresh("", "items=0 log=0")

		// The postmaster outlives this one.
		backend := testenv.Connect(t, r.primary)
		if err := syscall.Kill(int(backend.PgConn().PID()), syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		awaitRecovery(t, r.server)
		r.refresh("", all)
	})
	t.Run("a disk snapshot and a failover", func(t *testing.T) {
		r := newScanRig(t, nil, makeItemsAndLog)
		snapshot, err := r.server.ColdClone(t.Context(), pgserver.Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = snapshot.Stop() }) // it only removes a folder
		r.sync(change)
		r.primary = snapshot.URL("postgres")
		r.cfg.Source = testenv.AsReader(r.primary)
		r.refresh("CREATE TABLE more AS SELECT generate_series(1, 100000); DROP TABLE more", all)

		standby := testenv.StartStandby(t, snapshot)
		standby.CatchUp(t)
		r.cfg.Source = testenv.AsReader(standby.URL("postgres"))
		r.refresh("", all)
		r.exec("UPDATE items SET n = 5 WHERE id = 2")
		standby.CatchUp(t)
		r.refresh("", "items=1 log=0")

		// The lake gets a change from the primary that the standby never replays.
		testenv.Exec(t, standby.URL("postgres"), "ALTER SYSTEM SET primary_conninfo = ''")
		testenv.Exec(t, standby.URL("postgres"), "SELECT pg_reload_conf()")
		waitFor(t, standby.URL("postgres"), "SELECT NOT EXISTS (SELECT FROM pg_stat_wal_receiver)")
		onStandby := r.cfg
		r.cfg.Source = testenv.AsReader(r.primary)
		r.refresh(change, all)
		wantFailure(t, onStandby, 1, "source_behind")
		if err := standby.Promote(t.Context()); err != nil {
			t.Fatal(err)
		}
		r.cfg = onStandby
		r.primary = standby.URL("postgres")
		r.refresh("", all)
	})
}

// awaitRecovery waits until a server that has lost a process takes connections again.
func awaitRecovery(t *testing.T, server *pgserver.Server) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		_, after, _ := strings.Cut(server.Log(), "reinitializing")
		if strings.Contains(after, "ready to accept") {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the server has not recovered:\n%s", server.Log())
		}
	}
}
