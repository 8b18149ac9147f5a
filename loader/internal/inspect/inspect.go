// Package inspect holds the calls that look at a pipeline or remove from it: check, status, drop and destroy. They open
// only what they need, and work with a source that could not serve a sync.
package inspect

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Advice is for the errors of these calls, which have no commit to go on from.
var Advice = fault.Advice{Failed: "run the same command again", Cancelled: "run the same command again"}

// withSource calls use with one ordinary session at the source.
func withSource(ctx context.Context, options session.Options, use func(*source.Source, *pgx.Conn) error) error {
	options.MaxRate = 0
	dialer, err := options.Dialer()
	if err != nil {
		return err
	}
	conn, err := dialer.Connect(ctx)
	if err != nil {
		return err
	}
	defer source.Close(ctx, conn.PgConn())
	return use(dialer, conn)
}

func missingPipeline(s *state.State) *fault.Error {
	return fault.New(fault.Usage, fault.PipelineMissing, "the lake holds no pipeline named %s", s.Pipeline()).
		WithHint("check %s, or run %s first", term.Name, term.Sync)
}

// withRemedy returns an error of one code with a hint that only the caller can know, and any other error as it is.
func withRemedy(err error, code fault.Code, hint string) error {
	if known, ok := errors.AsType[*fault.Error](err); ok && known.Code == code {
		return fault.New(known.Exit, code, "%w", err).WithHint("%s", hint)
	}
	return err
}

// Footprint is what a pipeline keeps at the source.
type Footprint struct {
	admin.Footprint
	// Locked is set while a run holds the pipeline.
	Locked bool
}

// ListSlots finds what all pipelines keep in the source's cluster.
func ListSlots(ctx context.Context, options session.Options) (found []Footprint, err error) {
	err = withSource(ctx, options, func(_ *source.Source, conn *pgx.Conn) error {
		all, err := admin.Footprints(ctx, conn)
		if err != nil {
			return err
		}
		for _, f := range all {
			locked, err := isLocked(ctx, conn, f.ID)
			if err != nil {
				return err
			}
			found = append(found, Footprint{f, locked})
		}
		return nil
	})
	return found, err
}

func isLocked(ctx context.Context, conn *pgx.Conn, id string) (bool, error) {
	holder, err := admin.LockHolder(ctx, conn, session.LockKey(id))
	return holder != 0, err
}

// footprintOf finds what a pipeline keeps at the source. It fails if there is nothing because the source is another.
// Otherwise moved is set if that is in another cluster than the pipeline knows.
func footprintOf(ctx context.Context, conn *pgx.Conn, s *state.State) (found admin.Footprint, moved *session.Gap, err error) {
	is, err := admin.Identify(ctx, conn)
	if err != nil {
		return found, nil, err
	}
	all, err := admin.Footprints(ctx, conn)
	if err != nil {
		return found, nil, err
	}
	was := s.Head.Origin
	found = admin.Find(all, session.SlotName(s), is.Database)
	moved = session.ClusterGap(was, state.Origin{System: is.System, Database: is.Database}, found.Slot != nil)
	switch {
	case !found.Empty():
		return found, moved, nil
	case moved != nil:
		return found, nil, moved.SourceDiffers().WithHint(resyncIfReplaced, term.Resync)
	case was.DatabaseOID != is.DatabaseOID || is.System != "" && was.System != "" && was.System != is.System:
		return found, nil, fault.New(fault.Act, fault.SourceDiffers,
			"pipeline %s mirrors database %s (oid %d) of cluster %s, and the source is another",
			s.Pipeline(), pg.Show(was.Database), was.DatabaseOID, was.System).WithHint(resyncIfReplaced, term.Resync)
	}
	return found, nil, nil
}

const resyncIfReplaced = "check the source; if it replaces the old one under the same name, run %s"
