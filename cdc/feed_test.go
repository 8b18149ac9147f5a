package cdc_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
)

func TestALargeTransactionComesInPieces(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, v int)", "t")
	f.reader.BatchBytes = 16 << 10
	f.exec(`INSERT INTO t SELECT i, 0 FROM generate_series(1, 1000) i; UPDATE t SET v = 1, id = -id WHERE id % 2 = 0;
		DELETE FROM t WHERE id % 3 = 0`)
	want := map[string]string{}
	results, err := f.conn.PgConn().Exec(t.Context(), "SELECT * FROM t").ReadAll()
	check(t, err)
	for _, row := range results[0].Rows {
		want[string(row[0])] = string(row[1])
	}
	window := f.pending()
	mirror := func(feed cdc.Feed) {
		got := map[string]string{}
		batches, err := f.drain(feed, window.To, func(c *cdc.Changes) string {
			for _, id := range f.rows(c.Deletes(t.Context())) {
				delete(got, id)
			}
			for _, row := range f.rows(c.Inserts(t.Context(), nil)) {
				id, v, _ := strings.Cut(row, ",")
				got[id] = v
			}
			return "batch"
		})
		check(t, errors.Join(err, feed.Close(t.Context())))
		if pieces := strings.Count(batches, "..."); pieces < 5 || strings.Count(batches, "batch") > pieces+1 {
			t.Errorf("the transaction came as:\n%s", batches)
		}
		if !maps.Equal(got, want) {
			t.Errorf("the mirror's %d rows differ from the table's %d", len(got), len(want))
		}
	}
	mirror(f.reader.Peek(t.Context(), window))
	stream := f.stream(window.From)
	stream.Cut(window.To)
	mirror(stream)
}

func TestPeekMovesTheSlotOnlyAsFarAsConfirmed(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.exec("SET synchronous_commit = off", "DELETE FROM t WHERE id = 1")
	window := f.pending()
	f.exec("DELETE FROM t WHERE id = 2")
	expect(t, f.peek(), "delete 1 2")
	expect(t, f.status().Confirmed, f.start)

	feed := f.reader.Peek(t.Context(), window)
	got, err := f.drain(feed, window.To, f.effect)
	check(t, errors.Join(err, feed.Confirm(t.Context(), window.To), feed.Confirm(t.Context(), 0), feed.Close(t.Context())))
	expect(t, got, "delete 1")
	expect(t, f.status().Confirmed, window.To)
	expect(t, f.peek(), "delete 2")
}

func TestPeekSkipsWhatTheConsumerHas(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.exec("DELETE FROM t WHERE id = 1")
	stored := f.pending().To
	f.exec("DELETE FROM t WHERE id = 2")
	window := f.pending()
	window.From = stored
	feed := f.reader.Peek(t.Context(), window)
	batch, err := feed.Next(t.Context())
	check(t, errors.Join(err, feed.Close(t.Context())))
	defer batch.Release()
	expect(t, f.effect(batch.Tables[0]), "delete 2")
	last, err := f.reader.LastBefore(t.Context(), window.To)
	check(t, err)
	expect(t, batch.Last, last)
	if last.At < stored || last.Visible() > window.To || time.Since(last.Clock()).Abs() > time.Hour {
		t.Errorf("the last commit is %+v", last)
	}
}

func TestPeekGivesSoundBatchesBeforeAnError(t *testing.T) {
	f := newFixture(t, partitioned, "t")
	f.reader.BatchBytes = 1
	f.exec("DELETE FROM low", "TRUNCATE high")
	got, err := f.peekWith(f.effect)
	expect(t, got, "delete 1...")
	expect(t, errors.As(err, new(*cdc.ResyncError)), true)
}

func TestPeekClosedEarlyKeepsItsSession(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.reader.BatchBytes = 1
	f.exec("INSERT INTO t SELECT generate_series(3, 100)")
	feed := f.reader.Peek(t.Context(), f.pending())
	// Neither batch is released before the next call, which must not wait for that.
	first, err := feed.Next(t.Context())
	check(t, err)
	defer first.Release()
	second, err := feed.Next(t.Context())
	check(t, err)
	defer second.Release()
	check(t, errors.Join(feed.Close(t.Context()), feed.Close(t.Context())))
	expect(t, f.effect(first.Tables[0])+" "+f.effect(second.Tables[0]), "insert 3,- insert 4,-")
	expect(t, f.status().Confirmed, f.start)
}

func TestStreamLosesNothingToADeadline(t *testing.T) {
	f := newFixture(t, keyed, "t")
	feed := f.stream(f.start)
	f.exec("DELETE FROM t WHERE id = 1")
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := feed.Next(brief)
	expect(t, err, context.DeadlineExceeded)
	to := f.pending().To
	feed.Cut(to)
	for range 20 {
		_, err = feed.Next(brief)
		expect(t, err, context.DeadlineExceeded)
		time.Sleep(time.Millisecond)
	}
	got, err := f.drain(feed, to, f.effect)
	check(t, err)
	expect(t, got, "delete 1")
}

