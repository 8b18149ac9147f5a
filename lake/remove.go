package lake

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Region is the set of rows that meet all of its limits. Without limits it is the whole table.
type Region []Limit

// Limit compares some columns, as one row, with constants. The constants are text that DuckDB casts to the columns' types.
type Limit struct {
	Columns []int
	// Operator is <, <=, > or >=, with one constant per column; IN or NOT IN, with one column and any number of constants;
	// or NOT NULL, with none.
	Operator string
	Values   []string
	// Null also admits NULL, for IN.
	Null bool
}

// IsNull is the limit that a column is NULL.
func IsNull(column int) Limit { return Limit{Columns: []int{column}, Operator: "IN", Null: true} }

// SQL returns the condition that the rows meet, in a table with these columns that has the alias t.
func (r Region) SQL(columns []Column) (string, error) {
	terms := []string{"true"}
	for _, limit := range r {
		operand := func(i, value int) (name, constant string) {
			c := columns[limit.Columns[i]]
			return "t." + duck.Ident(c.Name), duck.Literal(limit.Values[value]) + "::" + c.Type
		}
		switch limit.Operator {
		case "IN", "NOT IN":
			either := []string{fmt.Sprintf("(%t AND t.%s IS NULL)", limit.Null, duck.Ident(columns[limit.Columns[0]].Name))}
			for i := range limit.Values {
				name, constant := operand(0, i)
				either = append(either, name+" = "+constant)
			}
			terms = append(terms, strings.TrimSuffix(limit.Operator, "IN")+"("+strings.Join(either, " OR ")+")")
		case "<", "<=", ">", ">=":
			last := len(limit.Columns) - 1
			name, constant := operand(last, last)
			term := name + " " + limit.Operator + " " + constant
			for i := last - 1; i >= 0; i-- {
				name, constant = operand(i, i)
				term = fmt.Sprintf("(%[1]s %[2]s %[3]s OR %[1]s = %[3]s AND %[4]s)", name, limit.Operator[:1], constant, term)
			}
			terms = append(terms, term)
		case "NOT NULL":
			for _, c := range limit.Columns {
				terms = append(terms, "t."+duck.Ident(columns[c].Name)+" IS NOT NULL")
			}
		default:
			return "", fmt.Errorf("unknown operator %q", limit.Operator)
		}
	}
	return strings.Join(terms, " AND "), nil
}

// Remove deletes a region's rows. The table keeps its comments, options and change feed.
// A large region goes a few files at a time, which bounds the memory that DuckLake needs.
func (tx *Tx) Remove(ctx context.Context, t Table, region Region) error {
	condition, err := region.SQL(t.Columns)
	if err != nil {
		return err
	}
	tx.Touch(t.Folder)
	tx.MayScan(t, 0)
	rows := "FROM " + t.Name.SQL() + " t WHERE " + condition
	limit := tx.lake.engine.DeletableRows()
	total, err := tx.Count(ctx, "SELECT count(*) "+rows)
	if err != nil || total == 0 {
		return err
	}
	if total <= limit {
		_, err := tx.deleteAbout(ctx, total, "DELETE "+rows)
		return err
	}
	parts, err := splitByFile(ctx, tx.session, t.Has, rows, limit)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if _, err := tx.deleteAbout(ctx, limit, "DELETE "+rows+" AND ("+part+")"); err != nil {
			return err
		}
	}
	return nil
}

// deleteAbout is Delete for about so many rows. If they are many, it makes room for what DuckLake takes outside DuckDB's
// limit, and gives that back afterwards.
func (tx *Tx) deleteAbout(ctx context.Context, rows int64, statement string) (int64, error) {
	const manyRows = 20_000
	if e := tx.lake.engine; rows >= manyRows && (e.Scarce() || rows >= e.DeletableRows()/2) {
		engine.Trim()
		defer engine.Trim()
	}
	return tx.Delete(ctx, statement)
}

// SplitByFile returns conditions that together cover the rows of from, which has the form "FROM table t WHERE condition".
// Each covers whole files, and no more rows than one DELETE should take unless one file has more. has is the table's Has.
func (l *Lake) SplitByFile(ctx context.Context, has func(column string) bool, from string) ([]string, error) {
	return splitByFile(ctx, l.engine.Session, has, from, l.engine.DeletableRows())
}

// SplitByFile is Lake.SplitByFile for the rows that the transaction sees.
func (tx *Tx) SplitByFile(ctx context.Context, has func(column string) bool, from string) ([]string, error) {
	return splitByFile(ctx, tx.session, has, from, tx.lake.engine.DeletableRows())
}

// splitByFile returns conditions that together cover the rows. Each has whole files, and at most limit rows unless one
// file has more.
// hides is the table's Has, since a column of its own hides the one that DuckLake adds.
func splitByFile(ctx context.Context, s engine.Session, hides func(string) bool, rows string, limit int64) ([]string, error) {
	// file_index holds only within one statement, so it groups rows but cannot find them again.
	query := "SELECT t.filename, 0, 0, count(*) " + rows + " GROUP BY ALL"
	if hides("filename") {
		if hides("rowid") || hides("file_index") {
			return []string{"true"}, nil
		}
		query = "SELECT '', min(t.rowid), max(t.rowid), count(*) " + rows + " GROUP BY t.file_index"
	}
	var groups [][]string
	var file string
	var first, last, inFile int64
	inGroup := limit
	err := s.Each(ctx, query, []any{&file, &first, &last, &inFile}, func() {
		inGroup += inFile
		if inGroup > limit {
			groups = append(groups, nil)
			inGroup = inFile
		}
		term := duck.Literal(file)
		if file == "" {
			term = fmt.Sprintf("t.rowid BETWEEN %d AND %d", first, last)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], term)
	})
	parts := make([]string, len(groups))
	for i, group := range groups {
		parts[i] = "t.filename IN (" + strings.Join(group, ", ") + ")"
		if hides("filename") {
			parts[i] = strings.Join(group, " OR ")
		}
	}
	return parts, err
}

// Update gives the rows of a region new values, and deletes those of them that do not meet the condition stay. Both the
// condition and each column's value are expressions over the old row t. Unlike an UPDATE, it writes sound statistics.
func (tx *Tx) Update(ctx context.Context, t Table, region Region, stay string, value func(column int) string) error {
	condition, err := region.SQL(t.Columns)
	if err != nil {
		return err
	}
	tx.UseAllThreads()
	files, err := tx.WriteQuery(ctx, t, fmt.Sprintf("%s FROM %s t WHERE %s AND %s", SelectAs(t, value), t.Name.SQL(), condition, stay))
	if err != nil {
		return err
	}
	if err := tx.Remove(ctx, t, region); err != nil {
		return err
	}
	return tx.AddFiles(ctx, t, files)
}
