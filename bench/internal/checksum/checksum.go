// Package checksum compares a lake with its source by each table's row count and the sum of its rows' hashes.
// DuckDB computes both sides, and reads the source with its postgres extension.
package checksum

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// Options says where DuckDB finds its extensions, and where it may spill.
type Options struct{ ExtensionDir, TempDir string }

// Sums describes the tables of a schema at one moment.
type Sums struct {
	options Options
	schema  string
	tables  []table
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

// OfSource reads every table of a space. Nothing may write to them meanwhile.
func OfSource(ctx context.Context, space *scratch.Space, options Options) (_ *Sums, err error) {
	s := &Sums{options: options, schema: space.Name}
	if s.tables, err = describe(ctx, space); err != nil {
		return nil, err
	}
	db, err := engine.Open(ctx, options.ExtensionDir, options.TempDir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.AttachSource(ctx, space.URL); err != nil {
		return nil, err
	}
	for i, t := range s.tables {
		if s.tables[i].sum, err = s.read(ctx, db, "source", t); err != nil {
			return nil, errors.New("read the source: " + scratch.Redact(err.Error(), space.URL))
		}
	}
	return s, nil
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

func (s *Sums) read(ctx context.Context, db *engine.Engine, catalog string, t table) (found sum, err error) {
	query := fmt.Sprintf("SELECT count(*), coalesce(sum(hash(%s)), 0)::VARCHAR FROM %s", t.values, duck.Ident(catalog, s.schema, t.name))
	err = db.QueryRowContext(ctx, query).Scan(&found.rows, &found.hash)
	return found, err
}

// Check returns an error unless a lake holds what the source did.
// It also returns how long a new DuckDB took for the queries, which read every value.
func (s *Sums) Check(ctx context.Context, place engine.Place) (scan time.Duration, err error) {
	db, err := engine.Open(ctx, s.options.ExtensionDir, s.options.TempDir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.ReadLake(ctx, place); err != nil {
		return 0, fmt.Errorf("the lake cannot be opened: %w", err)
	}
	// One transaction looks the snapshot up once, however many tables there are.
	if err := db.Exec(ctx, "BEGIN"); err != nil {
		return 0, err
	}
	start := time.Now()
	for _, t := range s.tables {
		switch found, err := s.read(ctx, db, "lake", t); {
		case err != nil:
			return 0, fmt.Errorf("table %s cannot be read: %w", t.name, err)
		case found.rows != t.sum.rows:
			return 0, fmt.Errorf("table %s has %d rows in the lake and %d at the source", t.name, found.rows, t.sum.rows)
		case found.hash != t.sum.hash:
			return 0, fmt.Errorf("table %s has other values in the lake than at the source", t.name)
		}
	}
	return time.Since(start), nil
}
