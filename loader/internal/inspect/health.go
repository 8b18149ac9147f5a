package inspect

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// measureLag takes the time that the pipeline's head has.
func (seen *SourceStatus) measureLag(asOf time.Time, j *journal.Journal) {
	seen.AsOf = asOf
	if asOf.IsZero() {
		return
	}
	// A run that follows an idle source seldom commits. Its replies carry the time up to which nothing is waiting.
	slot := seen.Slot
	if seen.Locked && slot != nil && slot.Reported != nil && slot.Reported.After(asOf) {
		seen.AsOf = *slot.Reported
	}
	if slot != nil && slot.Hidden {
		j.Warn("the lag may be overstated: to see how far a following run is, connect as its role or as a member of pg_monitor")
	}
	seen.Lag = max(seen.now.Sub(seen.AsOf), 0)
}

// checkSlot fails if no sync can go on. A role without the right to replicate can see all that it goes by.
func (seen *SourceStatus) checkSlot(s *state.State, j *journal.Journal) error {
	if s.Head.Position == 0 {
		return nil
	}
	slot := seen.Slot
	var status cdc.SlotStatus
	if slot != nil {
		status = cdc.SlotStatus{Exists: true, Invalidated: slot.WALStatus == "lost", Confirmed: cdc.LSN(slot.Confirmed)}
	}
	gap := session.SlotGap(s, status)
	if gap == nil && s.Head.Publication == "" && len(seen.Publications) < len(session.OwnPublications(s)) {
		gap = &session.Gap{Why: "slot " + seen.Name + " has lost a publication"}
	}
	switch {
	case gap != nil && seen.Locked: // the run may be the resync that mends this
		j.Warn("%s", gap.Why)
	case gap != nil:
		return gap.Fault().WithHint("run %s to copy every table again", term.Resync)
	case slot.Room != nil && *slot.Room < slot.Retained/4:
		j.Warn("slot %s may be invalidated after %s more WAL: sync now, or raise max_slot_wal_keep_size",
			seen.Name, humanize.IBytes(uint64(max(*slot.Room, 0))))
	}
	return nil
}

func (status Status) checkLag(maxLag time.Duration) error {
	if maxLag == 0 {
		return nil
	}
	seen := status.Source
	hint := fmt.Sprintf("run %s, and see why the scheduled one did not or failed", term.Sync)
	if seen.Locked {
		hint = "a run is at work: see its log"
	}
	if seen.AsOf.IsZero() {
		return fault.New(fault.Retry, fault.LagExceeded, "pipeline %s has not caught up with the source yet", status.Lake.State.Pipeline()).
			WithHint("%s", hint)
	}
	if seen.Lag > maxLag {
		return fault.New(fault.Retry, fault.LagExceeded, "the lake is %s behind the source, more than %s", seen.Lag.Round(time.Millisecond), maxLag).
			WithHint("%s", hint)
	}
	const remedy = "see the last run's log or %s for the remedy; the next sync then copies the table"
	for _, t := range status.Lake.Tables {
		if t.Behind != "" && t.Partial == nil { // an unfinished copy shows in the lag
			return fault.New(fault.Act, fault.TableBehind, "%s is not up to date: %s", t.Source, t.Behind).WithHint(remedy, term.Check)
		}
	}
	if last := status.Lake.LastRun; last != nil && last.ErrorCode == fault.TablesSetAside && !seen.Locked {
		return fault.New(fault.Act, fault.TableBehind, "the last run has set aside a table that is not in the lake yet").WithHint(remedy, term.Check)
	}
	return nil
}
