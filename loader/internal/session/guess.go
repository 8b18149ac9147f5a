package session

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// Guess is the only slot in the source's database that bears the pipeline's name. It is found before the lake is open, and may
// belong to another lake, so nothing may rest on it. Its State holds only the name and the id.
type Guess struct {
	*Replication
	// Backlog is the log from the slot's position to the present.
	Backlog cdc.Window
}

// guessSlot returns nil unless there is exactly one such slot. r has an empty state.
func guessSlot(ctx context.Context, r *Replication) (*Guess, error) {
	g := &Guess{Replication: r}
	prefix := SlotName(r.State)
	var name string
	err := r.Source.Control.QueryRow(ctx, `
		SELECT min(slot_name::text), min(confirmed_flush_lsn - '0/0'), `+pg.LogEnd+` - '0/0' FROM pg_replication_slots s
		WHERE database = current_database() AND slot_name ~ ('^' || $1 || '[0-9a-f]{12}$')
		HAVING count(*) = 1 AND bool_and(confirmed_flush_lsn < `+pg.LogEnd+` AND `+pg.InvalidationReason+` = '')`,
		pgx.QueryExecModeExec, prefix).Scan(&name, (*uint64)(&g.Backlog.From), (*uint64)(&g.Backlog.To))
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, pg.Explain(err, "look for the pipeline's slot")
	}
	r.State.Head.ID = strings.TrimPrefix(name, prefix)
	return g, nil
}

// Readable reports whether no other run has the slot's pipeline, and whether the publications exist that the guess implies.
func (g *Guess) Readable(ctx context.Context) (readable bool, err error) {
	err = g.Source.Control.QueryRow(ctx, "SELECT ("+pg.LockHolder+") = 0 AND $2::name[] <@ ARRAY(SELECT pubname FROM pg_publication)",
		LockKey(g.State.Head.ID), g.PublicationNames()).Scan(&readable)
	return readable, pg.Explain(err, "look for the pipeline's slot")
}
