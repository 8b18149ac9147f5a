package forget

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Condition is one expression in DuckDB's SQL over a table's own columns.
type Condition struct {
	text string
	// names holds, folded, every name in it that may be a column's.
	names map[string]bool
}

// sql hides the condition from DuckLake's search for files, which would send its values to the catalog, and so to its logs.
func (c Condition) sql() string { return "CASE WHEN (" + c.text + "\n) THEN true ELSE false END" }

func (c Condition) reads(column lake.Column) bool { return c.names[duck.Fold(column.Name)] }

// Parse checks a condition for a table, and runs none of it. A failure would end a transaction, so it takes the lake.
func Parse(ctx context.Context, l *lake.Lake, text string, r state.Record) (Condition, error) {
	c := Condition{text: strings.TrimRight(text, "; \t\r\n"), names: map[string]bool{}}
	// What is one statement both without brackets and within them cannot reach out of them.
	for _, statement := range []string{"SELECT 1 WHERE " + c.text, "SELECT " + c.sql()} {
		if err := c.readNames(ctx, l, statement); err != nil {
			return c, err
		}
	}
	row := lake.SelectAs(lake.Table{Columns: ownColumns(r)}, func(int) string { return "" })
	var kind string
	query := "SELECT column_type FROM (DESCRIBE SELECT (" + c.text + "\n) FROM (" + row + ") WHERE " + c.sql() + ")"
	if err := l.Each(ctx, query, []any{&kind}, func() {}); err != nil {
		return c, blame(err)
	}
	// DuckDB takes any number but 0 for true, so a bare key would match nearly every row.
	if kind != "BOOLEAN" {
		return c, unfit("gives %s, and not true or false", kind)
	}
	return c, nil
}

// These match parts of DuckDB's tree of a statement, in whose JSON every quote of the user's is escaped.
var (
	notByName   = regexp.MustCompile(`"class":"(SUBQUERY|STAR|POSITIONAL_REFERENCE|PARAMETER)"`)
	columnNames = regexp.MustCompile(`"column_names":(\[(?:"(?:[^"\\]|\\.)*",?)*\])`)
)

func (c Condition) readNames(ctx context.Context, l *lake.Lake, statement string) error {
	var tree, problem string
	var statements int
	err := l.Each(ctx, `SELECT tree::VARCHAR, coalesce(tree->>'error_message', ''), coalesce(json_array_length(tree->'statements'), 0)
		FROM (SELECT json_serialize_sql(`+duck.Literal(statement)+`) AS tree)`, []any{&tree, &problem, &statements}, func() {})
	switch {
	case err != nil:
		return blame(err)
	case statements != 1:
		return unfit("is not one condition: %s", cmp.Or(problem, "it has several statements"))
	case notByName.MatchString(tree):
		return unfit("may hold only constants, functions and the names of columns")
	}
	for _, match := range columnNames.FindAllStringSubmatch(tree, -1) {
		var names []string
		if err := json.Unmarshal([]byte(match[1]), &names); err != nil {
			return fmt.Errorf("read the names in the condition: %w", err)
		}
		for _, name := range names {
			c.names[duck.Fold(name)] = true
		}
	}
	return nil
}

// blame explains an error that the condition has caused, and returns any other as it is.
func blame(err error) error {
	if reason := lake.Objection(err); reason != "" {
		return unfit("does not fit the table: %s", reason)
	}
	return err
}

func unfit(format string, args ...any) error {
	return fault.OfSetting(fault.QueryFailed, term.Where, format, args...).
		WithHint("write one condition in DuckDB's SQL over the table's own columns, such as id = 42 or email = 'ann@example.com'")
}
