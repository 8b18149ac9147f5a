package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// ErrNoFork is the cause of the error with which a [ForkFeed] ends, between two transactions, if it gets no
// session or no slot for a stretch. The rest of the window can be read with [Reader.Peek].
var ErrNoFork = errors.New("the slot cannot be copied")

// fork is a temporary copy of the reader's slot, on a replication session of its own, which decodes one stretch.
// One goroutine reads it, and closes done. The feed looks at no other field than question before that.
type fork struct {
	question question
	reader   *Reader
	began    time.Time
	// turn brings the feed's decoder once all earlier stretches have been read.
	turn chan *decoder
	stop context.CancelFunc
	done chan struct{}

	conn    *pgconn.PgConn
	stretch Stretch
	err     error
}

// read has Postgres decode the stretch at once, and takes the answer when its turn has come. parents names forks at
// earlier positions.
func (f *fork) read(ctx context.Context, parents []string) error {
	if err := f.open(ctx, parents); err != nil {
		// The cause is not wrapped, because a broken connection's would end the feed as one.
		return cmp.Or(ctx.Err(), fmt.Errorf("%w: %s", ErrNoFork, err.Error()))
	}
	if err := f.awaitStandbys(ctx); err != nil {
		return explainRead(err)
	}
	var d *decoder
	err := f.reader.ask(ctx, f.conn, f.question, func(message []byte) error {
		if d == nil {
			select {
			case d = <-f.turn:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return d.decode(message)
	})
	f.stretch.Took = time.Since(f.began)
	if err != nil {
		return err
	}
	return explainRead(f.measure(ctx))
}

// open copies the slot from which the least log must be read again, and takes the copy to the start of the stretch.
func (f *fork) open(ctx context.Context, parents []string) (err error) {
	if f.conn, err = f.reader.connect(ctx); err != nil {
		return err
	}
	err = f.copyOf(ctx, append(parents, f.reader.Slot.Name))
	if pg.Code(err) != "" && len(parents) > 0 { // A parent goes with its session's first error.
		err = f.copyOf(ctx, []string{f.reader.Slot.Name})
	}
	if err != nil {
		return err
	}
	return confirm(ctx, f.conn, f.question.slot, f.question.window.From)
}

func (f *fork) copyOf(ctx context.Context, slots []string) error {
	return f.conn.Exec(ctx, fmt.Sprintf(`
		SELECT pg_copy_logical_replication_slot(coalesce((
			SELECT slot_name FROM pg_replication_slots WHERE slot_name IN (%s) AND confirmed_flush_lsn <= '%s'
			ORDER BY restart_lsn DESC NULLS LAST LIMIT 1), %s), %s, true)`,
		literals(slots), f.question.window.From, pg.Literal(f.reader.Slot.Name), pg.Literal(f.question.slot))).Close()
}

func literals(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = pg.Literal(name)
	}
	return strings.Join(quoted, ", ")
}

// awaitStandbys does what Postgres does for a failover slot, and not for its copies: it waits until the standbys in
// synchronized_standby_slots have the stretch, so that the consumer is never ahead of one that may take over.
func (f *fork) awaitStandbys(ctx context.Context) error {
	query := fmt.Sprintf(`
		SELECT EXISTS (
			SELECT FROM pg_replication_slots own, regexp_matches(lower(current_setting('synchronized_standby_slots', true)), '\w+', 'g') listed
			WHERE own.slot_name = %s AND to_jsonb(own) ->> 'failover' = 'true' AND NOT pg_is_in_recovery()
				AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = listed[1] AND restart_lsn >= '%s'))`,
		pg.Literal(f.reader.Slot.Name), f.question.window.To)
	for {
		row, err := pg.Command(ctx, f.conn, query, 1)
		if err != nil || string(row[0]) == "f" {
			return err
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// measure asks what the stretch has cost the server. Postgres 14 may not have counted the spilled bytes yet.
func (f *fork) measure(ctx context.Context) error {
	row, err := pg.Command(ctx, f.conn, `
		SELECT coalesce(confirmed_flush_lsn - restart_lsn, 0), coalesce(spill_bytes, 0)
		FROM pg_replication_slots LEFT JOIN pg_stat_replication_slots USING (slot_name) WHERE slot_name = `+pg.Literal(f.question.slot), 2)
	if err != nil {
		return err
	}
	if f.stretch.Skipped, err = strconv.ParseInt(string(row[0]), 10, 64); err != nil {
		return err
	}
	f.stretch.Spilled, err = strconv.ParseInt(string(row[1]), 10, 64)
	return err
}

// close ends the reading and the session. It drops the slot first if it can, because the server does so only a moment
// after the session has ended.
func (f *fork) close(ctx context.Context) {
	f.stop()
	<-f.done
	if f.conn == nil {
		return
	}
	if f.err == nil {
		_ = f.conn.Exec(ctx, "SELECT pg_drop_replication_slot("+pg.Literal(f.question.slot)+")").Close() // it goes with the session
	}
	source.Close(ctx, f.conn)
}
