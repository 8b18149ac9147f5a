package source

import "fmt"

// RoomToDecode returns the statement that gives a session, or if local is set its transaction, its share of the server's
// memory for decoding. Without room, a large transaction is spilled to disk first, and read back. But whoever has set a
// limit knows the server.
func RoomToDecode(local bool, sharers int) string {
	return fmt.Sprintf(`
		SELECT set_config(name, greatest(CASE source WHEN 'default' THEN 256 * 1024 ELSE setting::int END / %d, min_val::int)::text, %t)
		FROM pg_settings WHERE name = 'logical_decoding_work_mem'`, sharers, local)
}
