// Package scratch gives a benchmark a place of its own at the source, and removes it again.
//
// One random name marks all that is the benchmark's: it is the name of the database, of the schema and of every
// session, and the start of the name of every slot and publication. Nothing without that mark is ever removed.
package scratch

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

const prefix = "lakeferry_"

// Space is a schema in a new database, or in the user's if the role may not create one.
type Space struct {
	Name string
	// URL leads to the schema's database, and may hold a password.
	URL string
	// Conn has the schema as its search path.
	Conn        *pgx.Conn
	OwnDatabase bool

	// home leads to the database that the user named.
	home string
}

// Create makes a space without its schema, which Clear makes.
func Create(ctx context.Context, url string) (*Space, error) {
	// Only the user's own text shows whether it is well formed.
	if _, err := source.New(url, time.Minute); err != nil {
		return nil, err
	}
	s := &Space{Name: prefix + "bench_" + strings.ToLower(rand.Text()[:10])}
	s.home = withParameter(url, "application_name", s.Name)
	s.URL = s.home
	home, err := Connect(ctx, s.home)
	if err != nil {
		return nil, err
	}
	defer source.Close(ctx, home.PgConn())
	if err := s.checkServer(ctx, home); err != nil {
		return nil, err
	}
	if err := s.enter(ctx, home); err != nil {
		return nil, errors.Join(err, s.Remove(ctx))
	}
	return s, nil
}

// Connect opens a session with the settings that lakeferry's own have.
func Connect(ctx context.Context, url string) (*pgx.Conn, error) {
	src, err := source.New(url, time.Minute)
	if err != nil {
		return nil, err
	}
	return src.Connect(ctx)
}

// checkServer finds what would fail the first sync, before time is spent on generating tables.
func (s *Space) checkServer(ctx context.Context, home *pgx.Conn) error {
	if _, err := source.Describe(ctx, home); err != nil {
		return err
	}
	src, err := source.New(s.home, time.Minute)
	if err != nil {
		return err
	}
	replication, err := src.ConnectReplication(ctx)
	if err == nil {
		source.Close(ctx, replication)
	}
	return err
}

func (s *Space) enter(ctx context.Context, home *pgx.Conn) error {
	// Set first, because a CREATE DATABASE whose answer is lost may have worked.
	s.OwnDatabase = true
	_, err := home.Exec(ctx, "CREATE DATABASE "+pg.Ident(s.Name)+" TEMPLATE template0")
	switch {
	case err == nil:
		s.URL = withParameter(s.home, "dbname", s.Name)
	case pg.Code(err) == pg.InsufficientPrivilege:
		s.OwnDatabase = false
	default:
		s.OwnDatabase = pg.Code(err) == ""
		return pg.Explain(err, "create a scratch database")
	}
	if s.Conn, err = Connect(ctx, s.URL); err != nil {
		return err
	}
	return s.Exec(ctx, "SET search_path = "+pg.Ident(s.Name))
}

// Pipeline is the name under which a sync gives its slot and publications the space's mark.
func (s *Space) Pipeline() string { return strings.TrimPrefix(s.Name, prefix) }

// Exec sends statements one by one.
func (s *Space) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := s.Conn.PgConn().Exec(ctx, statement).Close(); err != nil {
			return pg.Explain(err, "prepare the benchmark")
		}
	}
	return nil
}

// Clear leaves an empty schema, and no slot or publication.
func (s *Space) Clear(ctx context.Context) error {
	if err := s.Release(ctx); err != nil {
		return err
	}
	if err := s.dropSchema(ctx, s.Conn); err != nil {
		return err
	}
	_, err := s.Conn.Exec(ctx, "CREATE SCHEMA "+pg.Ident(s.Name))
	if pg.Code(err) == pg.InsufficientPrivilege {
		return fault.New(fault.Act, fault.MissingRight, "the role may create neither a database nor a schema: %w", err).
			WithHint("run: ALTER ROLE %s CREATEDB", pg.Show(s.Conn.Config().User))
	}
	return pg.Explain(err, "create a scratch schema")
}

// Tables returns the names of a schema's tables, in order.
func Tables(ctx context.Context, conn *pgx.Conn, schema string) ([]string, error) {
	rows, _ := conn.Query(ctx, "SELECT tablename FROM pg_tables WHERE schemaname = $1 ORDER BY 1", schema)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	return names, pg.Explain(err, "list the scratch tables")
}
