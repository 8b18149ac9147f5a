package lake

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math"
	"strings"
	"sync"

	"github.com/lakeferry/lakeferry/lake/internal/bounds"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Claims holds tables by name, each with the latest snapshot in which it can have got that name. A table that got the
// name later is somebody else's.
type Claims map[Name]int64

// Always is the claim to whichever table has a name.
const Always = math.MaxInt64

// Folded returns the claims by folded names.
func (c Claims) Folded() Claims {
	folded := make(Claims, len(c))
	for name, snapshot := range c {
		folded[name.Folded()] = max(snapshot, folded[name.Folded()])
	}
	return folded
}

// Shield keeps the claimed tables from being spoilt by DuckLake's own ways, whoever writes to the lake:
//
//   - auto_compact=false has CHECKPOINT and DuckLake's compaction pass them over, which would write statistics that hide rows.
//   - data_inlining_row_limit=0 keeps rows and deletes out of the catalog, where open bugs double or lose them.
//   - The statistics that bounds.Unbounded describes are removed.
//   - The bounds of booleans in added files become 0 and 1, as DuckLake writes them itself and as other readers expect them.
//
// DuckLake allows none of that in the transaction that makes a table. So every commit does it next, and a run must call
// Shield before it commits, for the sake of an earlier one that was killed in between. It makes no snapshot, and takes
// the catalog lock only if there is something to do.
func (l *Lake) Shield(ctx context.Context, claims Claims) error {
	done := l.engine.Serially(ctx)
	due, err := l.needsShield(ctx, claims)
	done()
	if err != nil || !due {
		return err
	}
	_, err = l.Transact(ctx, "", func(tx *Tx) error { return l.shield(ctx, tx.session, claims) })
	return err
}

func (l *Lake) needsShield(ctx context.Context, claims Claims) (bool, error) {
	if statements, err := l.shielding(ctx, l.engine.Session, claims); err != nil || len(statements) > 0 {
		return true, err
	}
	booleans, err := l.booleans(ctx, claims)
	if booleans == "" {
		return false, err
	}
	files, err := l.Count(ctx, "SELECT count(*) FROM "+l.MetadataTable("ducklake_file_column_stats")+" WHERE "+speltInFile+" AND "+booleans)
	return files > 0, err
}

// The conditions for statistics that have a word for a boolean. Both bounds of a file are spelt alike, and a condition on just
// one is left to a Postgres catalog.
const (
	speltInFile  = "min_value IN ('false', 'true')"
	speltInTable = "(" + speltInFile + " OR max_value IN ('false', 'true'))"
)

// booleans returns the condition for the statistics of the claimed tables' boolean columns, or "" if they have none.
func (l *Lake) booleans(ctx context.Context, claims Claims) (string, error) {
	tables, err := l.definitionsAt(ctx, anySnapshot)
	var columns []string
	for name, snapshot := range claims.Folded() {
		d := tables[name]
		if d == nil || d.Named > snapshot {
			continue
		}
		for _, c := range d.Columns {
			if strings.HasPrefix(c.Type, "BOOLEAN") {
				columns = append(columns, fmt.Sprintf("(%d, %d)", d.ID, c.Leaf()))
			}
		}
	}
	if len(columns) == 0 {
		return "", err
	}
	return "(table_id, column_id) IN (VALUES " + strings.Join(columns, ", ") + ")", nil
}

// shield must be called with the catalog lock, in a transaction.
func (l *Lake) shield(ctx context.Context, s engine.Session, claims Claims) error {
	statements, err := l.shielding(ctx, s, claims)
	if err != nil {
		return err
	}
	booleans, err := l.booleans(ctx, claims)
	if err != nil {
		return err
	}
	if booleans != "" {
		const respell = " SET min_value = min_value::BOOLEAN::INTEGER::VARCHAR, max_value = max_value::BOOLEAN::INTEGER::VARCHAR WHERE "
		statements = append(statements,
			"UPDATE "+l.MetadataTable("ducklake_file_column_stats")+respell+speltInFile+" AND "+booleans,
			"UPDATE "+l.MetadataTable("ducklake_table_column_stats")+respell+speltInTable+" AND "+booleans)
	}
	return s.Exec(ctx, statements...)
}

