package cdc_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/cdc"
)

// withoutBinary has a table that is published and not read, whose arrays Postgres cannot send in binary.
func withoutBinary(t *testing.T) *fixture {
	f := newFixture(t, "CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL; CREATE TABLE other (id int PRIMARY KEY, acl aclitem[])",
		"bag", "other")
	f.reader.Tables = f.reader.Tables[:1]
	f.exec("INSERT INTO bag VALUES (1)",
		"INSERT INTO bag VALUES (2), (3); INSERT INTO other VALUES (1, '{postgres=r/postgres}'); DELETE FROM bag WHERE n = 2",
		"INSERT INTO bag VALUES (4)")
	return f
}

func TestPeekReadsTextIfAValueHasNoBinaryForm(t *testing.T) {
	f := withoutBinary(t)
	expect(t, f.peek(), "insert 1 3 4")
	expect(t, f.reader.Slot.CanPeek(), false)
	expect(t, f.peek(), "insert 1 3 4")
	expect(t, f.status().Confirmed, f.start)
}

func TestStreamGoesOnInTextWithinATransaction(t *testing.T) {
	f := withoutBinary(t)
	to := f.pending().To
	feed := f.stream(f.start)
	feed.Cut(to)
	got, err := f.drain(feed, to, f.effect)
	check(t, errors.Join(err, feed.Confirm(t.Context(), to), feed.Close(t.Context())))
	expect(t, got, "insert 1 2 3...\ndelete 2\ninsert 4")
	eventually(t, "the confirmation has arrived", func() bool { return f.status().Confirmed == to })
}

func TestAWindowBeyondTheTemporaryFileLimit(t *testing.T) {
	f := newFixture(t, keyed, "t")
	const cramped = "SET temp_file_limit = 0; SET work_mem = 512"
	f.exec(cramped, "INSERT INTO t VALUES (3, repeat('y', 400000)), (4, repeat('y', 400000)); DELETE FROM t WHERE id > 1")
	window := f.pending()
	f.exec("DELETE FROM t WHERE id = 1")
	feed := f.reader.Peek(t.Context(), window)
	batch, err := feed.Next(t.Context())
	check(t, errors.Join(err, feed.Close(t.Context())))
	defer batch.Release()
	expect(t, f.effect(batch.Tables[0]), "delete 2")
	expect(t, batch.End, window.To)
	expect(t, feed.Stretch().Overflowed, true)
	expect(t, f.status().Confirmed, f.start)

	f.reconnect(cramped)
	last, err := f.reader.LastBefore(t.Context(), window.To)
	check(t, err)
	expect(t, last, batch.Last)
	expect(t, f.reader.Slot.CanPeek(), false)
}

func TestDecodingKeepsToAMemoryLimitThatSomebodyHasSet(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.exec("SET logical_decoding_work_mem = '64kB'", "INSERT INTO t SELECT generate_series(3, 2000)")
	f.peek()
	eventually(t, "the transaction was spilled", func() (spilled bool) {
		check(t, f.conn.QueryRow(t.Context(),
			"SELECT EXISTS (SELECT FROM pg_stat_replication_slots WHERE slot_name = $1 AND spill_txns > 0)", f.reader.Slot.Name).Scan(&spilled))
		return spilled
	})
}

func TestAMarkFollowsACommitThatIsNotFlushed(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.exec("SET synchronous_commit = off", "DELETE FROM t WHERE id = 1")
	expect(t, f.peek(), "delete 1")
	open := f.replication()
	check(t, open.Exec(t.Context(), "BEGIN; INSERT INTO t VALUES (9)").Close())
	f.exec("DELETE FROM t WHERE id = 2")
	expect(t, f.peek(), "delete 1 2")

	feed := f.reader.Peek(t.Context(), cdc.Window{From: f.start, To: f.pending().To + 1<<40, Marked: true})
	_, err := feed.Next(t.Context())
	check(t, feed.Close(t.Context()))
	if err == nil || !strings.Contains(err.Error(), "end before") {
		t.Errorf("a window beyond the log gives %v", err)
	}
}
