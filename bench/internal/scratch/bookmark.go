package scratch

import (
	"context"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Bookmark is the name of a slot that never moves, and of a publication of the schema's tables. Baselines read them.
func (s *Space) Bookmark() string { return s.Name + "_bookmark" }

// Publish makes the bookmark's publication, which must be older than the slot's position.
func (s *Space) Publish(ctx context.Context) error {
	tables, err := Tables(ctx, s.Conn, s.Name)
	if err != nil {
		return err
	}
	return s.Exec(ctx, "CREATE PUBLICATION "+pg.Ident(s.Bookmark())+" FOR TABLE "+s.qualified(tables))
}

// SaveSlot copies a pipeline's slot to a bookmark, and returns the slot's name.
func (s *Space) SaveSlot(ctx context.Context, pipeline, bookmark string) (slot string, err error) {
	if err := s.Settle(ctx); err != nil {
		return "", err
	}
	err = s.Conn.QueryRow(ctx, "SELECT slot_name FROM pg_replication_slots WHERE slot_name ~ $1", "^"+prefix+pipeline+"_[0-9a-f]+$").Scan(&slot)
	if err == nil {
		_, err = s.Conn.Exec(ctx, "SELECT pg_copy_logical_replication_slot($1, $2)", slot, bookmark)
	}
	return slot, pg.Explain(err, "copy the pipeline's slot")
}

// RestoreSlot puts a slot back to its bookmark.
func (s *Space) RestoreSlot(ctx context.Context, slot, bookmark string) error {
	if err := s.Settle(ctx); err != nil {
		return err
	}
	return s.Exec(ctx, "SELECT pg_drop_replication_slot("+pg.Literal(slot)+")",
		"SELECT pg_copy_logical_replication_slot("+pg.Literal(bookmark)+", "+pg.Literal(slot)+")")
}
