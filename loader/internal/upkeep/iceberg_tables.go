package upkeep

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/iceberg"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// scope says whose Iceberg tables to look at. Its fields are those of iceberg.Options.
type scope struct {
	owner    string
	grace    time.Duration
	thorough bool
	// states is called under the catalog lock.
	states func(ctx context.Context) ([]*state.State, error)
}

func ofPipeline(l *lake.Lake, s *state.State) scope {
	return scope{owner: s.Head.ID, grace: DefaultGrace, states: func(ctx context.Context) ([]*state.State, error) {
		// A commit that has failed may have landed. The run's own state must not learn that, or it would pass the fence.
		now := *s
		return []*state.State{&now}, now.Read(ctx, l)
	}}
}

func ofLake(l *lake.Lake, grace time.Duration) scope {
	return scope{grace: grace, thorough: true, states: func(ctx context.Context) ([]*state.State, error) {
		held, err := state.ReadHoldings(ctx, l)
		return held.States, err
	}}
}

// selection is the lake tables that some pipelines publish.
type selection struct {
	tables  []iceberg.Table
	layouts map[lake.Name]lake.Layout
	// settled holds, by folded name, the histories and the retired tables. Nothing at the source takes a value or a type out of them.
	settled map[lake.Name]bool
}

func selectionOf(states []*state.State) selection {
	wanted := selection{layouts: map[lake.Name]lake.Layout{}, settled: map[lake.Name]bool{}}
	for _, s := range states {
		publishing := plan.NewPublishing(s.Head.Selection)
		for _, oid := range slices.Sorted(maps.Keys(s.Records)) {
			r := s.Records[oid]
			// No plan updates the layout of a retired table.
			if !r.Layout.Iceberg || r.Partial != nil || r.Removed || r.Retired && !publishing.IsOn(r.Source.Schema, r.Source.Name) {
				continue
			}
			r.AddLayouts(wanted.layouts)
			t := iceberg.Table{Name: r.Name(), Claim: r.Settled(), Owner: s.Head.ID, Source: fmt.Sprint(oid), Hidden: publishing.Hidden(r)}
			wanted.tables = append(wanted.tables, t)
			wanted.settled[t.Name.Folded()] = r.Retired
			if r.History != nil {
				t.Name = r.History.Name()
				wanted.tables = append(wanted.tables, t)
				wanted.settled[t.Name.Folded()] = true
			}
		}
	}
	return wanted
}
