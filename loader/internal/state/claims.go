package state

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/lake"
)

// Claims returns the lake tables that the state says are the pipeline's own.
func (s *State) Claims() lake.Claims {
	claims := lake.Claims{}
	if s.Head.ID == "" {
		return claims
	}
	for _, name := range append(s.OwnTables(), headTable(s.pipeline)) {
		claims[name] = lake.Always
	}
	for _, record := range s.Records {
		for _, name := range record.Names() {
			claims[name] = max(claims[name], record.Settled())
		}
	}
	return claims
}

// Folders returns those that hold the files of the pipeline's tables.
func (s *State) Folders(catalog lake.Catalog) []string {
	var folders []string
	for name, snapshot := range s.Claims() {
		if entry, owned := catalog.Claimed(name, snapshot); owned {
			folders = append(folders, entry.Folder)
		}
	}
	for _, record := range s.Records {
		if record.Vortex != nil && record.Owns(catalog) {
			folders = append(folders, record.Vortex.Folder)
		}
	}
	return folders
}

// MayCompact returns the check that a compaction must pass before it rewrites a table.
//
// A record claims its lake table by being younger than the table's name and columns. A rewrite makes it young again,
// unless it carries its age in CheckedAt. So a pipeline's records are rewritten only while none of their claims has
// lapsed. Meanwhile their files cannot outnumber them.
func MayCompact(l *lake.Lake, pipelines ...string) func(context.Context, lake.Name) (bool, error) {
	return func(ctx context.Context, table lake.Name) (bool, error) {
		i := slices.IndexFunc(pipelines, func(pipeline string) bool { return recordsTable(pipeline) == table })
		if i < 0 {
			return true, nil
		}
		s := New(pipelines[i])
		if err := s.Read(ctx, l); err != nil {
			return false, err
		}
		catalog, err := l.Catalog(ctx)
		if err != nil {
			return false, err
		}
		for _, record := range s.Records {
			for _, name := range record.Names() {
				if entry, _ := catalog.Lookup(name); record.CheckedAt == 0 && max(entry.Named, entry.Reshaped) > record.Written {
					return false, nil
				}
			}
		}
		return true, nil
	}
}

// Holdings is what all pipelines of a lake own.
type Holdings struct {
	Pipelines []string
	States    []*State
	// Tables holds, in order, those that exist and can gather files.
	Tables  []lake.Name
	Layouts map[lake.Name]lake.Layout
	Folders []string
	Claims  lake.Claims

	catalog lake.Catalog
}

// ReadHoldings reads the states of all pipelines of a lake.
func ReadHoldings(ctx context.Context, l *lake.Lake) (Holdings, error) {
	catalog, err := l.Catalog(ctx)
	if err != nil {
		return Holdings{}, err
	}
	h := Holdings{Pipelines: Pipelines(catalog), Layouts: map[lake.Name]lake.Layout{}, Claims: lake.Claims{}, catalog: catalog}
	tables := map[lake.Name]bool{}
	for _, pipeline := range h.Pipelines {
		s := New(pipeline)
		if err := s.Read(ctx, l); err != nil {
			return Holdings{}, err
		}
		h.States = append(h.States, s)
		h.Folders = append(h.Folders, s.Folders(catalog)...)
		for name, snapshot := range s.Claims() {
			h.Claims[name] = max(h.Claims[name], snapshot)
		}
		for _, record := range s.Records {
			for _, name := range record.Names() {
				if _, owned := catalog.Claimed(name, record.Settled()); owned {
					tables[name] = true
					record.AddLayouts(h.Layouts)
				}
			}
		}
		for _, name := range s.OwnTables() {
			if _, exists := catalog.Lookup(name); exists {
				tables[name] = true
			}
		}
	}
	h.Tables = slices.SortedFunc(maps.Keys(tables), func(a, b lake.Name) int {
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table))
	})
	return h, nil
}

// StateFolders returns those of the tables in which the pipelines keep their state and their runs, and no row of a source.
func (h Holdings) StateFolders() (folders []string) {
	for _, s := range h.States {
		for _, name := range []lake.Name{headTable(s.pipeline), recordsTable(s.pipeline), s.RunsTable()} {
			folders = append(folders, h.catalog.FolderOf(name))
		}
	}
	return folders
}

// Astray names the mirrored tables whose lake tables do not follow the source for now: they are set aside, or somebody has
// replaced one.
func (h Holdings) Astray() (names []string) {
	for _, s := range h.States {
		for _, r := range s.Records {
			if !r.Retired && (r.AsideFor != "" || len(r.Disowned(h.catalog)) > 0) {
				names = append(names, r.Source.String())
			}
		}
	}
	slices.Sort(names)
	return names
}

// Owner returns the pipeline whose id a file has in its name, or nil.
func (h Holdings) Owner(id string) *State {
	if at := slices.IndexFunc(h.States, func(s *State) bool { return s.Head.ID == id }); at >= 0 {
		return h.States[at]
	}
	return nil
}

// orphanAge is more than a transaction lasts, and than the clocks of the source, the store and this host differ.
const orphanAge = 24 * time.Hour

// Abandoned reports whether a file that the catalog does not know will never be added. owner is the pipeline id in its
// name, and ours says whether it lies in one of Folders.
//
// A copy may take days, so age alone does not tell. But a pipeline has nothing pending when it reaches a target LSN,
// and writes all later files after that.
func (h Holdings) Abandoned(owner string, ours bool, modified time.Time) bool {
	if time.Since(modified) < orphanAge {
		return false
	}
	if s := h.Owner(owner); s != nil {
		return s.Head.AsOf.Sub(modified) >= orphanAge
	}
	return ours
}
