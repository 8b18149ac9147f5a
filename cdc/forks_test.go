package cdc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// evenCutter makes stretches of one size, and keeps what it is told of them.
type evenCutter struct {
	decoders int
	size     cdc.LSN
	read     []cdc.Stretch
}

func (c *evenCutter) Decoders() int            { return c.decoders }
func (c *evenCutter) Cut(from cdc.LSN) cdc.LSN { return from + c.size }
func (c *evenCutter) Note(s cdc.Stretch)       { c.read = append(c.read, s) }

// onceCutter makes two stretches.
type onceCutter struct {
	evenCutter
	at cdc.LSN
}

func (c *onceCutter) Cut(from cdc.LSN) cdc.LSN {
	if from < c.at {
		return c.at
	}
	return math.MaxUint64
}

func cutInto(window cdc.Window, stretches, decoders int) *evenCutter {
	return &evenCutter{decoders: decoders, size: (window.To-window.From)/cdc.LSN(stretches) + 1}
}

func (f *fixture) forks(window cdc.Window, cutter cdc.Cutter) *cdc.ForkFeed {
	return f.reader.PeekInForks(f.t.Context(), window, cutter, newForks())
}

func newForks() *cdc.Forks {
	return &cdc.Forks{NewName: func(string) string { return fmt.Sprint("fork_", slots.Add(1)) }}
}

// peekInForks reads a window to its end, and makes sure that no fork is left.
func (f *fixture) peekInForks(window cdc.Window, cutter cdc.Cutter) string {
	f.t.Helper()
	feed := f.forks(window, cutter)
	text, err := f.drain(feed, window.To+1, f.effect)
	expect(f.t, err, io.EOF)
	check(f.t, feed.Close(f.t.Context()))
	expect(f.t, f.count("pg_replication_slots WHERE temporary AND database = current_database()"), 0)
	return text
}

func (f *fixture) count(from string) (n int) {
	f.t.Helper()
	check(f.t, f.conn.QueryRow(f.t.Context(), "SELECT count(*) FROM "+from).Scan(&n))
	return n
}

// tangle writes transactions that overlap each other, DDL, and places from which decoding can restart.
func (f *fixture) tangle() {
	sessions := []*fixture{{t: f.t, conn: testenv.Connect(f.t, f.url)}, {t: f.t, conn: testenv.Connect(f.t, f.url)}}
	long := sessions[0]
	short := sessions[1]
	long.exec("BEGIN; INSERT INTO other VALUES (0)")
	for i := 1; i <= 3; i++ {
		short.exec(fmt.Sprintf("BEGIN; INSERT INTO other VALUES (%[1]d0); PREPARE TRANSACTION 'p%[1]d'", i))
		long.exec(fmt.Sprintf("SAVEPOINT s; INSERT INTO other VALUES (%[1]d1); ROLLBACK TO s; INSERT INTO other VALUES (%[1]d2)", i))
		f.exec(fmt.Sprintf("INSERT INTO t VALUES (%[1]d00, 'a'); ALTER TABLE t ADD c%[1]d int; UPDATE t SET v = 'b' WHERE id = %[1]d00", i),
			"CHECKPOINT",
			fmt.Sprintf("ALTER TABLE t DROP c%d", i),
			fmt.Sprintf("DELETE FROM t WHERE id = %d00", i-1),
			fmt.Sprintf("%s PREPARED 'p%d'", []string{"ROLLBACK", "COMMIT"}[i%2], i))
		if i == 2 {
			long.exec("COMMIT; BEGIN")
		}
	}
	long.exec("COMMIT")
}

func TestForksReadWhatOnePeekDoesWhereverTheLogIsCut(t *testing.T) {
	t.Parallel()
	settings := map[string]string{"max_prepared_transactions": "5", "autovacuum": "off", "shared_buffers": "8MB"}
	server := testenv.StartPostgres(t, pgserver.Options{Settings: settings})
	f := newFixtureAt(t, server.URL("postgres"), keyed+"; CREATE TABLE other (id int PRIMARY KEY)", "t", "other")
	// Each change is a batch of its own, so that their order counts.
	f.reader.BatchBytes = 1
	readers := []*fixture{f}
	if server.Version() >= 16 {
		readers = append(readers, f.onStandby(server, settings))
	}
	f.tangle()
	end := f.pending().To
	want := f.peek()
	expect(t, strings.Count(want, "\n")+1, 14)
	for _, r := range readers {
		eventually(t, "the log has arrived", func() bool { return r.status().Flushed >= end })
		window := cdc.Window{From: r.start, To: end}
		for stretches, decoders := range map[int]int{2: 2, 5: 1, 23: 3} {
			cutter := cutInto(window, stretches, decoders)
			expect(t, r.peekInForks(window, cutter), want)
			expect(t, len(cutter.read), stretches)
			if last := cutter.read[stretches-1]; stretches == 5 && cdc.LSN(last.Skipped) >= last.From-window.From {
				t.Errorf("the last stretch has read the whole log again: %+v", last)
			}
		}
		expect(t, r.status().Confirmed, r.start)
	}

	if server.Version() >= 17 {
		f.checkWaitsForStandbys()
	}
}

