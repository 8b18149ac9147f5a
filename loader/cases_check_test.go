package loader

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
)

// safetyNet matches the reasons for the copies that make up for a fault. They would hide ours from the oracle.
var safetyNet = regexp.MustCompile(`did not match|contradict its key|lake table is missing|altered its lake table`)

func showTable(t TableReport) string { return pg.Show(t.SourceSchema, t.SourceTable) }

// checkReport demands that no table is left out and no two share a lake table, and with merged, that none was copied.
func (c *caseRun) checkReport(merged bool) {
	reported := map[string]bool{}
	lakeNames := map[[2]string]string{}
	for _, t := range c.report.Tables {
		if safetyNet.MatchString(t.Reason) || merged && t.Action == Copied {
			c.Fatalf("%s was copied, because %s", showTable(t), t.Reason)
		}
		reported[showTable(t)] = true
		if t.Action == Skipped {
			continue
		}
		name := [2]string{strings.ToLower(t.LakeSchema), strings.ToLower(t.LakeTable)}
		if other, taken := lakeNames[name]; taken && isASCII(name[0]+name[1]) {
			c.Fatalf("%s and %s share a lake table", showTable(t), other)
		}
		lakeNames[name] = showTable(t)
	}
	rows, _ := c.observer.Query(context.Background(), `
		SELECT nspname::text, relname::text, relpersistence = 'p' AND relkind = 'r' AND (relreplident = 'f' OR EXISTS (
			SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND (indisreplident OR indisprimary AND relreplident = 'd')))
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'`)
	var schema, table string
	var streamable bool
	_, err := pgx.ForEachRow(rows, []any{&schema, &table, &streamable}, func() error {
		name := pg.Show(schema, table)
		if !reported[name] && !c.selective {
			return fmt.Errorf("%s is not in the report", name)
		}
		if t, _ := c.find(name); merged && streamable && t.Action == Refreshed {
			return fmt.Errorf("%s was refreshed, although it has a replica identity", name)
		}
		return nil
	})
	if err != nil {
		c.Fatalf("%v", err)
	}
}

func isASCII(s string) bool { return !strings.ContainsFunc(s, func(r rune) bool { return r > 0x7f }) }

func (c *caseRun) find(name string) (TableReport, bool) {
	i := slices.IndexFunc(c.report.Tables, func(t TableReport) bool { return showTable(t) == name || showTable(t) == "public."+name })
	if i < 0 {
		return TableReport{}, false
	}
	return c.report.Tables[i], true
}

func (c *caseRun) read(use func(db *sql.DB)) {
	c.reader.Attach = c.report.Lake.Attach
	oracle.Borrow(c, c.reader, use)
}

func (c *caseRun) checkLake() {
	var compared, changed []oracle.Table
	for _, table := range mirroredTables(c.report) {
		if t, _ := c.find(table.String()); t.Action != Unchanged {
			changed = append(changed, table)
		}
		columns, differs := c.differing[strings.TrimPrefix(table.String(), "public.")]
		table.Unchecked = columns
		if !differs || len(columns) > 0 {
			compared = append(compared, table)
		}
	}
	c.read(func(db *sql.DB) {
		if found := oracle.Compare(c, c.observer, db, compared); len(found) > 0 {
			c.Fatalf("the lake differs from the source:\n%s", strings.Join(found, "\n"))
		}
		if c.cfg.Iceberg != nil {
			checkPublished(c, db, c.report)
		}
		if c.probes > 0 {
			oracle.CheckFilters(c, db, changed, c.probes)
		}
	})
}

// expectFailure takes an error's code and part of its message.
func (c *caseRun) expectFailure(expected string, lakeUntouched bool) {
	code, text, _ := strings.Cut(expected, " ")
	report, err := Sync(context.Background(), c.cfg)
	failure, failed := errors.AsType[*Error](err)
	if !failed || failure.Code != code || !strings.Contains(failure.Message+"\n"+failure.Hint, text) {
		c.Fatalf("got error %#v, want code %s and %q", err, code, text)
	}
	if touched := report.Lake.Snapshot != c.report.Lake.Snapshot; touched && lakeUntouched {
		c.Fatalf("the lake went from snapshot %d to %d", c.report.Lake.Snapshot, report.Lake.Snapshot)
	}
	c.report = report
}

// expectTable takes actions joined by |, or "absent", and part of what the report says besides.
func (c *caseRun) expectTable(name, expected string) {
	action, reason, _ := strings.Cut(expected, " ")
	t, found := c.find(name)
	if !found {
		t.Action = "absent"
	}
	got := fmt.Sprintf("%s; mode=%s copied=%d; lake=%s; omitted=%v", t.Reason, t.Mode, t.Copied, pg.Show(t.LakeSchema, t.LakeTable), t.OmittedColumns)
	if !slices.Contains(strings.Split(action, "|"), string(t.Action)) || !strings.Contains(got, reason) {
		c.Fatalf("%s is %s (%s), want %s", name, t.Action, got, expected)
	}
}

func (c *caseRun) expectWarning(text string) {
	if !slices.ContainsFunc(c.report.Warnings, func(warning string) bool { return strings.Contains(warning, text) }) {
		c.Fatalf("no warning holds %q: %q", text, c.report.Warnings)
	}
}

func (c *caseRun) expectRows(query string, want []string) {
	c.read(func(db *sql.DB) {
		rows, err := oracle.Rows(db, "SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM ("+query+")")
		if err != nil {
			c.Fatalf("%v", err)
		}
		var got []string
		for _, row := range rows {
			cells := make([]string, len(row))
			for i, cell := range row {
				cells[i] = cell.String
			}
			got = append(got, strings.Join(cells, " | "))
		}
		if !slices.Equal(got, want) {
			c.Fatalf("the query gives\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}
