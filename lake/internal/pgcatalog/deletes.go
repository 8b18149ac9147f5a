package pgcatalog

import (
	"bytes"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// DeleteMark is the kind of change under which a commit of lakeferry lists a table that it has only deleted from.
// lakeferry inlines no rows, so in its snapshots the entry means nothing else.
const DeleteMark = "inlined_insert"

// deleteGuard keeps two commits that only delete from one data file from both landing, which doubles the file's rows.
//
// DuckLake 1.5.5 looks for the other's delete file by its begin_snapshot, which a delete file takes over from the one
// that it replaces. It does see a conflict between a delete and any insert. So the snapshot is made to list an insert,
// which fails a delete that commits later; and it fails itself if DuckLake has moved it on top of an earlier one. Both
// must be in DuckLake's own transaction, which only the relay can reach. The other catalogs admit no such overlap.
type deleteGuard struct {
	// opening starts the one request in which DuckLake writes a snapshot, and statement is appended to it.
	opening, statement []byte
}

func newDeleteGuard(schema string) deleteGuard {
	body := fmt.Sprintf(`
		DECLARE
			made bigint;
			changes text[];
			only_deleted bigint[];
		BEGIN
			SELECT snapshot_id, string_to_array(regexp_replace(changes_made, '"[^"]*"', '', 'g'), ',') INTO made, changes
			FROM %[1]s.ducklake_snapshot_changes ORDER BY snapshot_id DESC LIMIT 1;
			only_deleted := ARRAY(
				SELECT split_part(change, ':', 2)::bigint FROM unnest(changes) change
				WHERE starts_with(change, 'deleted_from_table:') AND 'inserted_into_table:' || split_part(change, ':', 2) <> ALL (changes));
			IF cardinality(only_deleted) = 0 THEN
				RETURN;
			END IF;
			IF EXISTS (
				SELECT FROM %[1]s.ducklake_delete_file WHERE end_snapshot IS NULL AND table_id = ANY (only_deleted)
				GROUP BY data_file_id HAVING count(*) > 1 AND bool_or(xmin = pg_current_xact_id()::xid)
			) THEN
				RAISE serialization_failure USING MESSAGE = 'another writer has deleted rows of the same file';
			END IF;
			UPDATE %[1]s.ducklake_snapshot_changes SET changes_made = changes_made || ',%[2]s:' || array_to_string(only_deleted, ',%[2]s:')
			WHERE snapshot_id = made;
		END`, pg.Ident(schema), DeleteMark)
	return deleteGuard{
		opening:   []byte("INSERT INTO " + pg.Ident(schema) + ".ducklake_snapshot VALUES"),
		statement: []byte(";DO " + pg.Literal(body) + "\x00"),
	}
}

// extend returns the body of a Query message, or nil if it writes no snapshot.
func (g deleteGuard) extend(query []byte) []byte {
	if !bytes.HasPrefix(query, g.opening) {
		return nil
	}
	return bytes.Join([][]byte{bytes.TrimSuffix(query, []byte{0}), g.statement}, nil)
}
