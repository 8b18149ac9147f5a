package source

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Publication holds the options of a publication that somebody else has made.
type Publication struct {
	Exists                               bool
	Inserts, Updates, Deletes, Truncates bool
	ViaRoot, Generated                   bool
}

// DescribePublication looks a publication up.
func DescribePublication(ctx context.Context, conn *pgx.Conn, publication string) (Publication, error) {
	p := Publication{Exists: true}
	err := conn.QueryRow(ctx, `
		SELECT pubinsert, pubupdate, pubdelete, pubtruncate, pubviaroot, coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false)
		FROM pg_publication p WHERE pubname = $1`, publication).
		Scan(&p.Inserts, &p.Updates, &p.Deletes, &p.Truncates, &p.ViaRoot, &p.Generated)
	if errors.Is(err, pgx.ErrNoRows) {
		return Publication{}, nil
	}
	return p, pg.Explain(err, "look up publication "+pg.Show(publication))
}

// Lacks names a kind of change that a table needs and that is not published, or returns "".
func (p Publication) Lacks(insertsOnly bool) string {
	switch {
	case !p.Inserts:
		return "insert"
	case !p.Truncates:
		return "truncate"
	case insertsOnly:
		return ""
	case !p.Updates:
		return "update"
	case !p.Deletes:
		return "delete"
	}
	return ""
}
