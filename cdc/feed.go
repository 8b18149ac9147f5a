package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// Reader says which changes of a slot to read, and how. Its Peek, PeekInForks and Stream each start a [Feed], and it must not be
// changed while one is open.
type Reader struct {
	Slot Slot
	// Publications must each have existed before the slot did. A feed fails at its start with [fault.PublicationUnfit]
	// unless they send every change of each table's Members.
	Publications []string
	// Tables lists the tables to read. Changes to others are skipped.
	Tables []Table
	// BatchBytes limits the memory of one batch, which a single row may exceed. The default is 64 MiB.
	BatchBytes int64
	// Interval is how long after a batch a [StreamFeed] settles for one that is not full. With 0 it waits for a Cut.
	Interval time.Duration
	// Encoding is the client_encoding under which values are read, and Text makes the options that turn them into UTF-8,
	// anew for each goroutine. By default Postgres converts them, so a byte without a UTF-8 form stops the slot for good.
	Encoding string
	Text     func() arrowconv.Options
	// Connect opens the replication sessions of forks, and those on which a feed goes on after Postgres has failed to send
	// its changes. The default is [ConnectReplication] with the slot's connection. Stall is to a peek on it what stall is to [Reader.Stream].
	Connect func(context.Context) (*pgconn.PgConn, error)
	Stall   time.Duration

	// textOnly is set once Postgres has failed to send a value in binary, so that later feeds need not fail first.
	textOnly bool
}

func (r *Reader) connect(ctx context.Context) (*pgconn.PgConn, error) {
	if r.Connect != nil {
		return r.Connect(ctx)
	}
	return ConnectReplication(ctx, r.Slot.Conn)
}

// readsBinary reports whether values are to come in binary, which pgoutput takes for all tables or for none.
func (r *Reader) readsBinary() bool {
	// Fill values are text, and a multiset must see a row as the same bytes before and after it gained a column.
	// Touched keys go back to the source as text.
	return !r.textOnly && !slices.ContainsFunc(r.Tables, func(t Table) bool {
		return len(t.Fill) > 0 || t.KeysOnly || slices.ContainsFunc(t.Columns, func(c arrowconv.Column) bool { return !c.Type.Native() })
	})
}

const defaultBatchBytes = 64 << 20

// settings returns the statements that prepare a session to decode, or if local is set its transaction. It is one of
// as many sharers of the server's memory.
func (r *Reader) settings(local bool, sharers int) string {
	set := "; SET "
	if local {
		set += "LOCAL "
	}
	return strings.Join([]string{
		source.RoomToDecode(local, sharers),
		// arrowconv parses values that come as text in these styles only.
		"datestyle = 'ISO, YMD'", "intervalstyle = postgres", "timezone = 'UTC'", "bytea_output = hex", "extra_float_digits = 3",
		"client_encoding = " + pg.Literal(cmp.Or(r.Encoding, "UTF8")),
	}, set)
}

// prepare runs statements, and in the same round trip makes sure that a slot has not passed a position. Postgres
// itself would start at the later of the two without a word.
func prepare(ctx context.Context, conn *pgconn.PgConn, statements, slot string, from LSN) error {
	results, err := conn.Exec(ctx, fmt.Sprintf(
		"%s; SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = %s AND confirmed_flush_lsn > '%s'",
		statements, pg.Literal(slot), from)).ReadAll()
	if err != nil {
		return pg.Explain(err, "prepare to read changes")
	}
	if ahead := results[len(results)-1].Rows; len(ahead) > 0 {
		return fault.New(fault.Act, fault.SlotLost, "%w from %s: %s is already at %s", ErrUnreadable, from, slot, ahead[0][0]).
			WithHint("the changes between are gone: make a new slot, and copy every table under its snapshot")
	}
	return nil
}

func (r *Reader) publicationNames() string {
	names := make([]string, len(r.Publications))
	for i, name := range r.Publications {
		names[i] = pg.Ident(name)
	}
	return strings.Join(names, ",")
}

