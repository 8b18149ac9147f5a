package upkeep

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/iceberg"
	"github.com/lakeferry/lakeferry/lake/maintain"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Iceberg keeps the Iceberg tables of some pipelines equal to their lake tables, and a catalog equal to those.
type Iceberg struct {
	Catalog iceberg.Catalog
	Journal *journal.Journal
	// Outcomes says how each table stood at the last look, by its folded name.
	Outcomes map[lake.Name]iceberg.Outcome

	// looked is the time of that look, and grace its Options.Grace.
	looked time.Time
	grace  time.Duration
	// tablesErr and catalogErr are the failures that the last look and the last delivery have left.
	tablesErr, catalogErr error
	// sending is a delivery whose result has not been taken, or nil.
	sending *delivery
}

// delivery is a backlog on its way to the catalog. It does not use the lake.
type delivery struct {
	cancel context.CancelFunc
	// ended is closed once the rest is set.
	ended   chan struct{}
	receipt iceberg.Receipt
	err     error
}

// Err returns the reason why a table or the catalog is behind the lake, or nil.
func (i *Iceberg) Err() error { return cmp.Or(i.tablesErr, i.catalogErr) }

// Finish brings a pipeline's tables up to date, and waits for the catalog. Err has what concerns only them.
func (i *Iceberg) Finish(ctx context.Context, l *lake.Lake, s *state.State) error {
	if !s.Head.Published {
		return nil
	}
	return i.finish(ctx, l, ofPipeline(l, s))
}

// maintain is Finish for all pipelines of a lake, and those that are gone.
func (i *Iceberg) maintain(ctx context.Context, l *lake.Lake, held state.Holdings, grace time.Duration) error {
	inUse, err := iceberg.InUse(ctx, l)
	if err != nil || !inUse && !slices.ContainsFunc(held.States, func(s *state.State) bool { return s.Head.Published }) {
		return err
	}
	return i.finish(ctx, l, ofLake(l, grace))
}

// Withdraw follows the commit that has removed some of a pipeline's tables or rows, which s may not know of. A failure is a
// warning, since they are gone whatever follows.
func (i *Iceberg) Withdraw(ctx context.Context, l *lake.Lake, s *state.State) {
	if err := cmp.Or(i.Finish(ctx, l, s), i.catalogErr); err != nil {
		i.Journal.Warn("Iceberg's readers may still find what was removed, until %s has run: %v", term.Maintain, err)
	}
}

func (i *Iceberg) finish(ctx context.Context, l *lake.Lake, scope scope) error {
	defer i.Stop()
	// A catalog that hangs must not keep the tables waiting, and is sent all again anyway.
	i.Stop()
	if err := i.publish(ctx, l, scope); err != nil || i.sending == nil {
		return err
	}
	<-i.sending.ended
	return i.collect(ctx, l)
}

// Follow is Finish for a follower, which calls it after each commit. It looks at the tables once in an interval, and never
// waits for the catalog. It returns only errors after which the follower must connect again.
func (i *Iceberg) Follow(ctx context.Context, l *lake.Lake, s *state.State, interval time.Duration) error {
	err := i.collect(ctx, l)
	if err == nil && s.Head.Published && time.Since(i.looked) >= interval {
		err = i.publish(ctx, l, ofPipeline(l, s))
	}
	if err != nil && (ctx.Err() != nil || fault.Transient(err)) {
		return err
	}
	i.tablesErr = cmp.Or(err, i.tablesErr)
	for _, err := range []error{i.tablesErr, i.catalogErr} {
		switch code := fault.CodeOf(err); {
		case code == fault.IcebergUnfit:
			i.Journal.Warn("%v; %s", err, fault.Classify(ctx, err).Hint)
		case err != nil:
			// Each may name another port or file, and a follower keeps its warnings for ever.
			i.Journal.WarnOnce("iceberg "+string(code), "%v", err)
		}
	}
	return nil
}

// Stop gives up a delivery that is under way.
func (i *Iceberg) Stop() {
	if i.sending != nil {
		i.sending.cancel()
		<-i.sending.ended
		i.sending = nil
	}
}

