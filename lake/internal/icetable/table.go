package icetable

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Table is an Iceberg table in a folder. It changes in memory, until Save stores it as its next version.
type Table struct {
	files *engine.Store
	// location ends with a slash.
	location string
	// first is the number of a new table's first version.
	first int

	// Version is that of the latest metadata file, or one below the first if there is none.
	Version int
	// Metadata is nil for a table without a snapshot.
	Metadata table.Metadata
	unsaved  bool
}

// New returns a table for a location that has none. Metadata files with versions below first are somebody else's.
func New(files *engine.Store, location string, first int) *Table {
	return &Table{files: files, location: location, first: first, Version: first - 1}
}

// Load reads the latest version. It does not go by the hint, which a kill may have left behind.
func (t *Table) Load(ctx context.Context) error {
	own, err := t.list(ctx)
	for _, f := range own {
		if f.kind == "" {
			t.Version = max(t.Version, f.version)
		}
	}
	if err != nil || t.Version < t.first {
		return err
	}
	text, err := t.files.Get(ctx, t.File())
	if err != nil {
		return err
	}
	metadata, err := table.ParseMetadataBytes(text)
	foreign := func(s table.Snapshot) bool {
		return s.Summary == nil || s.Summary.Properties[DigestKey] == "" || s.SchemaID == nil
	}
	if err != nil || metadata.CurrentSnapshot() == nil || slices.ContainsFunc(metadata.Snapshots(), foreign) {
		return fault.New(fault.Act, fault.StateDamaged, "%q is damaged, or another program has written to its table", t.File()).
			WithHint("remove that file's folder and run %s, which publishes the table anew; other programs must only read it", term.Maintain)
	}
	t.Metadata = metadata
	return nil
}

func (t *Table) list(ctx context.Context) (own []ownFile, err error) {
	err = t.files.List(ctx, t.folder(), func(file store.File) {
		if f, ok := parseName(file.Path); ok && (f.digest != "" || f.version >= t.first) {
			own = append(own, f)
		}
	})
	return own, err
}

// Moved reports whether the metadata was written for another location.
func (t *Table) Moved() bool { return t.Metadata != nil && t.Metadata.Location()+"/" != t.location }

// File is the path of the latest metadata file.
func (t *Table) File() string { return MetadataFile(t.location, t.Version) }

// Summary returns a value from the summary of the current snapshot, or "".
func (t *Table) Summary(key string) string {
	if t.Metadata == nil {
		return ""
	}
	return t.Metadata.CurrentSnapshot().Summary.Properties[key]
}

// Snapshots returns them from the oldest to the current one.
func (t *Table) Snapshots() []table.Snapshot {
	return slices.SortedFunc(slices.Values(t.Metadata.Snapshots()), func(a, b table.Snapshot) int {
		return cmp.Compare(a.SequenceNumber, b.SequenceNumber)
	})
}

// Expire takes out the snapshots that were replaced by some time, and the oldest beyond some number. Their files stay for Sweep.
func (t *Table) Expire(replacedBy time.Time, most int) error {
	snapshots := t.Snapshots()
	var expired []int64
	for len(snapshots) > 1 && (len(snapshots) > most || snapshots[1].TimestampMs <= replacedBy.UnixMilli()) {
		expired = append(expired, snapshots[0].SnapshotID)
		snapshots = snapshots[1:]
	}
	if len(expired) == 0 {
		return nil
	}
	var unused []int
	for _, schema := range t.Metadata.Schemas() {
		if !slices.ContainsFunc(snapshots, func(s table.Snapshot) bool { return *s.SchemaID == schema.ID }) {
			unused = append(unused, schema.ID)
		}
	}
	// With true, iceberg-go would delete the lake's data files.
	return t.update(table.NewRemoveSnapshotsUpdate(expired, false), table.NewRemoveSchemasUpdate(unused))
}

func (t *Table) update(updates ...table.Update) (err error) {
	builder, err := t.builder()
	for _, update := range updates {
		if err == nil {
			err = update.Apply(builder)
		}
	}
	if err != nil {
		return err
	}
	built, err := builder.Build()
	if err != nil {
		return err
	}
	t.Metadata = built
	t.unsaved = true
	return nil
}

// builder does not use table.NewMetadata, which would renumber the fields.
func (t *Table) builder() (*table.MetadataBuilder, error) {
	if t.Metadata != nil {
		return table.MetadataBuilderFromBase(t.Metadata, "")
	}
	builder, err := table.NewMetadataBuilder(2)
	if err != nil {
		return nil, err
	}
	return builder, cmp.Or(builder.SetUUID(uuid.New()), builder.SetLoc(strings.TrimSuffix(t.location, "/")))
}

// unordered are the updates that a new table needs once it has a schema.
func unordered() []table.Update {
	return []table.Update{
		table.NewAddPartitionSpecUpdate(iceberg.UnpartitionedSpec, true), table.NewSetDefaultSpecUpdate(-1),
		table.NewAddSortOrderUpdate(&table.UnsortedSortOrder), table.NewSetDefaultSortOrderUpdate(-1),
	}
}

// Save lets readers find the table as it is now. The files that it names are durable before it is.
func (t *Table) Save(ctx context.Context) error {
	if t.unsaved {
		text, err := json.Marshal(t.Metadata)
		if err != nil {
			return err
		}
		if err := t.flush(); err != nil {
			return err
		}
		if err := t.files.Put(ctx, MetadataFile(t.location, t.Version+1), text); err != nil {
			return err
		}
		t.Version++
		t.unsaved = false
	}
	if err := t.files.Put(ctx, t.folder()+hintName, []byte(strconv.Itoa(t.Version))); err != nil {
		return err
	}
	return t.flush()
}

func (t *Table) flush() error {
	if store.IsURL(t.location) {
		return nil
	}
	return engine.Explain(store.Sync(t.folder()))
}

func (t *Table) readList(ctx context.Context, path string) ([]iceberg.ManifestFile, error) {
	content, err := t.files.Get(ctx, path)
	if err != nil {
		return nil, err
	}
	return iceberg.ReadManifestList(bytes.NewReader(content))
}

func (t *Table) readManifest(ctx context.Context, manifest iceberg.ManifestFile) ([]iceberg.ManifestEntry, error) {
	content, err := t.files.Get(ctx, manifest.FilePath())
	if err != nil {
		return nil, err
	}
	return iceberg.ReadManifest(manifest, bytes.NewReader(content), true)
}
