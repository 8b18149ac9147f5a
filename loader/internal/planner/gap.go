package planner

import (
	"errors"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// GapPolicy says what happens when the slot cannot send every change.
type GapPolicy struct {
	// ReplaceSlot has every table copied again. Without it the run stops, and Remedy is its hint.
	ReplaceSlot bool
	Remedy      string
}

// Bridge follows the policy if err is a gap, and otherwise returns err. It returns nil if the next round will replace
// the slot and copy every table.
func (policy GapPolicy) Bridge(err error, r *session.Replication, findings *Findings, j *journal.Journal) error {
	gap, isGap := errors.AsType[*session.Gap](err)
	if errors.Is(err, cdc.ErrUnreadable) {
		gap = &session.Gap{Why: err.Error()}
	} else if !isGap {
		return err
	}
	if !policy.ReplaceSlot || r.Replacing {
		return gap.Fault().WithHint("%s", policy.Remedy)
	}
	if gap.OtherLog {
		r.State.ForgetOIDs()
	}
	j.Warn("every table is copied again, because %s", gap.Why)
	r.Replacing = true
	for oid := range r.State.Records {
		findings.stale[oid] = plan.Cause{Kind: plan.ChangesLost, Text: "changes since the last run are lost"}
	}
	return nil
}
