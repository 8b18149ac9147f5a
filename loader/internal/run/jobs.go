package run

import (
	"context"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// Sync is the job that brings the lake up to the source's present position, and then follows if the options say so.
func Sync(ctx context.Context, p *Pipeline) error {
	if p.runner.options.Follow == nil {
		return p.playRounds(ctx, EndRun)
	}
	defer p.runner.progress.upkeep.Stop()
	if err := p.playRounds(ctx, GoOn); err != nil {
		return err
	}
	if p.Session.Replication.NoSlot {
		return p.poll(ctx)
	}
	return p.follow(ctx)
}

// Scope is what the calls that look at some of a pipeline's tables again have in common.
type Scope struct {
	// Only holds patterns for those tables. Without any, it is all of them.
	Only []string
	// UnfitGiven is set if the caller has chosen the policy for unfit values.
	UnfitGiven bool
}

// Resync returns the job that copies tables again, and catches the others up.
func Resync(scope Scope) Job {
	// The findings outlast a retry, until the commit that clears them. So the copies are asked for only once.
	asked := false
	return func(ctx context.Context, p *Pipeline) error {
		if err := p.KeepUnfitPolicy(ctx, scope); err != nil {
			return err
		}
		if !asked {
			if err := p.askForCopies(ctx, scope); err != nil {
				return err
			}
			asked = true
		}
		return p.playRounds(ctx, EndRun)
	}
}

func (p *Pipeline) askForCopies(ctx context.Context, scope Scope) error {
	s := p.Session
	includes, err := p.Match(ctx, scope)
	if err != nil {
		return err
	}
	if head := s.State.Head; !head.NoSlot && head.Origin.System != s.Source.System.ID {
		s.Journal.Warn("the source is another cluster than before; if the old one still runs, remove its slot with %s",
			term.Destroy.With(term.Slot.Is(session.SlotName(s.State))))
	}
	// The patterns speak of the tables' present names, which the records may not know yet.
	selected, err := p.Planner.Select(ctx, nil)
	for _, t := range selected {
		if _, known := s.State.Records[t.OID]; known && includes(t.Schema, t.Name) {
			p.Planner.Findings.AskForCopy(t.OID)
		}
	}
	return err
}

// Match returns the function that tells the tables of a scope. It fails if a pattern matches no mirrored table.
func (p *Pipeline) Match(ctx context.Context, scope Scope) (includes func(schema, table string) bool, err error) {
	patterns, err := pattern.Split(scope.Only)
	if err != nil {
		return nil, err
	}
	if includes, err = pattern.Matcher(patterns); err != nil || len(patterns) == 0 {
		return includes, err
	}
	selected, err := p.Planner.Select(ctx, nil)
	if err != nil {
		return nil, err
	}
	// Each inclusion must match a table, and so must all patterns together.
	var sets [][]string
	for _, text := range patterns {
		if !strings.HasPrefix(text, "!") {
			sets = append(sets, []string{text})
		}
	}
	for _, set := range append(sets, patterns) {
		matches, _ := pattern.Matcher(set) // they have been parsed above
		if !slices.ContainsFunc(selected, func(t source.Table) bool { return matches(t.Schema, t.Name) }) {
			return nil, fault.OfSetting(fault.PatternUnmatched, term.Only, "%q matches no mirrored table", strings.Join(set, ",")).
				WithHint("check the spelling; name a partitioned table and not its partitions, and add a table to the mirror with %s",
					term.Sync.With(term.Tables.String()))
		}
	}
	return includes, nil
}

// KeepUnfitPolicy goes on putting NULL in place of unfit values if the pipeline has done so before. The default policy
// would turn a column into text for good, which whoever asked for NULLs does not want.
func (p *Pipeline) KeepUnfitPolicy(ctx context.Context, scope Scope) error {
	if scope.UnfitGiven {
		return nil
	}
	nulled, err := p.HasOriginals(ctx)
	if nulled {
		p.Applier.Options.Unfit = extract.Null
	}
	return err
}

// HasOriginals reports whether the pipeline has ever put a NULL in place of an unfit value.
func (p *Pipeline) HasOriginals(ctx context.Context) (bool, error) {
	catalog, err := p.Session.Lake.Catalog(ctx)
	_, exists := catalog.Lookup(p.Session.State.OriginalsTable())
	return exists, err
}
