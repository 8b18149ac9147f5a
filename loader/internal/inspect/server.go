package inspect

import (
	"context"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// serverCheck is the part of a checkup that looks at the server and the role.
type serverCheck struct {
	checkup
	limits admin.Server
	// running is set if a run holds the pipeline, so that what it uses will be free for the next.
	running bool
}

// checkServer notes what is wrong with the server and the role. It returns nil if the tables cannot be looked at.
func (c checkup) checkServer(ctx context.Context, dialer *source.Source, conn *pgx.Conn, l *lake.Lake, s *state.State) *session.Replication {
	server, err := source.Describe(ctx, conn)
	c.found.Server = server
	if server.Version < 14 {
		c.passes(ctx, err)
		return nil
	}
	limits, surveyErr := admin.Survey(ctx, conn)
	c.found.Provider = limits.Provider
	c.passes(ctx, withRemedy(err, fault.WALLevel, limits.Provider.EnableDecoding()))
	if !c.passes(ctx, surveyErr) {
		return nil
	}
	check := serverCheck{checkup: c, limits: limits}
	if s.Exists() {
		check.running, err = isLocked(ctx, conn, s.Head.ID)
		c.passes(ctx, err)
	}
	src := &session.Source{Dialer: dialer, Control: conn, Server: server, Encoding: dialer.Encoding(server)}
	replication := session.NewReplication(src, s, c.options.Session.Publication)
	if check.identify(ctx, src) && c.passes(ctx, replication.CheckOrigin(c.options.OnGap.ReplaceSlot)) {
		check.checkGap(ctx, replication, l)
	}
	if c.options.Follow != nil {
		c.passes(ctx, source.CheckAsynchronous(ctx, conn))
	}
	if server.Standby && !server.Feedback {
		c.journal.Warn("vacuum on the primary can invalidate a slot on this standby; %s", limits.Provider.Set("hot_standby_feedback", "on", false))
	}
	if footprints, err := admin.Footprints(ctx, conn); c.passes(ctx, err) {
		check.checkRoom(ctx, admin.Find(footprints, session.SlotName(s), server.Database))
		check.checkWAL(footprints, s.Head.ID)
	}
	return replication
}

// identify reports whether the role gets a replication session, and if so gives src the cluster's identity.
func (c serverCheck) identify(ctx context.Context, src *session.Source) bool {
	provider := c.limits.Provider
	if senders := c.limits.Senders; senders.Free() == 0 {
		c.scarce(ctx, fmt.Sprintf("%d of %d walsenders are in use, and a run needs one", senders.Used, senders.Max),
			provider.Set("max_wal_senders", strconv.Itoa(senders.Used+4), true))
		return false
	}
	var err error
	src.System, err = session.Identify(ctx, src.Dialer)
	return c.passes(ctx, withRemedy(err, fault.MissingRight, provider.AllowReplication(src.Server.Role)))
}

// checkGap leaves a pipeline that is running alone, because its slot and its state move while they are compared.
func (c serverCheck) checkGap(ctx context.Context, r *session.Replication, l *lake.Lake) {
	if r.State.Head.Position == 0 || c.running {
		return
	}
	// The slot moves only after a commit, so the state is read after it.
	status, err := r.Slot().Status(ctx)
	if c.passes(ctx, err) && c.passes(ctx, r.State.Read(ctx, l)) {
		c.passes(ctx, c.options.OnGap.Bridge(r.FindGap(ctx, status), r, c.findings, c.journal))
	}
}

// scarce notes a lack as a problem, unless the pipeline's own run may be its cause.
func (c serverCheck) scarce(ctx context.Context, lack, remedy string) {
	if c.running {
		c.journal.Warn("%s, while this pipeline is running; %s", lack, remedy)
	} else {
		c.passes(ctx, fault.New(fault.Act, fault.SourceLimit, "%s", lack).WithHint("%s", remedy))
	}
}

func (c serverCheck) checkRoom(ctx context.Context, own admin.Footprint) {
	provider := c.limits.Provider
	workers := c.options.Copy.Workers
	needed := 2
	purpose := "two: its own, and a spare one during each run"
	if own.Slot != nil {
		needed = 1
		purpose = "a spare one during each run"
	}
	if slots := c.limits.Slots; slots.Free() < needed {
		c.scarce(ctx, fmt.Sprintf("%d of %d replication slots are in use, and the pipeline needs %s", slots.Used, slots.Max, purpose),
			"drop slots that nobody reads, or "+provider.Set("max_replication_slots", strconv.Itoa(slots.Used+4), true))
	}
	// The session that asks stands in for a run's control session.
	if all := c.limits.Connections; all.Free() < workers {
		c.scarce(ctx, fmt.Sprintf("%d of %d connections are in use, and a copy needs %d more", all.Used, all.Max, workers),
			fmt.Sprintf("lower %s, or %s", term.Workers, provider.Set("max_connections", strconv.Itoa(all.Max+workers+10), true)))
	}
	if role := c.limits.RoleConnections; role.Max >= 0 && role.Free() < workers {
		name := pg.Show(c.found.Server.Role)
		c.scarce(ctx, fmt.Sprintf("role %s uses %d of its %d connections, and a copy needs %d more", name, role.Used, role.Max, workers),
			fmt.Sprintf("lower %s, or run: ALTER ROLE %s CONNECTION LIMIT %d", term.Workers, name, role.Used+workers+2))
	}
}

// forgottenBytes is how much WAL another pipeline's idle slot must hold to be worth a warning.
const forgottenBytes = 1 << 30

func (c serverCheck) checkWAL(footprints []admin.Footprint, ownID string) {
	if c.limits.KeepsAllWAL {
		c.journal.Warn("max_slot_wal_keep_size is unlimited, so the source's disk can fill if syncs stop; %s", c.limits.Provider.LimitWAL())
	}
	for _, f := range footprints {
		if s := f.Slot; s != nil && f.ID != ownID && s.ActivePID == 0 && s.Retained >= forgottenBytes {
			c.journal.Warn("slot %s of another pipeline holds %s of WAL; if its lake is gone, remove it with %s",
				f.Name, humanize.IBytes(uint64(s.Retained)), term.Destroy.With(term.Slot.Is(f.Name)))
		}
	}
}
