package oracle

import (
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// CheckFilters fails the test unless `WHERE column = value` finds every row that a full scan finds. It tries up to
// probes values of each table: NULL and each column's extremes, where file statistics go wrong, and values between.
func CheckFilters(t testenv.T, db *sql.DB, tables []Table, probes int) {
	t.Helper()
	if found := MissedRows(db, tables, probes); len(found) > 0 {
		t.Fatalf("a reader's filter misses rows:\n%s", strings.Join(found, "\n"))
	}
}

// MissedRows returns one line for each table that fails CheckFilters.
func MissedRows(db *sql.DB, tables []Table, probes int) []string {
	var found []string
	for _, table := range tables {
		if err := probe(db, table, probes); err != nil {
			found = append(found, fmt.Sprintf("%s: %v", table, err))
		}
	}
	return found
}

// placeholder matches what DuckLake substitutes in a reader's own constant, which no writer can prevent.
var placeholder = regexp.MustCompile(`\{[A-Z_]+\}`)

func probe(db *sql.DB, table Table, probes int) error {
	columns, err := lakeColumns(db, table)
	if err != nil {
		return err
	}
	columns = sample(columns, max(probes/3, 1))
	for _, c := range columns {
		name := duck.Ident(c.lakeName)
		// The scan has no filter, so no statistics come into it.
		groups, err := Rows(db, fmt.Sprintf("SELECT v::VARCHAR, count(*)::VARCHAR FROM (SELECT [%s][1] FROM %s) s(v) GROUP BY v ORDER BY v",
			name, table.mirror()))
		if err != nil {
			return err
		}
		var nulls [][]sql.NullString
		if last := len(groups) - 1; last >= 0 && !groups[last][0].Valid {
			nulls = groups[last:]
			groups = groups[:last]
		}
		for _, group := range append(nulls, sample(groups, max(probes/len(columns)-len(nulls), 2))...) {
			filter := name + " IS NULL"
			if value := group[0]; placeholder.MatchString(value.String) {
				continue
			} else if value.Valid {
				filter = fmt.Sprintf("%s = %s::%s", name, duck.Literal(value.String), c.lakeType)
			}
			counted, err := Rows(db, "SELECT count(*)::VARCHAR FROM "+table.mirror()+" WHERE "+filter)
			if err != nil {
				return fmt.Errorf("WHERE %.200s: %w", filter, err)
			}
			if got := counted[0][0].String; got != group[1].String {
				return fmt.Errorf("WHERE %.200s finds %s rows of %s", filter, got, group[1].String)
			}
		}
	}
	return nil
}

// sample returns at most n items, evenly spaced from the last back to the first.
func sample[T any](items []T, n int) []T {
	if len(items) <= n {
		return items
	}
	picked := make([]T, n)
	for i := range picked {
		picked[i] = items[len(items)-1-i*(len(items)-1)/max(n-1, 1)]
	}
	return picked
}
