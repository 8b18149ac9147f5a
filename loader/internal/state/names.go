package state

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/lake"
)

// Schema is the lake schema that holds the pipelines' own tables.
const Schema = "_lakeferry"

// PartialPrefix starts the name of the table of a partial copy. That is not in Schema because DuckLake moves no table
// to another schema.
const PartialPrefix = "_lakeferry_partial_"

const headPrefix = "state_"

func headTable(pipeline string) lake.Name {
	return lake.Name{Schema: Schema, Table: headPrefix + pipeline}
}

func recordsTable(pipeline string) lake.Name {
	return lake.Name{Schema: Schema, Table: "tables_" + pipeline}
}

// RunsTable names the table that has a row for each run.
func (s *State) RunsTable() lake.Name { return lake.Name{Schema: Schema, Table: "runs_" + s.pipeline} }

// OriginalsTable names the table that keeps the originals of unfit values.
func (s *State) OriginalsTable() lake.Name {
	return lake.Name{Schema: Schema, Table: "unfit_" + s.pipeline}
}

// OwnTables lists the tables that the pipeline keeps for itself and that can gather files. Its head is always one file.
func (s *State) OwnTables() []lake.Name {
	return []lake.Name{recordsTable(s.pipeline), s.RunsTable(), s.OriginalsTable()}
}

// Pipelines names those that have a state in a lake, in order.
func Pipelines(catalog lake.Catalog) (names []string) {
	for name := range catalog.Names() {
		pipeline, isHead := strings.CutPrefix(name.Table, headPrefix)
		if _, hasRecords := catalog.Lookup(recordsTable(pipeline)); isHead && hasRecords && name.Schema == Schema {
			names = append(names, pipeline)
		}
	}
	slices.Sort(names)
	return names
}

// PositionMessage is the message of a commit that leaves a pipeline's tables at a position.
func PositionMessage(pipeline string, position cdc.LSN) string {
	return PositionPrefix(pipeline) + position.String()
}

// PositionPrefix is how each PositionMessage of a pipeline starts.
func PositionPrefix(pipeline string) string { return "pipeline " + pipeline + " at " }

var positionMessage = regexp.MustCompile(`^pipeline ([a-z0-9_]+) at ([0-9A-F]+/[0-9A-F]+)`)

// ParsePositionMessage reads a PositionMessage. It returns false for any other message.
func ParsePositionMessage(message string) (pipeline, lsn string, ok bool) {
	match := positionMessage.FindStringSubmatch(message)
	if match == nil {
		return "", "", false
	}
	return match[1], match[2], true
}
