package cdc

import (
	"cmp"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// Reader says which changes of a slot to read, and how. Its Peek and Stream each start a [Feed], and it must not be
// changed while one is open.
type Reader struct {
	Slot Slot
	// Publications must each have existed before the slot did.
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
}

const defaultBatchBytes = 64 << 20

// settings returns the statements that prepare a session to decode, for a scope of SET.
func (r *Reader) settings(scope string) string {
	set := "SET " + scope + " "
	return set + strings.Join([]string{
		// Without room, a large transaction is spilled to disk first, and read back.
		"logical_decoding_work_mem = '256MB'",
		// arrowconv parses values that come as text in these styles only.
		"datestyle = 'ISO, YMD'", "intervalstyle = postgres", "timezone = 'UTC'", "bytea_output = hex", "extra_float_digits = 3",
		"client_encoding = " + pg.Literal(cmp.Or(r.Encoding, "UTF8")),
	}, "; "+set)
}

func (r *Reader) publicationNames() string {
	names := make([]string, len(r.Publications))
	for i, name := range r.Publications {
		names[i] = pg.Ident(name)
	}
	return strings.Join(names, ",")
}
