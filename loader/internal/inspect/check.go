package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/planner"
	"github.com/lakeferry/lakeferry/loader/internal/run"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Checked is what Check has found.
type Checked struct {
	Problems []*fault.Error
	Server   source.Server
	Limits   admin.Server
	// Attach is "" if there is no lake yet.
	Attach   string
	Snapshot int64
	// Plan is nil if none could be made. Estimates holds the sizes of its tables' leaves, by oid.
	Plan      *plan.Plan
	Estimates map[uint32]admin.Estimate
	Withheld  []state.Withheld
}

// checkup is one call of Check.
type checkup struct {
	Checked
	options  run.Options
	journal  *journal.Journal
	findings *planner.Findings
	// running is set if a run holds the pipeline, so that what it uses will be free for the next.
	running bool
}

// Check finds all that would stop a run with these options, and says what that run would do. It changes nothing on
// either side and takes no lock. Without a lake's location it looks only at the source.
func Check(ctx context.Context, options run.Options, j *journal.Journal) Checked {
	c := &checkup{options: options, journal: j, findings: planner.NewFindings()}
	s := state.New(options.Pipeline)
	l := c.checkLake(ctx, s)
	err := withSource(ctx, options.Session, func(dialer *source.Source, conn *pgx.Conn) error {
		if replication := c.checkServer(ctx, dialer, conn, l, s); replication != nil {
			defer replication.Source.Encoding.Close(ctx)
			c.checkTables(ctx, replication, l)
		}
		return nil
	})
	c.passes(ctx, err)
	if l != nil {
		c.passes(ctx, l.Close())
	}
	if ctx.Err() != nil {
		c.Problems = []*fault.Error{Advice.Classify(ctx, ctx.Err())}
	}
	return c.Checked
}

// passes notes err as a problem, and reports whether it is nil.
func (c *checkup) passes(ctx context.Context, err error) bool {
	if err == nil {
		return true
	}
	problem := Advice.Classify(ctx, err)
	if !slices.ContainsFunc(c.Problems, func(p *fault.Error) bool { return p.Message == problem.Message }) {
		c.Problems = append(c.Problems, problem)
	}
	return false
}

// checkLake returns the lake, open for reading, or nil if there is none that can be read.
func (c *checkup) checkLake(ctx context.Context, s *state.State) *lake.Lake {
	options := c.options.Session.Lake
	if options.Location == "" {
		return nil
	}
	options.Shared = false
	l, problems := lake.Probe(ctx, options)
	for _, err := range problems {
		c.passes(ctx, err)
	}
	if l != nil && c.passes(ctx, s.Read(ctx, l)) {
		c.Attach = l.Attach()
		c.Snapshot = s.Snapshot()
	}
	return l
}

func (c *checkup) checkTables(ctx context.Context, replication *session.Replication, l *lake.Lake) {
	p, err := planner.New(ctx, c.options.Planner, replication, func() *lake.Lake { return l }, c.findings, c.journal)
	if !c.passes(ctx, err) {
		return
	}
	selected, err := p.Select(ctx, nil)
	if !c.passes(ctx, err) {
		return
	}
	planned := p.Try(ctx, selected, func(err error) { c.passes(ctx, err) })
	if planned == nil {
		return
	}
	p.Announce(planned)
	c.Withheld = replication.State.Skipped()
	c.Plan = planned
	var oids []uint32
	for _, t := range planned.Tables {
		for _, leaf := range t.Source.Leaves() {
			oids = append(oids, leaf.OID)
		}
	}
	c.Estimates, err = admin.Estimates(ctx, replication.Source.Control, oids)
	c.passes(ctx, err)
}

// checkServer notes what is wrong with the server and the role. It returns nil if the tables cannot be looked at.
func (c *checkup) checkServer(ctx context.Context, dialer *source.Source, conn *pgx.Conn, l *lake.Lake, s *state.State) *session.Replication {
	server, err := source.Describe(ctx, conn)
	c.Server = server
	if server.Version < 14 {
		c.passes(ctx, err)
		return nil
	}
	limits, surveyErr := admin.Survey(ctx, conn)
	c.Limits = limits
	noSlot := *cmp.Or(c.options.Session.NoSlot, &s.Head.NoSlot)
	if err == nil && !noSlot {
		err = server.CheckDecoding()
	}
	c.passes(ctx, withRemedy(err, fault.WALLevel, source.OrWithoutSlot(limits.Provider.EnableDecoding())))
	if !c.passes(ctx, surveyErr) {
		return nil
	}
	if s.Exists() {
		c.running, err = isLocked(ctx, conn, s.Head.ID)
		c.passes(ctx, err)
	}
	src := &session.Source{Dialer: dialer, Control: conn, Server: server, Encoding: dialer.Encoding(server)}
	replication := &session.Replication{Source: src, State: s, Configured: c.options.Session.Publication, NoSlotGiven: &noSlot}
	if noSlot {
		c.checkWithoutSlot(ctx, replication, l)
	} else {
		c.checkForSlot(ctx, replication, l)
	}
	if server.Standby && !server.Feedback {
		c.journal.Warn("on this standby, vacuum on the primary can %s; %s",
			replication.VacuumRisk(), limits.Provider.Set("hot_standby_feedback", "on", false))
	}
	c.checkConnections(ctx)
	return replication
}

func (c *checkup) checkWithoutSlot(ctx context.Context, r *session.Replication, l *lake.Lake) {
	if c.passes(ctx, r.Choose(ctx)) && c.checkOrigin(ctx, r, l) {
		_, err := r.FindLeftovers(ctx)
		c.passes(ctx, err)
	}
}

