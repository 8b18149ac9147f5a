package run

import (
	"context"
	"errors"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// maxRaces limits how often DDL may spoil a round before the run gives up.
const maxRaces = 10

// Repeat calls step, which plays a round, until it succeeds or fails in a way that another plan cannot cure.
func (p *Pipeline) Repeat(ctx context.Context, step func() error) error {
	log := p.Session.Journal.Log
	for races := 0; ; {
		err := step()
		switch replan, isReplan := errors.AsType[*plan.Replan](err); {
		case err == nil:
			p.runner.observe(ctx, nil)
			return nil
		case errors.Is(err, errUnfinished):
			races = 0
			p.runner.progress.outlastedSnapshot = true
			log.Info("going on under a new snapshot")
		case isReplan:
			p.Planner.Revise(replan.Revisions)
		case p.setsAside(ctx, err):
		case errors.Is(err, cdc.ErrUnreadable):
			if err := p.bridge(err); err != nil {
				return err
			}
		case !errors.Is(err, source.ErrChanged):
			return err
		case races == maxRaces:
			return fault.New(fault.Retry, fault.SourceChanging, "DDL kept getting in the way: %w", err).
				WithHint("run again when the schema is at rest, or leave the table out with %s", term.Tables)
		default:
			races++
			log.Info("setting another target LSN", "why", err.Error())
			if err := sleep(ctx, time.Duration(races*races)*10*time.Millisecond); err != nil {
				return err
			}
		}
	}
}

// setsAside reports whether err concerns a table that the next plan leaves out, and that the last one did not.
func (p *Pipeline) setsAside(ctx context.Context, err error) bool {
	_, first := p.Planner.SetAside(ctx, err, p.selected)
	return first
}

// catchUp plays rounds until one has taken every table to its target LSN.
func (p *Pipeline) catchUp(ctx context.Context, ending Ending) error {
	return p.Repeat(ctx, func() error {
		_, _, err := p.Round(ctx, ending)
		return err
	})
}
