package run

import (
	"context"
	"errors"
	"maps"
	"time"
)

// errAsked ends a follower's streaming because a guest is waiting for the pipeline.
var errAsked = errors.New("a guest has asked for the pipeline")

// listenEvery is the longest time between a follower's looks for a guest.
const listenEvery = time.Second

// lendIfAsked pauses a follower for the round of a guest, if one is waiting.
func (p *Pipeline) lendIfAsked(ctx context.Context) error {
	if asked, err := p.Session.Hold.Asked(ctx); !asked {
		return err
	}
	p.runner.progress.hasLent = true
	p.runner.progress.upkeep.Stop() // the guest may sweep the folders that a compaction writes to
	log := p.Session.Journal.Log
	began := time.Now()
	log.Info("pausing while a verify catches the lake up")
	before := maps.Clone(p.Session.State.Records)
	if err := p.Session.Lend(ctx); err != nil {
		return err
	}
	// The guest may have made a copy that the follower was waiting to make.
	for oid, record := range p.Session.State.Records {
		if record.CopiedAt > before[oid].CopiedAt {
			p.Planner.Findings.Copied(oid)
			p.Planner.Findings.Retry(oid)
		}
	}
	log.Info("going on", "after", time.Since(began).Round(time.Millisecond).String())
	return nil
}

// Regain makes sure that the run holds the pipeline, which a guest may have given back.
func (p *Pipeline) Regain(ctx context.Context) error {
	if p.Session.Hold.Held() {
		return nil
	}
	if err := p.Session.Regain(ctx); err != nil {
		return err
	}
	// Another follower may have brought another selection.
	return p.resume(ctx)
}