func (c *checkup) checkForSlot(ctx context.Context, r *session.Replication, l *lake.Lake) {
	conn := r.Source.Control
	if c.identify(ctx, r.Source) && c.checkOrigin(ctx, r, l) {
		c.checkGap(ctx, r, l)
	}
	if c.options.Follow != nil {
		c.passes(ctx, source.CheckAsynchronous(ctx, conn))
	}
	if footprints, err := admin.Footprints(ctx, conn); c.passes(ctx, err) {
		c.checkSlots(ctx, admin.Find(footprints, session.SlotName(r.State), c.Server.Database))
		c.checkWAL(footprints, r.State.Head.ID)
	}
}

// checkOrigin reports whether the source is the one that the pipeline mirrors, or would take over.
func (c *checkup) checkOrigin(ctx context.Context, r *session.Replication, l *lake.Lake) bool {
	return c.passes(ctx, c.inherit(ctx, r.Source, l, r.State)) && c.passes(ctx, r.CheckOrigin(ctx, c.options.OnGap.ReplaceSlot))
}

// inherit gives a pipeline that is new the state that its first run would take over.
func (c *checkup) inherit(ctx context.Context, src *session.Source, l *lake.Lake, s *state.State) error {
	if s.Exists() || !s.WasRead() {
		return nil
	}
	predecessor, err := planner.Predecessor(ctx, c.options.Planner, src, l)
	if predecessor != nil {
		c.journal.Warn("the first sync takes over the tables and settings of pipeline %s, which was destroyed", predecessor.Pipeline())
		s.Inherit(predecessor)
	}
	return err
}

// identify reports whether the role gets a replication session, and if so gives src the cluster's identity.
func (c *checkup) identify(ctx context.Context, src *session.Source) bool {
	provider := c.Limits.Provider
	if senders := c.Limits.Senders; senders.Free() == 0 {
		c.scarce(ctx, fmt.Sprintf("%d of %d walsenders are in use, and a run needs one", senders.Used, senders.Max),
			provider.Set("max_wal_senders", strconv.Itoa(senders.Used+4), true))
		return false
	}
	var err error
	src.System, err = session.Identify(ctx, src.Dialer)
	return c.passes(ctx, withRemedy(err, fault.MissingRight, source.OrWithoutSlot(provider.AllowReplication(src.Server.Role))))
}

// checkGap leaves a pipeline that is running alone, because its slot and its state move while they are compared.
func (c *checkup) checkGap(ctx context.Context, r *session.Replication, l *lake.Lake) {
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
func (c *checkup) scarce(ctx context.Context, lack, remedy string) {
	if c.running {
		c.journal.Warn("%s, while this pipeline is running; %s", lack, remedy)
	} else {
		c.passes(ctx, fault.New(fault.Act, fault.SourceLimit, "%s", lack).WithHint("%s", remedy))
	}
}

func (c *checkup) checkSlots(ctx context.Context, own admin.Footprint) {
	provider := c.Limits.Provider
	needed := 2
	purpose := "two: its own, and a spare one during each run"
	if own.Slot != nil {
		needed = 1
		purpose = "a spare one during each run"
	}
	if slots := c.Limits.Slots; slots.Free() < needed {
		c.scarce(ctx, fmt.Sprintf("%d of %d replication slots are in use, and the pipeline needs %s", slots.Used, slots.Max, purpose),
			"drop slots that nobody reads, or "+provider.Set("max_replication_slots", strconv.Itoa(slots.Used+4), true))
	}
}

func (c *checkup) checkConnections(ctx context.Context) {
	provider := c.Limits.Provider
	workers := c.options.Copy.Workers
	// The session that asks stands in for a run's control session.
	if all := c.Limits.Connections; all.Free() < workers {
		c.scarce(ctx, fmt.Sprintf("%d of %d connections are in use, and a copy needs %d more", all.Used, all.Max, workers),
			fmt.Sprintf("lower %s, or %s", term.Workers, provider.Set("max_connections", strconv.Itoa(all.Max+workers+10), true)))
	}
	if role := c.Limits.RoleConnections; role.Max >= 0 && role.Free() < workers {
		name := pg.Show(c.Server.Role)
		c.scarce(ctx, fmt.Sprintf("role %s uses %d of its %d connections, and a copy needs %d more", name, role.Used, role.Max, workers),
			fmt.Sprintf("lower %s, or run: ALTER ROLE %s CONNECTION LIMIT %d", term.Workers, name, role.Used+workers+2))
	}
}

// forgottenBytes is how much WAL another pipeline's idle slot must hold to be worth a warning.
const forgottenBytes = 1 << 30

func (c *checkup) checkWAL(footprints []admin.Footprint, ownID string) {
	if c.Limits.KeepsAllWAL {
		c.journal.Warn("max_slot_wal_keep_size is unlimited, so the source's disk can fill if syncs stop; %s", c.Limits.Provider.LimitWAL())
	}
	for _, f := range footprints {
		if s := f.Slot; s != nil && f.ID != ownID && s.ActivePID == 0 && s.Retained >= forgottenBytes {
			c.journal.Warn("slot %s of another pipeline holds %s of WAL; if its lake is gone, remove it with %s",
				f.Name, humanize.IBytes(uint64(s.Retained)), term.Destroy.With(term.Slot.Is(f.Name)))
		}
	}
}
