package lake

import (
	"context"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// keepReadsWhole keeps readers of a SQLite catalog from seeing deleted rows. DuckDB scans a SQLite table by ranges of
// row ids that it has fixed in an earlier snapshot, and so misses a delete file that a commit has just replaced. A
// setting cures this engine. Every other DuckDB is cured by a row with a negative id, which turns ranges off and which
// belongs to no table.
func (l *Lake) keepReadsWhole(ctx context.Context) error {
	if l.loc.kind != sqliteCatalog {
		return nil
	}
	if err := l.Exec(ctx, "SET GLOBAL sqlite_disable_multithreaded_scans = true"); err != nil || l.opts.ReadOnly {
		return err
	}
	if present, err := l.inSQLite(ctx, "SELECT 1 FROM ducklake_delete_file WHERE rowid = -1"); err != nil || present > 0 {
		return err
	}
	unlock, err := l.lockCatalog(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := l.inSQLite(ctx, "INSERT OR IGNORE INTO ducklake_delete_file (rowid, delete_file_id) VALUES (-1, -1) RETURNING 1"); err != nil {
		return unusable(l.loc, err)
	}
	return nil
}

// inSQLite has SQLite itself run a statement, and counts the rows of its result. That needs a transaction: the driver
// prepares and executes in two steps, and sqlite_query keeps the first one's handle.
func (l *Lake) inSQLite(ctx context.Context, statement string) (int64, error) {
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer discardConn(conn)
	if err := exec(ctx, conn, "BEGIN"); err != nil {
		return 0, err
	}
	rows, err := count(ctx, conn, fmt.Sprintf("SELECT count(*) FROM sqlite_query('%s', %s)", metadata, duck.Literal(statement)))
	if err != nil {
		return 0, err
	}
	return rows, exec(ctx, conn, "COMMIT")
}
