package inspect

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// target is a table that a name may mean. The record of one that has never been in the lake has only its source's name.
type target struct {
	state  *state.State
	record state.Record
}

func (t target) String() string {
	text := t.record.Source.String()
	if t.record.LakeTable != "" && t.record.Partial == nil {
		text += " (in the lake " + pg.Show(t.record.LakeSchema, t.record.LakeTable) + ")"
	}
	return text + " of pipeline " + t.state.Pipeline()
}

func (t target) sourceName() state.SourceName {
	return state.SourceName{Schema: t.record.Source.Schema, Table: t.record.Source.Name}
}

// parseTable reads a table pattern that can stand for only one name.
func parseTable(text string) (pattern.Pattern, error) {
	texts, err := pattern.Split([]string{text})
	if err == nil && len(texts) == 1 {
		parsed, _ := pattern.Parse(texts) // Split has checked it
		if name := parsed[0]; name.Chooses() && !name.Wild {
			return name, nil
		}
	}
	// The text is not repeated: if the arguments were swapped, it may be the lake's URL.
	return pattern.Pattern{}, fault.New(fault.Usage, fault.PatternInvalid, "the table is not given as the name of one table").
		WithHint(`write schema.table, without wildcards, and with "quotes" around odd names`)
}

// readStates reads one pipeline, or all of the lake if its name is empty.
func readStates(ctx context.Context, l *lake.Lake, pipeline string) (states []*state.State, err error) {
	names := []string{pipeline}
	if pipeline == "" {
		catalog, err := l.Catalog(ctx)
		if err != nil {
			return nil, err
		}
		names = state.Pipelines(catalog)
	}
	for _, name := range names {
		s := state.New(name)
		if err := s.Read(ctx, l); err != nil {
			return nil, err
		}
		if pipeline != "" && !s.Exists() {
			return nil, missingPipeline(s)
		}
		states = append(states, s)
	}
	return states, nil
}

// findTarget returns the one table that a name means in a pipeline, or in all of the lake if that is empty.
func findTarget(ctx context.Context, l *lake.Lake, pipeline string, name pattern.Pattern) (target, error) {
	states, err := readStates(ctx, l, pipeline)
	if err != nil {
		return target{}, err
	}
	var found []target
	for _, s := range states {
		found = append(found, targetsIn(s, name)...)
	}
	switch {
	case len(found) == 0:
		return target{}, fault.New(fault.Usage, fault.TableUnknown, "found no table %q among those that are or were mirrored", name.Text).
			WithHint("check the spelling and %s; the view %s.freshness lists the tables of all pipelines", term.Name, state.Schema)
	case len(found) > 1:
		meanings := make([]string, len(found))
		for i, t := range found {
			meanings[i] = t.String()
		}
		return target{}, fault.New(fault.Usage, fault.TableAmbiguous, "%q may mean %s", name.Text, strings.Join(meanings, ", or ")).
			WithHint(`give the name in the lake, as "schema"."table", or choose the pipeline with %s`, term.Name)
	}
	return found[0], nil
}

// targetsIn goes by the names in the lake first, since no two tables share one of those.
func targetsIn(s *state.State, name pattern.Pattern) []target {
	var byLake, bySource []target
	for _, oid := range slices.Sorted(maps.Keys(s.Records)) {
		switch record := s.Records[oid]; {
		case record.Removed:
		case name.Matches(record.LakeSchema, record.LakeTable):
			byLake = append(byLake, target{s, record})
		case name.Matches(record.Source.Schema, record.Source.Name):
			bySource = append(bySource, target{s, record})
		}
	}
	if len(byLake) > 0 {
		return byLake
	}
	if len(bySource) > 0 {
		return bySource
	}
	for _, t := range s.Head.Absent {
		if name.Matches(t.Schema, t.Table) {
			table := source.Table{Relation: source.Relation{Schema: t.Schema, Name: t.Table}}
			bySource = append(bySource, target{s, state.Record{Source: table}})
		}
	}
	return bySource
}
