package iceberg

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/lake"
)

// Needed returns those of some dead files of the lake, by their paths, that an Iceberg snapshot still names.
func Needed(ctx context.Context, l *lake.Lake, dead []string) (needed map[string]bool, err error) {
	g, err := readLedger(ctx, l)
	if err != nil {
		return nil, err
	}
	needed = map[string]bool{}
	for _, e := range g.near(dead) {
		err = errors.Join(err, g.table(e).Named(ctx, needed))
	}
	return needed, err
}

// near returns the entries whose snapshots may name some data files.
func (g *ledger) near(files []string) []*entry {
	folders := map[string]bool{}
	for _, file := range files {
		folder, _ := path.Split(file)
		folders[folder] = true
	}
	return slices.DeleteFunc(slices.Clone(g.Tables), func(e *entry) bool {
		return !slices.ContainsFunc(e.Folders, func(folder string) bool { return folders[folder] })
	})
}

// Release leaves no snapshot that names one of some dead files, whatever the grace and whatever a catalog has. A table whose
// current snapshot names one is withdrawn, until it can be published again. Release returns the tables that it has changed,
// of which a catalog learns from the next Publish.
func Release(ctx context.Context, l *lake.Lake, dead []string) (changed []lake.Name, err error) {
	if len(dead) == 0 {
		return nil, nil
	}
	err = l.Exclusively(ctx, func() error {
		g, err := readLedger(ctx, l)
		if err != nil {
			return err
		}
		for _, e := range g.near(dead) {
			released, failure := g.release(ctx, e, dead)
			if released {
				changed = append(changed, e.Name)
			}
			err = cmp.Or(err, failure)
		}
		g.dropBuried()
		return cmp.Or(g.save(ctx), err)
	})
	return changed, err
}

func (g *ledger) release(ctx context.Context, e *entry, dead []string) (changed bool, err error) {
	if named, err := g.names(ctx, e, dead); err != nil || !named {
		return false, err
	}
	table := g.table(e)
	if err := table.Load(ctx); err != nil {
		return false, err
	}
	if table.Metadata != nil && e.Withdrawn.IsZero() {
		if err := cmp.Or(table.Expire(time.Time{}, 1), table.Save(ctx)); err != nil {
			return true, err
		}
		e.note(table)
		e.overruleCatalog()
		if err := sweep(ctx, table, e, true); err != nil {
			return true, err
		}
		if named, err := g.names(ctx, e, dead); err != nil || !named {
			return true, err
		}
	}
	return true, g.bury(ctx, e, true)
}

// names reports whether a snapshot of an entry's table names one of some data files.
func (g *ledger) names(ctx context.Context, e *entry, files []string) (bool, error) {
	paths := map[string]bool{}
	err := g.table(e).Named(ctx, paths)
	names := map[string]bool{}
	for file := range paths {
		names[path.Base(file)] = true
	}
	return slices.ContainsFunc(files, func(file string) bool { return names[path.Base(file)] }), err
}