// Feed is a slot's changes as a sequence of batches. [Reader.Peek], [Reader.PeekInForks] and [Reader.Stream] each return one.
// Its methods are for one goroutine.
type Feed interface {
	// Next returns the next batch, which the caller releases, or io.EOF when the feed has no more. No other error
	// wraps io.EOF. If ctx ends first, Next returns its error, loses nothing, and may be called again. Any other error
	// is final, and comes after all batches that were complete before it.
	Next(ctx context.Context) (*Batch, error)
	// Confirm says that all up to a position is durable at the consumer, so that Postgres may discard it for good.
	// A position that is not after the last confirmed one, such as an End of 0, is ignored.
	Confirm(ctx context.Context, position LSN) error
	// Close stops the decoding, and waits until the feed has let go of its connection. Batches stay valid until they
	// are released.
	Close(ctx context.Context) error
}

// handover passes batches from the goroutine that decodes them to the consumer. It holds none, so none can be lost in it.
type handover struct {
	batches chan *Batch
	// done is closed when the goroutine has ended, and err then says why.
	done chan struct{}
	err  error
}

// start runs decode, which sends the batches, in a goroutine.
func (h *handover) start(decode func() error) {
	h.batches = make(chan *Batch)
	h.done = make(chan struct{})
	go func() {
		defer close(h.done)
		h.err = decode()
		if h.err == nil {
			h.err = io.EOF
		} else if errors.Is(h.err, io.EOF) {
			// A broken connection must not pass for the end of the feed.
			h.err = pg.Lost(io.ErrUnexpectedEOF, "read changes")
		}
	}()
}

// hand passes a batch to the consumer, or releases it if ctx ends first.
func (h *handover) hand(ctx context.Context, batch *Batch) error {
	select {
	case h.batches <- batch:
		return nil
	case <-ctx.Done():
		batch.Release()
		return ctx.Err()
	}
}

func (h *handover) next(ctx context.Context) (*Batch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case batch := <-h.batches:
		return batch, nil
	case <-h.done:
		return nil, h.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Error is a failure with a known cause, such as a lost connection or a missing right. It has a stable code and a hint.
type Error = fault.Error

// ErrUnreadable is the cause of the error for a slot that can never be read again, or that has moved past the consumer's
// position. The consumer needs a new slot, and a new copy of every table.
var ErrUnreadable = errors.New("the slot can no longer be read")

// ResyncError says that the log does not tell what has become of a table's rows, mostly because its definition has changed.
// Reading again meets the same error. The consumer describes the table again, copies it under a new snapshot, and sets
// [Table.From] to that snapshot's position. The slot and the other tables are sound.
type ResyncError struct {
	// Table is an index into [Reader.Tables], and Name is that table's.
	Table int
	Name  string
	// Reason is a clause that can follow "because".
	Reason string
}

func (e *ResyncError) Error() string {
	return fmt.Sprintf("table %s needs a new copy: %s", cmp.Or(e.Name, strconv.Itoa(e.Table)), e.Reason)
}

func (t *Table) resync(index int, reason string) error {
	return &ResyncError{Table: index, Name: t.Name, Reason: reason}
}

func explainRead(err error) error {
	switch pg.Code(err) {
	case pg.UndefinedObject, pg.NotInState:
		// Postgres gives the reason for an invalidation as the detail.
		if server, _ := errors.AsType[*pgconn.PgError](err); server.Detail != "" {
			return fmt.Errorf("%w: %w: %s", ErrUnreadable, err, server.Detail)
		}
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	case pg.TooLarge:
		return fmt.Errorf("%w: it holds a row of more than 1 GB, which Postgres cannot send: %w", ErrUnreadable, err)
	case pg.InUse: // The walsender of a consumer that was just killed may still have the slot.
		return pg.Lost(err, "read changes")
	}
	return pg.Explain(err, "read changes")
}
