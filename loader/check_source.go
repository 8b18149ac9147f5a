package loader

import (
	"context"
	"errors"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
)

// checkSource notes what is wrong with the server and the role, and reports whether the tables can be looked at.
func (c *checkup) checkSource(ctx context.Context) bool {
	if !c.passes(ctx, c.connectDirectly(ctx)) {
		return false
	}
	var err error
	c.server, err = source.Describe(ctx, c.control)
	c.found.Source = SourceReport{Version: c.server.Version, Database: c.server.Database, Role: c.server.Role}
	if c.server.Version < 14 {
		return c.passes(ctx, err)
	}
	limits, surveyErr := admin.Survey(ctx, c.control)
	c.limits, c.found.Source.Provider = limits, string(limits.Provider)
	c.passes(ctx, withRemedy(err, "wal_level", limits.Provider.EnableDecoding()))
	if !c.passes(ctx, surveyErr) {
		return false
	}
	if id := c.state.Head.ID; id != "" {
		holder, err := admin.LockHolder(ctx, c.control, advisoryKey(id))
		c.running = c.passes(ctx, err) && holder != 0
	}
	if c.checkReplication(ctx) && c.passes(ctx, c.checkOrigin()) {
		c.checkGap(ctx)
	}
	if c.cfg.Follow {
		c.passes(ctx, source.CheckAsynchronous(ctx, c.control))
	}
	if c.server.Standby && !c.server.Feedback {
		c.journal.warn("vacuum on the primary can invalidate a slot on this standby; %s", limits.Provider.Set("hot_standby_feedback", "on", false))
	}
	footprints, err := admin.Footprints(ctx, c.control)
	if c.passes(ctx, err) {
		c.checkRoom(ctx, admin.Find(footprints, c.slot().Name, c.server.Database))
		c.checkWAL(footprints)
	}
	return true
}

// checkGap leaves a pipeline that is running alone, because its slot and its state move while they are compared.
func (c *checkup) checkGap(ctx context.Context) {
	if c.state.Head.Position == 0 || c.running {
		return
	}
	// The slot moves only after a commit, so the state is read after it.
	status, err := c.slot().Status(ctx)
	if c.passes(ctx, err) && c.passes(ctx, c.state.Read(ctx, c.lake)) {
		c.passes(ctx, c.checkContinuity(ctx, status))
	}
}

// withRemedy replaces the hint of an error with this code.
func withRemedy(err error, code fault.Code, hint string) error {
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Code == code {
		failure.Hint = hint
	}
	return err
}

func (c *checkup) connectDirectly(ctx context.Context) error {
	err := c.peekSource(ctx)
	pooled := errors.Is(err, source.ErrPooler)
	if err == nil {
		pooled, err = admin.Pooled(ctx, c.control, c.source.Connect)
	}
	if pooled {
		return fault.New(fault.Usage, fault.SourcePooler, "the source is a connection pooler, through which a session's locks and settings do not hold").
			WithHint("connect to Postgres itself, usually on port 5432; on Supabase, use the direct connection string")
	}
	return err
}

// checkReplication reports whether the role gets a replication session, and if so learns the cluster's identity.
func (c *checkup) checkReplication(ctx context.Context) bool {
	if senders := c.limits.Senders; senders.Free() == 0 {
		c.scarce(ctx, fault.New(fault.Act, fault.SourceLimit, "%d of %d walsenders are in use, and a run needs one", senders.Used, senders.Max).
			WithHint("%s", c.limits.Provider.Set("max_wal_senders", strconv.Itoa(senders.Used+4), true)))
		return false
	}
	replication, err := c.source.ConnectReplication(ctx)
	if !c.passes(ctx, withRemedy(err, "missing_right", c.limits.Provider.AllowReplication(c.server.Role))) {
		return false
	}
	defer source.Close(ctx, replication)
	c.system, err = cdc.Identify(ctx, replication)
	return c.passes(ctx, err)
}

// scarce notes a lack as a problem, unless the pipeline's own run may be its cause.
func (c *checkup) scarce(ctx context.Context, lack *fault.Error) {
	if c.running {
		c.journal.warn("%s, while this pipeline is running; %s", lack.Message, lack.Hint)
	} else {
		c.passes(ctx, lack)
	}
}

func (c *checkup) checkRoom(ctx context.Context, own admin.Footprint) {
	provider, slots := c.limits.Provider, c.limits.Slots
	needed, purpose := 2, "two: its own, and a spare one during each run"
	if own.Slot != nil {
		needed, purpose = 1, "a spare one during each run"
	}
	if slots.Free() < needed {
		c.scarce(ctx, fault.New(fault.Act, fault.SourceLimit, "%d of %d replication slots are in use, and the pipeline needs %s", slots.Used, slots.Max, purpose).
			WithHint("drop slots that nobody reads, or %s", provider.Set("max_replication_slots", strconv.Itoa(slots.Used+4), true)))
	}
	// The session that asks stands in for a run's control session.
	if all := c.limits.Connections; all.Free() < c.cfg.Workers {
		c.scarce(ctx, fault.New(fault.Act, fault.SourceLimit, "%d of %d connections are in use, and a copy needs %d more", all.Used, all.Max, c.cfg.Workers).
			WithHint("lower --workers, or %s", provider.Set("max_connections", strconv.Itoa(all.Max+c.cfg.Workers+10), true)))
	}
	if role := c.limits.RoleConnections; role.Max >= 0 && role.Free() < c.cfg.Workers {
		name := pg.Show(c.server.Role)
		c.scarce(ctx, fault.New(fault.Act, fault.SourceLimit, "role %s uses %d of its %d connections, and a copy needs %d more", name, role.Used, role.Max, c.cfg.Workers).
			WithHint("lower --workers, or run: ALTER ROLE %s CONNECTION LIMIT %d", name, role.Used+c.cfg.Workers+2))
	}
}

// forgottenBytes is how much WAL another pipeline's idle slot must hold to be worth a warning.
const forgottenBytes = 1 << 30

func (c *checkup) checkWAL(footprints []admin.Footprint) {
	if c.limits.KeepsAllWAL {
		c.journal.warn("max_slot_wal_keep_size is unlimited, so the source's disk can fill if syncs stop; %s", c.limits.Provider.LimitWAL())
	}
	for _, f := range footprints {
		if s := f.Slot; s != nil && f.ID != c.state.Head.ID && s.ActivePID == 0 && s.Retained >= forgottenBytes {
			c.journal.warn("slot %s of another pipeline holds %s of WAL; if its lake is gone, remove it with `lakeferry destroy SOURCE --slot %[1]s`",
				f.Name, humanize.IBytes(uint64(s.Retained)))
		}
	}
}
