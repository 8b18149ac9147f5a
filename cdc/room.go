package cdc

import (
	"context"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Room says what the server can spare for reading a slot.
type Room struct {
	// Forks counts the copies of the slot for which there is both a free slot and a free walsender.
	Forks int
	// Transactions is at least the number of those that have written since the slot's position.
	Transactions int64
	// SafeToFork is unset on a minor release that may let vacuum take catalog rows which a moved slot still needs.
	SafeToFork bool
	// Limited is set if max_slot_wal_keep_size limits the log that a slot keeps.
	Limited bool
}

// Room asks the server.
func (s Slot) Room(ctx context.Context) (room Room, err error) {
	var version int
	err = s.Conn.QueryRow(ctx, `
		SELECT least(current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots),
				current_setting('max_wal_senders')::int - (SELECT count(*) FROM pg_stat_replication)),
			(SELECT coalesce(max(age(catalog_xmin)), 0) FROM pg_replication_slots WHERE slot_name = $1),
			current_setting('server_version_num')::int, current_setting('max_slot_wal_keep_size') <> '-1'`, s.Name).
		Scan(&room.Forks, &room.Transactions, &version, &room.Limited)
	room.SafeToFork = version%10000 >= firstSafeMinor[version/10000]
	return room, pg.Explain(err, "look up slot "+s.Name)
}

// firstSafeMinor holds, by major version, the releases of May 2025, which mended the horizon of fast-forward decoding.
var firstSafeMinor = map[int]int{14: 18, 15: 13, 16: 9, 17: 5}

// Headroom returns the bytes of log that the source can write before it may invalidate a slot whose [Room] is Limited.
// They are negative if it already may.
func (s Slot) Headroom(ctx context.Context) (bytes int64, err error) {
	err = s.Conn.QueryRow(ctx, "SELECT coalesce(max(safe_wal_size), 0) FROM pg_replication_slots WHERE slot_name = $1", s.Name).Scan(&bytes)
	return bytes, pg.Explain(err, "look up slot "+s.Name)
}