// publish starts a delivery, unless one is under way.
func (i *Iceberg) publish(ctx context.Context, l *lake.Lake, scope scope) error {
	defer i.Journal.Time("iceberg")()
	i.looked = time.Now()
	i.grace = scope.grace
	var wanted selection
	options := iceberg.Options{Owner: scope.owner, Grace: scope.grace, Thorough: scope.thorough, Catalog: i.Catalog}
	options.Tables = func(ctx context.Context) ([]iceberg.Table, error) {
		states, err := scope.states(ctx)
		wanted = selectionOf(states)
		return wanted.tables, err
	}
	result, err := iceberg.Publish(ctx, l, options)
	if err != nil {
		return err
	}
	for _, name := range result.Withdrawn {
		i.Journal.Log.Info("withdrawn from Iceberg", "table", pg.Show(name.Schema, name.Table))
	}
	if work := outdated(result, wanted); len(work.Tables) > 0 {
		done, err := maintain.Compact(ctx, l, work)
		logCompacted(i.Journal, done)
		if err != nil {
			return err
		}
		if result, err = iceberg.Publish(ctx, l, options); err != nil {
			return err
		}
	}
	i.note(result, wanted)
	if i.sending == nil && !result.Backlog.Empty() {
		i.send(ctx, result.Backlog)
	}
	return nil
}

// outdated returns the compaction of the files that are in the way of a snapshot.
func outdated(result iceberg.Result, wanted selection) maintain.CompactOptions {
	work := maintain.CompactOptions{Layouts: wanted.layouts, Outdated: map[string]bool{}}
	for _, t := range result.Tables {
		if len(t.Outdated) > 0 {
			work.Tables = append(work.Tables, t.Name)
		}
		for _, file := range t.Outdated {
			work.Outdated[path.Base(file)] = true
		}
	}
	return work
}

func (i *Iceberg) note(result iceberg.Result, wanted selection) {
	i.Outcomes = map[lake.Name]iceberg.Outcome{}
	var behind []string
	var first error
	for _, t := range result.Tables {
		shown := pg.Show(t.Name.Schema, t.Name.Table)
		if len(t.Outdated) > 0 {
			t.Err = fault.New(fault.Act, fault.IcebergUnfit, "%s has files that Iceberg's readers would misread, and that could not be written again", shown).
				WithHint("run %s with more %s", term.Maintain, term.Memory)
		}
		i.Outcomes[t.Name.Folded()] = t
		switch {
		case t.Err == nil:
		case wanted.settled[t.Name.Folded()] && fault.CodeOf(t.Err) == fault.IcebergUnfit:
			i.Journal.Warn("%s gets no new Iceberg snapshot: %v", shown, t.Err)
		default:
			behind = append(behind, shown)
			first = cmp.Or(first, t.Err)
		}
	}
	i.tablesErr = nil
	if len(behind) > 5 {
		behind = slices.Replace(behind, 5, len(behind), "others")
	}
	if first != nil {
		i.tablesErr = fmt.Errorf("the lake is up to date, but Iceberg's readers get nothing new of %s: %w", strings.Join(behind, ", "), first)
	}
	if result.Behind > 0 {
		i.Journal.Warn("an Iceberg catalog may list tables as they were, and the files that it names stay; give %s to update it, or %s to forget it",
			term.IcebergCatalog, term.IcebergCatalog.Is(iceberg.NoCatalog))
	}
}

func (i *Iceberg) send(ctx context.Context, backlog iceberg.Backlog) {
	d := &delivery{ended: make(chan struct{})}
	ctx, d.cancel = context.WithCancel(ctx)
	i.sending = d
	go func() {
		defer close(d.ended)
		d.receipt, d.err = i.Catalog.Send(ctx, backlog)
	}()
}

// collect takes the result of a delivery that has ended.
func (i *Iceberg) collect(ctx context.Context, l *lake.Lake) error {
	d := i.sending
	if d == nil {
		return nil
	}
	select {
	case <-d.ended:
	default:
		return nil
	}
	i.Stop()
	i.catalogErr = nil
	if d.err != nil {
		i.catalogErr = fmt.Errorf("the lake and its Iceberg metadata are up to date, but not their catalog: %w", d.err)
	}
	return iceberg.Record(ctx, l, d.receipt, i.grace)
}
