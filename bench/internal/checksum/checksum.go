// Package checksum compares a lake with its source by each table's row count and the sum of its rows' hashes.
// DuckDB computes both sides, and reads the source with its postgres extension.
package checksum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// Sums describes the tables of a schema at one moment.
type Sums struct {
	schema string
	tables []table
}

type table struct {
	name string
	// values lists the columns, each cast to one type: loaders differ in the types that they choose.
	values string
	sum    sum
}

type sum struct {
	rows int64
	hash string
}

// OfSource reads every table of a space, or a view of its only one, which is a workload's query. Nothing may write to
// them meanwhile.
func OfSource(ctx context.Context, db *engine.Engine, space *scratch.Space, view string) (_ *Sums, err error) {
	s := &Sums{schema: space.Name}
	if s.tables, err = describe(ctx, space); err != nil {
		return nil, err
	}
	view = workload.Fill(view, duck.Ident("source", s.schema), "")
	return s, db.WithSource(ctx, space.URL, func() error {
		for i, t := range s.tables {
			if s.tables[i].sum, err = s.read(ctx, db, "source", t, view); err != nil {
				return errors.New("read the source: " + scratch.Redact(err.Error(), space.URL))
			}
		}
		return nil
	})
}

// Rows counts the rows of all tables.
func (s *Sums) Rows() (rows int64) {
	for _, t := range s.tables {
		rows += t.sum.rows
	}
	return rows
}

// canonical relies on DuckDB knowing the workloads' types by their Postgres names, except jsonb.
func canonical(column, sqlType string) string {
	switch {
	case sqlType == "jsonb":
		return "json(" + column + ")" // This drops the white space.
	case strings.HasSuffix(sqlType, "[]"):
		return fmt.Sprintf("%s::%s, %[1]s IS NULL", column, sqlType) // An empty list has the hash of NULL.
	}
	return column + "::" + sqlType
}

func describe(ctx context.Context, space *scratch.Space) ([]table, error) {
	found, err := scratch.Describe(ctx, space.Conn, space.Name)
	var tables []table
	for _, t := range found {
		var values []string
		for _, column := range t.Columns {
			values = append(values, canonical(duck.Ident(column.Name), column.Type))
		}
		tables = append(tables, table{name: t.Name, values: strings.Join(values, ", ")})
	}
	return tables, err
}

func (s *Sums) read(ctx context.Context, db *engine.Engine, catalog string, t table, view string) (found sum, err error) {
	view = cmp.Or(view, "FROM "+duck.Ident(catalog, s.schema, t.name))
	query := fmt.Sprintf("SELECT count(*), coalesce(sum(hash(%s)), 0)::VARCHAR FROM (%s)", t.values, view)
	err = db.QueryRowContext(ctx, query).Scan(&found.rows, &found.hash)
	return found, err
}

// Check returns an error unless the attached lake holds what the source did. If there are views, each is a query that
// must find the rows of the only table instead.
func (s *Sums) Check(ctx context.Context, db *engine.Engine, views ...string) error {
	if len(views) == 0 {
		views = []string{""}
	}
	for _, t := range s.tables {
		for _, view := range views {
			switch found, err := s.read(ctx, db, "lake", t, view); {
			case err != nil:
				return fmt.Errorf("table %s cannot be read: %w", t.name, err)
			case found.rows != t.sum.rows:
				return fmt.Errorf("table %s has %d rows in the lake and %d at the source", t.name, found.rows, t.sum.rows)
			case found.hash != t.sum.hash:
				return fmt.Errorf("table %s has other values in the lake than at the source", t.name)
			}
		}
	}
	return nil
}
