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
	"github.com/jackc/pgx/v5/pgconn"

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

// ConnectReplication is Connect for a walsender.
func ConnectReplication(ctx context.Context, url string) (*pgconn.PgConn, error) {
	src, err := source.New(url, time.Minute)
	if err != nil {
		return nil, err
	}
	return src.ConnectReplication(ctx)
}

// checkServer finds what would fail the first sync, before time is spent on generating tables.
func (s *Space) checkServer(ctx context.Context, home *pgx.Conn) error {
	server, err := source.Describe(ctx, home)
	if err != nil {
		return err
	}
	if err := server.CheckDecoding(); err != nil {
		return err
	}
	replication, err := ConnectReplication(ctx, s.home)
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

// AddExtension creates an extension in the schema public, or says why it cannot. It does nothing for "".
func (s *Space) AddExtension(ctx context.Context, name string) (obstacle string, err error) {
	if name == "" {
		return "", nil
	}
	// In the user's database it would be an object without the space's mark.
	if !s.OwnDatabase {
		return "the role may not create a database for it", nil
	}
	var available bool
	err = s.Conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = $1)", name).Scan(&available)
	if err != nil || !available {
		return "the server lacks it", pg.Explain(err, "list the server's extensions")
	}
	_, err = s.Conn.Exec(ctx, "CREATE EXTENSION IF NOT EXISTS "+pg.Ident(name)+" SCHEMA public")
	if pg.Code(err) == pg.InsufficientPrivilege {
		return "the role may not create it", nil
	}
	return "", pg.Explain(err, "create an extension")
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

// Settings returns the server's version and those of its settings that bear on the results.
func (s *Space) Settings(ctx context.Context) (settings map[string]string, err error) {
	err = s.Conn.QueryRow(ctx, `
		SELECT jsonb_object_agg(name, current_setting(name))
		FROM unnest('{server_version,fsync,shared_buffers,max_wal_size,wal_compression}'::text[]) name`).Scan(&settings)
	return settings, pg.Explain(err, "read the server's settings")
}

// TableBytes returns the size of the schema's tables on disk, without their indexes.
func (s *Space) TableBytes(ctx context.Context) (bytes int64, err error) {
	err = s.Conn.QueryRow(ctx, `
		SELECT sum(pg_table_size(oid))::bigint FROM pg_class WHERE relkind = 'r' AND relnamespace = $1::text::regnamespace`, s.Name).Scan(&bytes)
	return bytes, pg.Explain(err, "measure the scratch tables")
}

// Position returns the end of the flushed log, in bytes.
func (s *Space) Position(ctx context.Context) (position int64, err error) {
	err = s.Conn.QueryRow(ctx, "SELECT (pg_current_wal_flush_lsn() - '0/0')::bigint").Scan(&position)
	return position, pg.Explain(err, "read the log's position")
}

// FreeSlots counts the replication slots that the server can still make.
func (s *Space) FreeSlots(ctx context.Context) (free int, err error) {
	err = s.Conn.QueryRow(ctx, "SELECT current_setting('max_replication_slots')::int - count(*) FROM pg_replication_slots").Scan(&free)
	return free, pg.Explain(err, "count the free slots")
}

// Bookmark is the name of a publication of the schema's tables, and starts those of slots that never move. Baselines read them.
func (s *Space) Bookmark() string { return s.Name + "_bookmark" }

// Publish makes the bookmark's publication, which must be older than the slot's position.
func (s *Space) Publish(ctx context.Context) error {
	tables, err := Tables(ctx, s.Conn, s.Name)
	if err != nil {
		return err
	}
	return s.Exec(ctx, "CREATE PUBLICATION "+pg.Ident(s.Bookmark())+" FOR TABLE "+s.qualified(tables))
}

// SaveSlot turns a pipeline's slot into a bookmark, and returns the slot's name.
func (s *Space) SaveSlot(ctx context.Context, pipeline, bookmark string) (slot string, err error) {
	if err := s.settle(ctx); err != nil {
		return "", err
	}
	err = s.Conn.QueryRow(ctx, "SELECT slot_name FROM pg_replication_slots WHERE slot_name ~ $1", "^"+prefix+pipeline+"_[0-9a-f]+$").Scan(&slot)
	if err == nil {
		err = s.dropSlots(ctx, "slot_name = $1", bookmark)
	}
	if err == nil {
		_, err = s.Conn.Exec(ctx, "SELECT pg_copy_logical_replication_slot($1, $2), pg_drop_replication_slot($1)", slot, bookmark)
	}
	return slot, pg.Explain(err, "copy the pipeline's slot")
}

// RestoreSlot makes a slot from its bookmark. It drops those of all pipelines first, because a server has few.
func (s *Space) RestoreSlot(ctx context.Context, slot, bookmark string) error {
	if err := s.settle(ctx); err != nil {
		return err
	}
	err := s.dropSlots(ctx, "starts_with(slot_name, $1) AND NOT starts_with(slot_name, $2)", s.Name, s.Bookmark())
	if err == nil {
		_, err = s.Conn.Exec(ctx, "SELECT pg_copy_logical_replication_slot($1, $2)", bookmark, slot)
	}
	return pg.Explain(err, "put the pipeline's slot back")
}

func (s *Space) dropSlots(ctx context.Context, condition string, args ...any) error {
	_, err := s.Conn.Exec(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE "+condition, args...)
	return err
}
