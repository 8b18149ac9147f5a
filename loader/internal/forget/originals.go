package forget

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// findOriginals chooses among the table's originals of unfit values. Each has only its row's key, and stays when that row
// changes or goes. So an original goes if:
//
//   - a row with its key goes;
//   - a row with its key matches and stays, unless it is known to be that row's present value;
//   - the lake has no row with its key, unless the key alone shows that the row would not have matched.
func (s *Search) findOriginals(ctx context.Context) error {
	if _, exists := s.catalog.Lookup(s.state.OriginalsTable()); !exists {
		return nil
	}
	entries, err := s.w.StageQuery(ctx, s.selectEntries())
	if err != nil || entries.Rows() == 0 {
		return err
	}
	judged, err := s.w.StageQuery(ctx, fmt.Sprintf(`
		SELECT %[1]s, named, rowless, key IN (%[4]s) OR key IN (%[5]s) AND NOT (%[6]s) OR rowless AND named AND suspect AS goes
		FROM (SELECT *, key NOT IN (%[3]s) AS rowless FROM %[2]s) e`,
		lake.RowID, entries.SQL(), s.keysAmong(entries), s.matchingKeys("NOT "+stays), s.matchingKeys("true"), s.isPresent()))
	if err != nil {
		return err
	}
	if s.originals, err = s.w.StageQuery(ctx, "SELECT "+lake.RowID+" FROM "+judged.SQL()+" WHERE goes"); err != nil {
		return err
	}
	s.Originals = s.originals.Rows()
	untold, err := s.w.Count(ctx, "SELECT count(*) FROM "+judged.SQL()+" WHERE NOT named AND rowless IS NOT FALSE AND goes IS NOT TRUE")
	if name := s.state.OriginalsTable(); untold > 0 {
		s.warn("originals of unfit values of %s stay, %d in all, because they name no row by its present key; "+
			"delete the person's from %s", s.record.Source, untold, pg.Show(name.Schema, name.Table))
	}
	return err
}

// selectEntries is the query for the table's originals. key is as the lake's rows print it, named says that it is of the present
// key's columns, and suspect that a row with that key may match. logged is the snapshot in which a run has logged the entry, or
// NULL if that no longer tells which value of the row it was for.
func (s *Search) selectEntries() string {
	k := keyOf(s.record)
	own := ownColumns(s.record)
	values := k.parse("printed")
	suspect := fmt.Sprint(!s.state.HasNamesake(s.record))
	byKeyAlone := len(k.columns) > 0 && !slices.ContainsFunc(own, func(c lake.Column) bool {
		return s.condition.reads(c) && values[slices.Index(own, c)] == ""
	})
	if byKeyAlone {
		suspect = fmt.Sprintf("if(%s IS NULL, %s, %s)", keyText, suspect, s.condition.sql())
	}
	var present []string
	for column := range s.record.Columns {
		present = append(present, duck.Literal(s.record.SourceName(column)))
	}
	const entry = lake.RowID + "_entry"
	return fmt.Sprintf(`
		SELECT %[1]s, coalesce(%[2]s, %[3]s.printed) AS key, %[3]s.named, %[3]s.logged, %[4]s AS suspect FROM (
			%[5]s, %[1]s, %[6]s AS %[2]s, {'printed': printed, 'named': named, 'logged': logged} AS %[3]s FROM (
				SELECT rowid AS %[1]s, starts_with(concat(key), %[7]s) AS named,
					CASE WHEN named THEN key[length(%[7]s) + 1:-2] WHEN key <> '' THEN regexp_extract(key, '(?s)\)=\((.*)\)$', 1) END AS printed,
					if(count(*) OVER (PARTITION BY key, source_column, snapshot_id) = 1 AND list_contains([%[11]s], source_column) AND snapshot_id IN (
						SELECT snapshot_id FROM %[8]s.snapshots() WHERE starts_with(commit_message, %[9]s)), snapshot_id, NULL) AS logged
				%[10]s))`,
		lake.RowID, keyText, entry, suspect, lake.SelectAs(lake.Table{Columns: own}, func(column int) string { return values[column] }),
		k.print(values), duck.Literal(k.prefix()), lake.Alias, duck.Literal(state.PositionPrefix(s.state.Pipeline())),
		s.state.FromOriginals(s.record.Source), strings.Join(present, ", "))
}

// noKeys is a query for keys that has no row.
const noKeys = "SELECT '' WHERE false"

// keysAmong is the query for the keys of some entries that any lake table has a row with.
func (s *Search) keysAmong(entries *lake.Staged) string {
	queries := []string{noKeys}
	for _, h := range s.holders {
		for _, part := range h.parts {
			queries = append(queries, fmt.Sprintf("SELECT %[1]s FROM (%[2]s) WHERE (%[1]s IN (SELECT key FROM %[3]s)) IS TRUE",
				keyText, h.selectOwn(s.record, part), entries.SQL()))
		}
	}
	return strings.Join(queries, " UNION ALL ")
}

// matchingKeys is the query for the keys of the matching rows that meet a condition.
func (s *Search) matchingKeys(condition string) string {
	queries := []string{noKeys}
	for _, h := range s.holders {
		queries = append(queries, fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[1]s IS NOT NULL AND %[3]s", keyText, h.matching.SQL(), condition))
	}
	return strings.Join(queries, " UNION ALL ")
}

// isPresent is the condition that the mirror's row of the entry e has not been written since that was logged.
func (s *Search) isPresent() string {
	if s.Following == 0 || s.record.Vortex != nil || s.holders[0].table.Has("snapshot_id") {
		return "false"
	}
	mirror := s.holders[0]
	return fmt.Sprintf("EXISTS (FROM (SELECT %s AS key, snapshot_id AS written FROM %s t WHERE %s) m WHERE m.key = e.key AND m.written <= e.logged)",
		keyOf(s.record).print(mirror.values), mirror.table.Name.SQL(), s.condition.sql())
}
