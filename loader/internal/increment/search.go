package increment

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/diff"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// search finds the keys that the lake has and the source has lost. In its SQL, a key's columns have staged names.
//
// The lake has every row that was not read. So the rows that were read, and those of the lake with other keys, are the
// source's rows and the lost ones. Where their numbers agree, none is lost.
type search struct {
	Sides
	table  *plan.Table
	ranges []source.Range
	// keyTable has only the key's columns.
	keyTable *plan.Table
	// read holds the keys of the rows that were read.
	read *lake.Staged
}

func newSearch(t *plan.Table, sides Sides, ranges []source.Range) *search {
	keyTable := &plan.Table{Record: t.Record, Folder: t.Folder}
	keyTable.Columns = nil
	keyTable.Former = nil
	keyTable.SoftDelete = false
	keyTable.Layout = state.Layout{}
	for _, column := range t.UniqueColumns() {
		keyTable.Columns = append(keyTable.Columns, t.Columns[column])
	}
	return &search{Sides: sides, table: t, ranges: ranges, keyTable: keyTable}
}

// errNullKey is for a key of which a value is NULL in the lake, because it did not fit.
var errNullKey = errors.New("a key is NULL")

// run takes the files with the rows that were read, and the number of the source's rows.
func (s *search) run(ctx context.Context, files []lake.File, rows int64) (_ *Increment, err error) {
	if s.read, err = s.Lake.StageQuery(ctx, "FROM "+s.keysIn(files)+" WHERE "+s.notNull()); err != nil {
		return nil, err
	}
	increment := &Increment{Keys: s.read}
	defer func() {
		if err != nil {
			_ = increment.Drop(ctx) // closing the lake drops what this cannot
		}
	}()
	held, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	lost := held.others + s.read.Rows() - rows
	switch {
	case held.nulls > 0 || s.read.Rows() < lake.CountRows(files):
		return nil, errNullKey
	case lost < 0:
		return nil, errUnexplained
	case lost == 0:
		return increment, nil
	}
	if increment.Gone, err = s.findGone(ctx, held, lost); err != nil {
		return nil, err
	}
	if increment.Gone.Rows() != lost {
		return nil, errUnexplained
	}
	return increment, s.read.Append(ctx, "FROM "+increment.Gone.SQL())
}

// keysFrom is the relation of the keys of the rows t of a FROM clause.
func (s *search) keysFrom(from string) string {
	keys := s.keyTable.Lake()
	values := make([]string, len(keys.Columns))
	for i, c := range keys.Columns {
		values[i] = fmt.Sprintf("%s::%s AS %s", keys.Ref(i), c.Type, lake.StagedColumn(i))
	}
	return "(SELECT " + strings.Join(values, ", ") + " " + from + ")"
}

func (s *search) keysIn(files []lake.File) string {
	return s.keysFrom(diff.FromFiles(s.keyTable.Lake(), files))
}

func (s *search) columns() string { return lake.StagedColumns(len(s.keyTable.Columns)) }

func (s *search) notNull() string {
	return strings.ReplaceAll(s.columns(), ",", " IS NOT NULL AND") + " IS NOT NULL"
}

// others is the relation of the keys that the lake has, and of which no row was read.
func (s *search) others() string {
	live := s.keysFrom("FROM " + s.table.From.SQL() + " t WHERE " + kept.Live(s.table.SoftDelete))
	return fmt.Sprintf("(FROM %s ANTI JOIN %s USING (%s))", live, s.read.SQL(), s.columns())
}

// survey describes the keys of search.others.
type survey struct {
	others, nulls int64
	// least and greatest are those of the first column, if it is an integer.
	least, greatest int64
}

func (s *search) survey(ctx context.Context) (found survey, err error) {
	first := "0"
	if isInteger(s.keyTable.Columns[0]) {
		first = lake.StagedColumn(0)
	}
	query := fmt.Sprintf("SELECT count(*), count(*) FILTER (NOT (%s)), coalesce(min(%[2]s), 0)::BIGINT, coalesce(max(%[2]s), 0)::BIGINT FROM %[3]s",
		s.notNull(), first, s.others())
	err = s.Lake.Each(ctx, query, []any{&found.others, &found.nulls, &found.least, &found.greatest}, func() {})
	return found, err
}

// findGone stages the lost keys. It reads the source's keys only in the groups that have lost some.
func (s *search) findGone(ctx context.Context, held survey, lost int64) (*lake.Staged, error) {
	g, inLake, err := s.chooseGroups(ctx, held, lost)
	if err != nil {
		return nil, err
	}
	suspects, err := s.findSuspects(ctx, g, inLake)
	if err != nil {
		return nil, err
	}
	files, err := s.readKeys(ctx, g.reads(s.ranges, suspects, len(inLake)))
	defer s.Lake.Discard(files)
	if err != nil {
		return nil, err
	}
	return s.Lake.StageQuery(ctx, fmt.Sprintf("FROM (FROM %s WHERE %s) ANTI JOIN %s USING (%s)",
		s.others(), g.amongInLake(suspects), s.keysIn(files), s.columns()))
}

// countInLake counts by group the rows that the source would have if it had lost none.
func (s *search) countInLake(ctx context.Context, g groups) (map[int64]int64, error) {
	counts := map[int64]int64{}
	var group, rows int64
	query := fmt.Sprintf("SELECT (%s)::BIGINT, count(*) FROM (FROM %s UNION ALL FROM %s) GROUP BY ALL", g.inLake, s.others(), s.read.SQL())
	err := s.Lake.Each(ctx, query, []any{&group, &rows}, func() { counts[group] = rows })
	return counts, err
}

// findSuspects returns, in order, the groups of which the source has fewer rows than the lake.
func (s *search) findSuspects(ctx context.Context, g groups, inLake map[int64]int64) ([]int64, error) {
	if g == oneGroup {
		return []int64{0}, nil
	}
	surplus := maps.Clone(inLake)
	var mu sync.Mutex
	err := s.Sessions.Each(ctx, len(s.ranges), func(ctx context.Context, conn *pgx.Conn, i int) error {
		return s.Snapshot.CountGroups(ctx, conn, s.ranges[i], s.table.Filter, g.atSource, func(group, rows int64) {
			mu.Lock()
			defer mu.Unlock()
			surplus[group] -= rows
		})
	})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(surplus, func(_, rows int64) bool { return rows == 0 })
	if len(surplus) == 0 || slices.Min(slices.Collect(maps.Values(surplus))) < 0 {
		return nil, errUnexplained
	}
	return slices.Sorted(maps.Keys(surplus)), nil
}

// readKeys writes the keys to drafts. It returns those that it has made also with an error.
func (s *search) readKeys(ctx context.Context, reads []read) ([]lake.File, error) {
	drafts := s.keyTable.Lake()
	drafts.Draft = true
	files := make([][]lake.File, len(reads))
	err := s.Sessions.Each(ctx, len(reads), func(ctx context.Context, conn *pgx.Conn, i int) error {
		reader := extract.RangeReader{
			Snapshot: s.Snapshot, Encoding: s.Encoding, Table: s.keyTable, Where: reads[i].where, Progress: func(int64, int64) {},
			OnUnfit: func(*arrowconv.UnfitError, func(int) (*string, error)) error { return errNullKey },
		}
		_, err := reader.Read(ctx, conn, reads[i].part, func(records array.RecordReader) (err error) {
			files[i], err = s.Lake.WriteFiles(ctx, drafts, records)
			return err
		})
		return err
	})
	return slices.Concat(files...), err
}