func TestStreamCutsAtItsIntervalAndConfirms(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.reader.Interval = 5 * time.Millisecond
	feed := f.stream(f.start)
	next := func(change, want string) cdc.LSN {
		f.exec(change)
		to := f.pending().To
		got, err := f.drain(feed, to, f.effect)
		check(t, err)
		expect(t, got, want)
		return to
	}
	to := next("DELETE FROM t WHERE id = 1", "delete 1")
	expect(t, f.status().Confirmed, f.start)
	check(t, feed.Confirm(t.Context(), to))
	feed.ReportTime(time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC))
	eventually(t, "the server has the position and the time", func() (shown bool) {
		check(t, f.conn.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE reply_time = '2020-01-02Z')").Scan(&shown))
		return shown && f.status().Confirmed == to
	})
	to = next("DELETE FROM t WHERE id = 2", "delete 2")
	check(t, errors.Join(feed.Confirm(t.Context(), to), feed.Close(t.Context())))
	eventually(t, "the last confirmation has arrived", func() bool { return f.status().Confirmed == to })
}

func TestABrokenStreamIsNotAnEnd(t *testing.T) {
	f := newFixture(t, keyed, "t")
	feed := f.stream(f.start)
	f.exec("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = current_database()")
	_, err := feed.Next(t.Context())
	if known, ok := errors.AsType[*cdc.Error](err); !ok || known.Code != fault.SourceLost || errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

// startErrors returns what a peek and a stream from a position each fail with at their start.
func (f *fixture) startErrors(from cdc.LSN) []error {
	ctx := f.t.Context()
	window := f.pending()
	window.From = from
	peek := f.reader.Peek(ctx, window)
	_, peekErr := f.drain(peek, window.To, f.effect)
	check(f.t, peek.Close(ctx))
	expect(f.t, f.conn.PgConn().TxStatus(), 'I')
	replication := f.replication()
	stream, streamErr := f.reader.Stream(ctx, replication, from, 0)
	if streamErr == nil {
		check(f.t, stream.Close(ctx))
	}
	check(f.t, replication.Close(ctx))
	// This waits until the walsender has let go of the slot.
	check(f.t, f.reader.Slot.Advance(ctx, f.status().Confirmed))
	return []error{peekErr, streamErr}
}

func TestAStartBehindTheSlotIsRefused(t *testing.T) {
	f := newFixture(t, keyed, "t")
	f.exec("DELETE FROM t WHERE id = 1")
	to := f.pending().To
	check(t, f.reader.Slot.Advance(t.Context(), to))
	for _, from := range []cdc.LSN{0, f.start, to - 1} {
		for _, err := range f.startErrors(from) {
			if !errors.Is(err, cdc.ErrUnreadable) || fault.CodeOf(err) != fault.SlotLost {
				t.Errorf("from %s: got %v", from, err)
			}
		}
	}
	check(t, errors.Join(f.startErrors(to)...))
}

func TestAnUnfitPublicationIsRefused(t *testing.T) {
	f := newFixture(t, partitioned, "t")
	f.reader.Publications = []string{"p", "q"}
	refuses := func(sql, reason string) {
		t.Helper()
		f.exec("DROP PUBLICATION IF EXISTS p, q", sql)
		for _, err := range f.startErrors(f.start) {
			if reason == "" {
				check(t, err)
			} else if fault.CodeOf(err) != fault.PublicationUnfit || !strings.Contains(err.Error(), reason) {
				t.Errorf("%s: got %v, want %q", sql, err, reason)
			}
		}
	}
	const whole = "CREATE PUBLICATION q; CREATE PUBLICATION p FOR TABLE t"
	refuses(whole, "")
	refuses("CREATE PUBLICATION p FOR ALL TABLES; CREATE PUBLICATION q", "")
	refuses("CREATE PUBLICATION p FOR TABLE low; CREATE PUBLICATION q FOR TABLE high", "")
	refuses("CREATE PUBLICATION other FOR TABLE t", "not a member")
	refuses("CREATE PUBLICATION p FOR TABLE low", "public.high, because it is not a member")
	refuses(whole+" WITH (publish_via_partition_root)", "publish_via_partition_root")
	for _, publish := range []string{"update, delete, truncate", "insert, delete, truncate", "insert, update, truncate", "insert, update, delete"} {
		refuses(whole+" WITH (publish = '"+publish+"')", "lacks an operation")
	}
	if !strings.HasPrefix(f.conn.PgConn().ParameterStatus("server_version"), "14") {
		refuses("CREATE PUBLICATION p FOR TABLE low WHERE (id > 1), high", "row filter")
		refuses("CREATE PUBLICATION p FOR TABLE low (id), high", "column list")
	}
	f.reader.Tables[0].InsertsOnly = true
	refuses(whole+" WITH (publish = 'insert, truncate')", "")
	refuses(whole+"; DROP TABLE low; CREATE TABLE low PARTITION OF t DEFAULT", "public.low, because it has been dropped")
}
