package icetable

import (
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// These properties depend on a table's files, and go when none needs them. Any other stays once it is set.
const (
	vectorizedKey = "read.parquet.vectorization.enabled"
	// DataPathKey names the folder of the data files, for catalogs that hand out credentials for a table's folders.
	DataPathKey = table.WriteDataPathKey
)

var passingKeys = []string{table.DefaultNameMappingKey, vectorizedKey, DataPathKey}

// Advance returns the updates that make a snapshot, with its schema and properties, the current one of a table. That may be
// in a catalog, and so have other ids for its schemas, or be nil if it is new.
func Advance(base table.Metadata, snapshot table.Snapshot, schema *iceberg.Schema, properties iceberg.Properties) (updates []table.Update) {
	var schemas []*iceberg.Schema
	var had iceberg.Properties
	snapshot.ParentSnapshotID = nil
	if base != nil {
		schemas = base.Schemas()
		had = base.Properties()
		if parent := base.CurrentSnapshot(); parent != nil {
			snapshot.ParentSnapshotID = &parent.SnapshotID
		}
	}
	id := 0
	if at := slices.IndexFunc(schemas, schema.Equals); at >= 0 {
		id = schemas[at].ID
		updates = append(updates, table.NewSetCurrentSchemaUpdate(id))
	} else {
		for _, other := range schemas {
			id = max(id, other.ID+1)
		}
		updates = append(updates, table.NewAddSchemaUpdate(iceberg.NewSchema(id, schema.Fields()...)), table.NewSetCurrentSchemaUpdate(-1))
	}
	if base == nil {
		updates = append(updates, unordered()...)
	}
	snapshot.SchemaID = &id
	updates = append(updates, table.NewAddSnapshotUpdate(&snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef, 0, 0, 0))

	changed := maps.Clone(properties)
	maps.DeleteFunc(changed, func(key, value string) bool { return had[key] == value })
	if len(changed) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(changed))
	}
	gone := slices.DeleteFunc(slices.Clone(passingKeys), func(key string) bool { return had[key] == "" || properties[key] != "" })
	if len(gone) > 0 {
		updates = append(updates, table.NewRemovePropertiesUpdate(gone))
	}
	return updates
}
