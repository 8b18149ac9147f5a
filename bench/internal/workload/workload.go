// Package workload generates the benchmark's tables and changes inside Postgres. The same scale gives the same data.
//
// In a workload's SQL and arguments, {schema} stands for the schema of its tables, and {out} for where a command writes.
package workload

import "strings"

// The groups of workloads.
const (
	Copy     = "copy"
	CatchUp  = "catch-up"
	Idle     = "idle"
	Follow   = "follow"
	Commands = "commands"
	// Differences is for runs that find the changes without a slot.
	Differences = "differences"
)

// Workload is a set of tables, the changes to them if there are any, and what lakeferry is to do with them.
type Workload struct {
	Name, Group string
	*Dataset
	Churn Churn
	Shape Shape
	// Shared is set for a lake in a Postgres catalog and an object store.
	Shared bool
	// NoSlot is set for a pipeline that has none. In the group Differences, any other has lost its slot, and is resynced.
	NoSlot bool
	// Command is set in the group Commands. It runs on a lake that has all changes, and has not been compacted.
	Command Command
	// Query is a selective query on the lake.
	Query string
	// Against names the workload whose time puts this one's into proportion.
	Against string
	// Large is set if it has several times the rows that the scale stands for.
	Large bool
}

// Plain reports whether a workload's lake is one that any loader could fill: a local one, without settings or a past.
func (w Workload) Plain() bool { return w.Shape.Settings == "" && !w.Shared && !w.Churn.Aged() }

// Shape says how lineitem is mirrored. The zero value mirrors any tables as they are.
type Shape struct {
	// Settings holds the keys of a table_settings entry, in YAML's flow style.
	Settings string
	// Source is DuckDB's query for the rows that the lake must have, and each of Lake one that must find just those there.
	// Either may be empty for the table as it is.
	Source string
	Lake   []string
}

// Appended reports whether the tables are in append mode, which verify does not compare.
func (s Shape) Appended() bool { return strings.Contains(s.Settings, "mode: append") }

// Command is one of lakeferry's commands other than sync.
type Command struct {
	// Args starts with its name, and leaves out the source and the lake.
	Args []string
	// Prints is set if what it prints is to go to {out}.
	Prints bool
	// Output is DuckDB's query that must find all of lineitem in {out}, and Extension one that the query needs.
	Output, Extension string
	// Stock is the statement with which DuckDB itself writes the same.
	Stock string
	// Lists is set if it writes nothing, and must report on every table.
	Lists bool
}

// Fill replaces the placeholders in a text.
func Fill(text, schema, out string) string {
	return strings.NewReplacer("{schema}", schema, "{out}", out).Replace(text)
}
