package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/lakeferry/lakeferry/loader"
)

// summaryRows keeps the summary on one screen. --json has every table.
const summaryRows = 12

// summarize returns one line of totals, and on a terminal, which has a width, a table before it.
func summarize(report loader.Report, width int) string {
	var details string
	if width > 0 {
		shown := notable(report.Tables)
		details = summaryTable(shown, len(report.Tables)-len(shown), width) + fold(reasons(report.Tables), width)
	}
	return details + fold(tablesSetAside(report.Tables)+totals(report), width)
}

// notable returns all tables if they are few, else the busiest of those that the run did something to.
func notable(tables []loader.TableReport) []loader.TableReport {
	if len(tables) <= summaryRows {
		return tables
	}
	tables = slices.DeleteFunc(slices.Clone(tables), func(t loader.TableReport) bool { return t.Action == loader.Unchanged })
	rows := func(t loader.TableReport) int64 { return t.Copied + t.Inserted + t.Updated + t.Deleted }
	slices.SortStableFunc(tables, func(a, b loader.TableReport) int { return cmp.Compare(rows(b), rows(a)) })
	return tables[:min(len(tables), summaryRows)]
}

func summaryTable(tables []loader.TableReport, more, width int) string {
	if len(tables) == 0 {
		return ""
	}
	render := func(nameWidth int) string {
		out := newTable(table.Row{"table", "action", "copied", "inserted", "updated", "deleted"}, 2, 3, 4, 5)
		for _, t := range tables {
			out.AppendRow(table.Row{
				shorten(sourceName(t), nameWidth), t.Action, count(t.Copied), count(t.Inserted), count(t.Updated), count(t.Deleted),
			})
		}
		if more > 0 {
			out.AppendRow(table.Row{fmt.Sprintf("and %d more", more), "", "", "", "", ""})
		}
		return out.Render() + "\n"
	}
	const leastNameWidth = 12
	for nameWidth := width; ; nameWidth-- {
		if out := render(nameWidth); text.LongestLineLen(out) <= width || nameWidth <= leastNameWidth {
			return out
		}
	}
}

// reasons gives each reason that the action does not imply once, with the first table that it applies to.
func reasons(tables []loader.TableReport) string {
	var order []string
	names := map[string][]string{}
	for _, t := range tables {
		if t.Reason == "" || t.Reason == loader.ReasonNew || t.Action == loader.Refreshed || setAside(t) {
			continue
		}
		reason := fmt.Sprintf("%s: %s", t.Action, t.Reason)
		if names[reason] == nil {
			order = append(order, reason)
		}
		names[reason] = append(names[reason], sourceName(t))
	}
	var out strings.Builder
	for _, reason := range order[:min(len(order), summaryRows)] {
		subject := names[reason][0]
		if others := len(names[reason]) - 1; others > 0 {
			subject += " and " + english.Plural(others, "other", "")
		}
		fmt.Fprintln(&out, printable(subject+" "+reason))
	}
	if more := len(order) - summaryRows; more > 0 {
		fmt.Fprintf(&out, "--json shows %s\n", english.Plural(more, "more reason", ""))
	}
	return out.String()
}

func setAside(t loader.TableReport) bool { return t.Error != nil }

// tablesSetAside gives the cause and the remedy for the tables that a run has passed over.
func tablesSetAside(tables []loader.TableReport) string {
	const shown = 5
	tables = slices.DeleteFunc(slices.Clone(tables), func(t loader.TableReport) bool { return !setAside(t) })
	var out strings.Builder
	listed := tables[:min(len(tables), shown)]
	for i, t := range listed {
		fmt.Fprintf(&out, "%s set aside: %s\n", printable(sourceName(t)), oneLine(t.Error.Message))
		if i+1 == len(listed) || listed[i+1].Error.Hint != t.Error.Hint {
			fmt.Fprintf(&out, "  hint: %s\n", oneLine(t.Error.Hint))
		}
	}
	if more := len(tables) - shown; more > 0 {
		fmt.Fprintf(&out, "--json shows %s set aside\n", english.Plural(more, "more table", ""))
	}
	return out.String()
}

func totals(report loader.Report) string {
	const aside loader.Action = "set aside"
	actions := map[loader.Action]int{}
	var copied, changes int64
	for _, t := range report.Tables {
		if setAside(t) {
			t.Action = aside
		}
		actions[t.Action]++
		copied += t.Copied
		changes += t.Inserted + t.Updated + t.Deleted
	}
	var parts []string
	for _, action := range []loader.Action{loader.Copied, loader.Refreshed, loader.Merged, loader.Unchanged, loader.Skipped, loader.Retired, aside} {
		if actions[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", actions[action], action))
		}
	}
	var behind string
	if !report.CaughtUp && report.Error == nil {
		behind = "; not caught up yet"
	}
	var work []string
	if copied > 0 || actions[loader.Copied] > 0 {
		work = append(work, english.Plural(int(copied), "row", "")+" copied")
	}
	if changes > 0 {
		work = append(work, english.Plural(int(changes), "change", "")+" merged")
	}
	return fmt.Sprintf("tables: %s; %s, %.1f s; snapshot %d%s\n", cmp.Or(strings.Join(parts, ", "), "none"),
		cmp.Or(strings.Join(work, ", "), "no changes"), report.Seconds, report.Lake.Snapshot, behind)
}

func sourceName(t loader.TableReport) string { return t.SourceSchema + "." + t.SourceTable }

func count(n int64) string {
	if n == 0 {
		return ""
	}
	return humanize.Comma(n)
}
