package loader

import (
	"github.com/lakeferry/lakeferry/lake"
)

// claims returns the lake tables that a pipeline's state says are its own.
func (s *state) claims(pipeline string) lake.Claims {
	claims := lake.Claims{}
	if s.head.ID == "" {
		return claims
	}
	for _, name := range append(ownTables(pipeline), headTable(pipeline)) {
		claims[name] = lake.Always
	}
	for _, record := range s.records {
		for _, name := range record.Names() {
			claims[name] = max(claims[name], record.Settled())
		}
	}
	return claims
}

// folders returns those that hold the files of a pipeline's tables.
func (s *state) folders(pipeline string, catalog lake.Catalog) []string {
	var folders []string
	for name, snapshot := range s.claims(pipeline) {
		if entry, owned := catalog.Claimed(name, snapshot); owned {
			folders = append(folders, entry.Folder)
		}
	}
	for _, record := range s.records {
		if record.Vortex != nil && record.Owns(catalog) {
			folders = append(folders, record.Vortex.Folder)
		}
	}
	return folders
}

func headTable(pipeline string) lake.Name {
	return lake.Name{Schema: lake.StateSchema, Table: "state_" + pipeline}
}
