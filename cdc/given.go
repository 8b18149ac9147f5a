package cdc

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Options are those of a publication that somebody else has made.
type Options struct {
	Exists                               bool
	Inserts, Updates, Deletes, Truncates bool
	ViaRoot, Generated                   bool
}

// Describe looks a publication up.
func Describe(ctx context.Context, conn *pgx.Conn, publication string) (Options, error) {
	o := Options{Exists: true}
	err := conn.QueryRow(ctx, `
		SELECT pubinsert, pubupdate, pubdelete, pubtruncate, pubviaroot, coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false)
		FROM pg_publication p WHERE pubname = $1`, publication).Scan(&o.Inserts, &o.Updates, &o.Deletes, &o.Truncates, &o.ViaRoot, &o.Generated)
	if errors.Is(err, pgx.ErrNoRows) {
		return Options{}, nil
	}
	return o, pg.Explain(err, "look up publication "+pg.Show(publication))
}

// Lacks names a kind of change that a table needs and that is not published, or returns "".
func (o Options) Lacks(insertsOnly bool) string {
	switch {
	case !o.Inserts:
		return "insert"
	case !o.Truncates:
		return "truncate"
	case insertsOnly:
		return ""
	case !o.Updates:
		return "update"
	case !o.Deletes:
		return "delete"
	}
	return ""
}