// onStandby returns the fixture with a slot of its own on a new standby.
func (f *fixture) onStandby(primary *pgserver.Server, settings map[string]string) *fixture {
	t := f.t
	server, err := primary.Standby(t.Context(), pgserver.Options{Settings: settings})
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	reader := *f.reader
	standby := &fixture{t: t, url: server.URL("postgres"), conn: testenv.Connect(t, server.URL("postgres")), reader: &reader}
	reader.Slot.Conn = standby.conn
	replication := standby.replication()
	made := make(chan error, 1)
	go func() {
		snapshot, err := reader.Slot.Create(t.Context(), replication)
		standby.start = snapshot.At
		made <- errors.Join(err, replication.Close(t.Context()))
	}()
	eventually(t, "the standby has a slot", func() bool {
		f.exec("SELECT pg_log_standby_snapshot(), pg_logical_emit_message(true, 'flush', '')")
		return len(made) > 0
	})
	check(t, <-made)
	return standby
}

func (f *fixture) checkWaitsForStandbys() {
	t := f.t
	f.reader.Slot.Name = "failing_over"
	f.exec("SELECT pg_create_logical_replication_slot('failing_over', 'pgoutput', failover => true)",
		"SELECT pg_create_physical_replication_slot('late', true)",
		"ALTER SYSTEM SET synchronized_standby_slots = 'late'", "SELECT pg_reload_conf()")
	eventually(t, "the setting holds", func() bool { return f.count("pg_settings WHERE setting = 'late'") == 1 })
	f.exec("DELETE FROM t WHERE id = 1")
	window := f.pending()
	observer := &fixture{t: t, conn: testenv.Connect(t, f.url)}
	feed := f.forks(window, cutInto(window, 1, 2))
	eventually(t, "a fork is made", func() bool { return observer.count("pg_replication_slots WHERE temporary") == 1 })
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := feed.Next(brief)
	expect(t, err, context.DeadlineExceeded)
	observer.exec("SELECT pg_replication_slot_advance('late', pg_current_wal_flush_lsn())")
	got, err := f.drain(feed, window.To, f.effect)
	check(t, errors.Join(err, feed.Close(t.Context())))
	expect(t, got, "delete 1...")
}

func TestForksReadTextIfAValueHasNoBinaryForm(t *testing.T) {
	f := withoutBinary(t)
	f.reader.BatchBytes = 1
	window := f.pending()
	expect(t, f.peekInForks(window, cutInto(window, 3, 2)), "insert 1...\ninsert 2...\ninsert 3...\ndelete 2...\ninsert 4...")
	expect(t, f.reader.Slot.CanPeek(), true)
}

func TestForksShareTheMemoryAndStreamWhatHasNoRoom(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.exec("INSERT INTO t SELECT generate_series(3, 8000)", "DELETE FROM t WHERE id > 1")
	alter := func(setting string) {
		f.exec(fmt.Sprintf("DO $$ BEGIN EXECUTE format('ALTER DATABASE %%I SET %s', current_database()); END $$", setting))
	}
	window := f.pending()
	read := func(decoders int) cdc.Stretch {
		cutter := cutInto(window, 1, decoders)
		expect(t, f.peekInForks(window, cutter), "delete 2")
		return cutter.read[0]
	}
	if testenv.Postgres(t).Version() >= 15 {
		alter("logical_decoding_work_mem = 4096")
		expect(t, read(1).Spilled, 0)
		expect(t, read(8).Spilled > 0, true)
	}
	alter("temp_file_limit = 0")
	alter("work_mem = 512")
	expect(t, read(2).Overflowed, true)
	expect(t, f.status().Confirmed, f.start)
}

