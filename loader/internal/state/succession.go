package state

import (
	"context"
	"maps"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
)

// Destroyed reads the pipelines of a lake that have been destroyed, and whose tables are still there.
func Destroyed(ctx context.Context, l *lake.Lake) (destroyed []*State, err error) {
	catalog, err := l.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	for _, pipeline := range Pipelines(catalog) {
		s := New(pipeline)
		switch err := s.Read(ctx, l); {
		case fault.CodeOf(err) == fault.StateNewer, fault.CodeOf(err) == fault.StateDamaged:
			// That stops only its own pipeline, whose tables are foreign to all others.
		case err != nil:
			return nil, err
		case s.IsDestroyed():
			destroyed = append(destroyed, s)
		}
	}
	return destroyed, nil
}

// IsDestroyed reports whether the pipeline has had tables, and has committed none since it was destroyed.
func (s *State) IsDestroyed() bool { return s.Head.Position == 0 && len(s.Records) > 0 }

// Inherit gives a state that does not exist yet all that another holds, for the next commit to store.
func (s *State) Inherit(from *State) {
	s.Head = from.Head
	s.Withheld = from.Withheld
	s.Records = maps.Clone(from.Records)
	for oid, record := range s.Records {
		s.moved[oid] = new(record.Amended())
	}
}

// TakeOver is the first commit of a pipeline that succeeds another under a new name. It moves the whole state, so that
// what was hidden or kept stays so. The caller must hold the other's lock, which is this one's from then on.
func (s *State) TakeOver(ctx context.Context, l *lake.Lake, from *State) error {
	catalog, err := l.Catalog(ctx)
	if err != nil {
		return err
	}
	renames := map[lake.Name]string{from.RunsTable(): s.RunsTable().Table, from.OriginalsTable(): s.OriginalsTable().Table}
	maps.DeleteFunc(renames, func(name lake.Name, _ string) bool {
		_, exists := catalog.Lookup(name)
		return !exists
	})
	s.Inherit(from)
	return s.Commit(ctx, l, s.Head, nil, "rename pipeline "+from.pipeline+" to "+s.pipeline, func(tx *lake.Tx) error {
		if err := from.stored.fence(ctx, tx); err != nil {
			return err
		}
		if err := from.dropTables(ctx, tx); err != nil {
			return err
		}
		if err := tx.Rename(ctx, renames); err != nil {
			return err
		}
		return publishFreshness(ctx, tx, s.pipeline, from.pipeline)
	})
}
