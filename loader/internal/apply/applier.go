// Package apply brings copies and changes into the lake.
//
// Changes come from a [cdc.Feed]. [Stream.Consume] stages each batch in the targets of its tables: the mirror, a
// history, or a Vortex view. A commit then has every target apply what it holds, in one lake transaction with the
// state. What has not been committed is in a [Work], and is thrown away with it.
package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/planner"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// Options holds the settings that apply to changes and commits.
type Options struct {
	Unfit extract.Policy
	// NoCompact leaves small Vortex files as they are.
	NoCompact bool
	// BatchBytes limits a batch of changes in memory.
	BatchBytes int64
	Pace       Pace
}

// Applier makes all commits of a round. It keeps no progress of its own.
type Applier struct {
	*session.Session
	Options  Options
	Findings *planner.Findings
}

// NewUnfitHandler returns what follows the policy for unfit values in rows that are read at a position.
func (a *Applier) NewUnfitHandler(t *plan.Table, at cdc.LSN) *extract.UnfitHandler {
	return extract.NewUnfitHandler(a.Session, a.Options.Unfit, t, at)
}

// Discard drops what a failed round has staged, and removes the files that it has written.
func (a *Applier) Discard(ctx context.Context, w *Work) {
	var err error
	for _, p := range w.tables {
		err = errors.Join(err, p.discard(ctx))
	}
	if err := errors.Join(err, a.Sweep(context.WithoutCancel(ctx), w.Plan)); err != nil {
		a.Journal.Log.Info("files that were not committed are left for the next run to remove", "why", err.Error())
	}
}

// Sweep removes the files that an unfinished copy has left in the folders of the tables to copy.
func (a *Applier) Sweep(ctx context.Context, p *plan.Plan) error {
	var tables []lake.Table
	for _, t := range p.Tables {
		if t.Folder != "" && len(t.ToCopy()) > 0 {
			tables = append(tables, lake.Table{Folder: t.Folder})
		}
	}
	return a.Lake.Sweep(ctx, tables)
}

// explain has a table copied again if its changes did not fit it, and otherwise says which table an error is about.
func (a *Applier) explain(t *plan.Table, err error) error {
	_, isReplan := errors.AsType[*plan.Replan](err)
	switch {
	case err == nil || isReplan:
		return err
	case !errors.Is(err, lake.ErrDiverged):
		return &source.TableError{OID: t.Source.OID, Err: fmt.Errorf("write %s to the lake: %w", t.Source, err)}
	case t.Filter != "" && len(t.Key) > 0:
		const why = "a row came into its filter without its out-of-line values"
		a.Journal.Warn("%[1]s is copied again, because %[2]s; ALTER TABLE %[1]s REPLICA IDENTITY FULL would spare that", t.Source, why)
		return t.CopyAgain(plan.Unmergeable, why)
	}
	const why = "its lake table did not match the source's changes"
	a.Journal.Warn("%s is copied again, because %s; has somebody written to it?", t.Source, why)
	return t.CopyAgain(plan.Diverged, why)
}