func TestAStretchWithoutRoomFollowsOneThatWasConfirmed(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.exec("DELETE FROM t WHERE id = 1")
	cut := f.pending().To + 1
	f.exec("INSERT INTO t SELECT generate_series(3, 8000)", "DELETE FROM t WHERE id > 2")
	f.exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET temp_file_limit = 0', current_database());
		EXECUTE format('ALTER DATABASE %I SET work_mem = 512', current_database()); END $$`)
	window := f.pending()
	// The second stretch gets its session only when the slot is at the end of the first, which is after its last commit.
	moved := make(chan struct{})
	var sessions atomic.Int32
	f.reader.Connect = func(ctx context.Context) (*pgconn.PgConn, error) {
		if sessions.Add(1) == 2 {
			<-moved
		}
		return cdc.ConnectReplication(ctx, f.conn)
	}
	cutter := &onceCutter{evenCutter{decoders: 1}, cut}
	feed := f.forks(window, cutter)
	got, err := f.drain(feed, cut, f.effect)
	check(t, err)
	expect(t, got, "delete 1")
	check(t, cdc.Slot{Conn: testenv.Connect(t, f.url), Name: f.reader.Slot.Name}.Advance(t.Context(), cut))
	close(moved)
	_, err = f.drain(feed, window.To, f.effect)
	check(t, errors.Join(err, feed.Close(t.Context())))
	expect(t, cutter.read[1].Overflowed, true)
}

func TestForksEndBetweenTransactionsIfTheyGetNoSlot(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.exec("DELETE FROM t WHERE id = 1")
	first := f.pending()
	f.exec("DELETE FROM t WHERE id = 2")
	window := f.pending()
	names := []string{f.reader.Slot.Name + "_fork", "No Name"}
	feed := f.reader.PeekInForks(t.Context(), window, &evenCutter{decoders: 1, size: first.To - first.From}, &cdc.Forks{NewName: func(string) string {
		name := names[0]
		names = names[1:]
		return name
	}})
	got, err := f.drain(feed, window.To, f.effect)
	expect(t, got, "delete 1")
	expect(t, errors.Is(err, cdc.ErrNoFork), true)
	check(t, errors.Join(feed.Confirm(t.Context(), first.To), feed.Confirm(t.Context(), 0), feed.Close(t.Context())))
	expect(t, f.status().Confirmed, first.To)
	expect(t, f.peek(), "delete 2")
}

func TestForksThatAreClosedEarlyLeaveNoSlot(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.reader.BatchBytes = 1
	f.exec("DELETE FROM t", "INSERT INTO t SELECT generate_series(3, 100)")
	window := f.pending()
	feed := f.forks(window, cutInto(window, 4, 4))
	batch, err := feed.Next(t.Context())
	check(t, errors.Join(err, feed.Close(t.Context())))
	batch.Release()
	expect(t, f.count("pg_replication_slots WHERE database = current_database()"), 1)
	expect(t, f.status().Confirmed, f.start)
}

func TestALongMoveFreesTheLog(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t, pgserver.Options{Settings: map[string]string{"autovacuum": "off"}})
	f := newFixtureAt(t, server.URL("postgres"), keyed, "t")
	f.exec("DELETE FROM t WHERE id = 1", "CHECKPOINT", "SELECT pg_switch_wal()", "DELETE FROM t WHERE id = 2", "SELECT pg_switch_wal()", "CHECKPOINT")
	to := f.pending().To
	f.exec("INSERT INTO t VALUES (3)")
	check(t, f.reader.Advance(t.Context(), to))
	status := f.status()
	expect(t, status.Confirmed, to)
	expect(t, status.Holding, false)
	expect(t, f.peek(), "insert 3,-")
}

func TestAFeedTakesOverOnlyTheStretchesThatItWouldHaveAskedFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t, keyed+"; CREATE TABLE other (id int); CREATE PUBLICATION of_other FOR TABLE other", "t")
	f.reader.BatchBytes = 1
	f.exec("DELETE FROM t")
	skipped := f.pending().To
	f.exec("INSERT INTO t VALUES (2, 'b')", "INSERT INTO other VALUES (3)", "INSERT INTO t VALUES (4, 'c')")
	window := f.pending()
	want := f.peek()
	f.exec("INSERT INTO t VALUES (5, 'after the window')")
	later := f.pending().To
	for name, c := range map[string]struct {
		guess   func(*cdc.Reader, *cdc.Window)
		adopted bool
	}{
		"the same":            {func(*cdc.Reader, *cdc.Window) {}, true},
		"an earlier end":      {func(_ *cdc.Reader, w *cdc.Window) { w.To = skipped }, true},
		"a later start":       {func(_ *cdc.Reader, w *cdc.Window) { w.From = skipped }, false},
		"a later end":         {func(_ *cdc.Reader, w *cdc.Window) { w.To = later }, false},
		"another slot":        {func(r *cdc.Reader, _ *cdc.Window) { r.Slot.Name += "_not" }, false},
		"another publication": {func(r *cdc.Reader, _ *cdc.Window) { r.Publications = []string{"of_other"} }, false},
		"another encoding":    {func(r *cdc.Reader, _ *cdc.Window) { r.Encoding = "LATIN1" }, false},
		"another form":        {func(r *cdc.Reader, _ *cdc.Window) { r.Tables = []cdc.Table{{KeysOnly: true}} }, false},
	} {
		guess := *f.reader
		guess.Tables = nil
		guessed := window
		c.guess(&guess, &guessed)
		early := cutInto(guessed, 2, 2)
		forks := newForks()
		forks.Start(t.Context(), &guess, guessed, early)
		cutter := cutInto(window, 5, 2)
		feed := f.reader.PeekInForks(t.Context(), window, cutter, forks)
		text, err := f.drain(feed, window.To+1, f.effect)
		expect(t, err, io.EOF)
		check(t, feed.Close(t.Context()))
		if first := cutter.read[0]; text != want || (first.To == early.Cut(guessed.From)) != c.adopted {
			t.Errorf("%s: the first stretch was %+v, and the changes:\n%s", name, first, text)
		}
		expect(t, f.count("pg_replication_slots WHERE temporary AND database = current_database()"), 0)
	}
}
