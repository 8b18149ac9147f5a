package state

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

// freshnessView says of each table of each pipeline how fresh it is. It reads the pipelines' own tables, so a commit
// has nothing to do for it unless a pipeline comes or goes.
var freshnessView = lake.Name{Schema: Schema, Table: "freshness"}

// FreshnessOutdated reports whether the view is missing, or older than a pipeline, which an earlier release has then started.
func FreshnessOutdated(catalog lake.Catalog) bool {
	view, exists := catalog.Lookup(freshnessView)
	return !exists || view.Folder == "" && slices.ContainsFunc(Pipelines(catalog), func(pipeline string) bool {
		head, _ := catalog.Lookup(headTable(pipeline))
		return head.Named > view.Named
	})
}

// PublishFreshness makes the view anew, in a transaction after which this pipeline exists.
func (s *State) PublishFreshness(ctx context.Context, tx *lake.Tx) error {
	return publishFreshness(ctx, tx, s.pipeline, "")
}

// publishFreshness makes the view over the lake's pipelines. coming and going, which may be empty, name those whose
// tables the transaction makes and drops. The others are listed under the catalog lock, so that of two pipelines which
// start at once, the second sees the first.
func publishFreshness(ctx context.Context, tx *lake.Tx, coming, going string) error {
	tables, err := tx.CommittedColumns(ctx, Schema)
	if err != nil {
		return err
	}
	listed := map[string]bool{coming: true}
	for table, columns := range tables {
		if duck.Fold(table) == freshnessView.Table {
			return nil // somebody's table is never overwritten
		}
		// A state of another shape would fail the view, and with it the commits of all other pipelines.
		match := headName.FindStringSubmatch(table)
		if match != nil && hasAll(columns, headColumns) && hasAll(tables[recordsTable(match[1]).Table], recordColumns) {
			listed[match[1]] = true
		}
	}
	delete(listed, going)
	delete(listed, "")
	query := freshnessQuery(slices.Sorted(maps.Keys(listed)))
	if err := tx.Exec(ctx, "CREATE OR REPLACE VIEW "+freshnessView.SQL()+" AS "+query); err != nil {
		return fmt.Errorf("make the view %s.%s: %w", Schema, freshnessView.Table, err)
	}
	return nil
}

var headName = regexp.MustCompile("^" + headPrefix + "([a-z0-9_]+)$")

func hasAll(names []string, columns []arrowconv.Column) bool {
	return !slices.ContainsFunc(columns, func(c arrowconv.Column) bool { return !slices.Contains(names, c.Name) })
}

// These are the parts of Head and Record that the view reads.
const (
	headShape = `{"as_of": "TIMESTAMPTZ", "reached": "TIMESTAMPTZ", "refreshed": "TIMESTAMPTZ", ` +
		`"absent": [{"schema": "VARCHAR", "table": "VARCHAR", "mode": "VARCHAR"}]}`
	recordShape = `{"source": {"schema": "VARCHAR", "name": "VARCHAR"}, "mode": "VARCHAR", "as_of": "TIMESTAMPTZ", ` +
		`"retired": "BOOLEAN", "removed": "BOOLEAN", "behind": "VARCHAR", "waits": "VARCHAR", "partial": "JSON"}`
)

// freshnessQuery names tables without catalog and schema, which a view finds beside itself under any alias. It holds no
// name from a source. A row that is no JSON is left out, so that one damaged state does not hide the others.
//
// An absent table that is to replace one of the same name shares that one's row.
func freshnessQuery(pipelines []string) string {
	heads := []string{"SELECT NULL::VARCHAR AS pipeline, NULL::BLOB AS value WHERE false"}
	records := slices.Clone(heads)
	for _, pipeline := range pipelines {
		from := "SELECT " + duck.Literal(pipeline) + ", value FROM "
		heads = append(heads, fmt.Sprintf("%s%s WHERE format <= %d", from, duck.Ident(headTable(pipeline).Table), format))
		records = append(records, fmt.Sprintf("%s%s WHERE id <> %d", from, duck.Ident(recordsTable(pipeline).Table), withheldID))
	}
	return fmt.Sprintf(`
		WITH heads AS (
			SELECT pipeline, json_transform(try(decode(value)::JSON), %[1]s) AS head FROM (%[2]s)
		), records AS (
			SELECT pipeline, json_transform(try(decode(value)::JSON), %[3]s) AS record FROM (%[4]s)
		), recorded AS (
			SELECT pipeline, record.source.schema AS source_schema, record.source.name AS source_table, record.mode AS mode,
				CASE
					WHEN record.retired THEN 'retired'
					WHEN record.behind IS NOT NULL THEN 'set_aside'
					WHEN record.waits IS NOT NULL OR record.partial IS NOT NULL THEN 'behind'
					ELSE 'current'
				END AS state,
				record.as_of AS own,
				CASE WHEN record.mode = 'refresh' THEN head.refreshed ELSE greatest(head.as_of, head.reached) END AS shared
			FROM records JOIN heads USING (pipeline)
			WHERE record.mode IS NOT NULL AND record.removed IS NULL
		), absent AS (
			SELECT pipeline, entry.schema AS source_schema, entry."table" AS source_table, entry.mode AS mode
			FROM (SELECT pipeline, unnest(head.absent) AS entry FROM heads)
		)
		SELECT pipeline, source_schema, source_table, mode, state,
			CASE WHEN state = 'current' THEN greatest(own, shared) ELSE own END AS as_of
		FROM recorded
		UNION ALL
		SELECT pipeline, source_schema, source_table, mode, 'set_aside', NULL
		FROM absent ANTI JOIN (SELECT * FROM recorded WHERE state = 'set_aside') USING (pipeline, source_schema, source_table)`,
		duck.Literal(headShape), strings.Join(heads, " UNION ALL "), duck.Literal(recordShape), strings.Join(records, " UNION ALL "))
}