// shielding returns the statements that do what is still to be done. They work on all tables at once, where DuckLake's
// set_option would take two commits of the catalog for each.
func (l *Lake) shielding(ctx context.Context, s engine.Session, claims Claims) ([]string, error) {
	options := l.MetadataTable("ducklake_metadata")
	stats := l.MetadataTable("ducklake_table_column_stats")
	claims = claims.Folded()
	var name Name
	var id string
	var named int64
	var is struct{ compactable, chosen, inlinable, unbounded bool }
	var overruled, missing, unbounded []string
	// A table's own choice of inlining stays, since this engine has read it already. checkNotInlined refuses it.
	err := s.Each(ctx, fmt.Sprintf(`
		WITH options AS MATERIALIZED (FROM %[1]s WHERE scope = 'table')
		SELECT schema_name, table_name, table_id, t.begin_snapshot,
			table_id NOT IN (SELECT scope_id FROM options WHERE key = 'auto_compact' AND value = 'false') AS compactable,
			table_id IN (SELECT scope_id FROM options WHERE key = 'auto_compact'),
			table_id NOT IN (SELECT scope_id FROM options WHERE key = 'data_inlining_row_limit') AS inlinable,
			table_id IN (SELECT table_id FROM %[2]s WHERE %[3]s) AS unbounded
		FROM %[4]s t JOIN %[5]s s USING (schema_id)
		WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL AND (compactable OR inlinable OR unbounded)`,
		options, stats, bounds.Unbounded, l.MetadataTable("ducklake_table"), l.MetadataTable("ducklake_schema")),
		[]any{&name.Schema, &name.Table, &id, &named, &is.compactable, &is.chosen, &is.inlinable, &is.unbounded}, func() {
			if named > claims[name.Folded()] {
				return
			}
			if is.compactable && is.chosen {
				overruled = append(overruled, id)
			}
			if is.compactable {
				missing = append(missing, "('auto_compact', 'false', 'table', "+id+")")
			}
			if is.inlinable {
				missing = append(missing, "('data_inlining_row_limit', '0', 'table', "+id+")")
			}
			if is.unbounded {
				unbounded = append(unbounded, id)
			}
		})
	if err != nil {
		return nil, fmt.Errorf("read the options of the lake's tables: %w", err)
	}
	var statements []string
	forAll := func(list []string, before, after string) {
		if len(list) > 0 {
			statements = append(statements, before+strings.Join(list, ", ")+after)
		}
	}
	forAll(overruled, "DELETE FROM "+options+" WHERE scope = 'table' AND key = 'auto_compact' AND scope_id IN (", ")")
	forAll(missing, "INSERT INTO "+options+" (key, value, scope, scope_id) VALUES ", "")
	forAll(unbounded, "DELETE FROM "+stats+" WHERE "+bounds.Unbounded+" AND table_id IN (", ")")
	return statements, nil
}

// shieldCommitted shields the tables that this Lake's commits have made or added files to. The caller holds the catalog lock.
// After a failure they stay due.
func (l *Lake) shieldCommitted(ctx context.Context, tables Claims) error {
	l.unshielded.Lock()
	defer l.unshielded.Unlock()
	if l.unshielded.tables == nil {
		l.unshielded.tables = Claims{}
	}
	maps.Copy(l.unshielded.tables, tables)
	if len(l.unshielded.tables) == 0 {
		return nil
	}
	defer l.engine.Serially(ctx)()
	return l.engine.InTransaction(ctx, func(conn *sql.Conn) error {
		s := l.metered(conn)
		if err := l.shield(ctx, s, l.unshielded.tables); err != nil {
			return err
		}
		if err := s.Exec(ctx, "COMMIT"); err != nil {
			return err
		}
		clear(l.unshielded.tables)
		return nil
	})
}

// unshielded holds the tables that shieldCommitted has yet to shield.
type unshielded struct {
	sync.Mutex
	tables Claims
}
