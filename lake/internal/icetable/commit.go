package icetable

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"
)

// These are keys in a snapshot's summary.
const (
	DigestKey = "lakeferry.digest"
	originKey = "lakeferry.origin"
	// versionKey is for the first version of the metadata that has the snapshot.
	versionKey = "lakeferry.version"
)

// parallel is how many files of one table are read or written at once.
const parallel = 8

// commit is one call of Table.Commit.
type commit struct {
	table    *Table
	content  Content
	schema   *iceberg.Schema
	snapshot table.Snapshot

	// manifests holds those of the new snapshot, and due the batches that have none yet.
	manifests []iceberg.ManifestFile
	due       []batch
	// earlier holds the entries of the manifests that go: data files by their paths, and twins by their digests.
	earlier map[string]iceberg.ManifestEntry
	// added holds the new files under the same keys.
	added map[string]iceberg.DataFile

	mapping mapping
	// rowByRow is set if a file has an encoding that Spark's faster reader lacks.
	rowByRow bool
}

// Commit adds a snapshot with some content, and writes the files that it needs. The error may be an *OutdatedError.
func (t *Table) Commit(ctx context.Context, content Content) error {
	c := &commit{
		table: t, content: content, schema: schemaOf(content.Columns),
		snapshot: table.Snapshot{SnapshotID: 1 + rand.Int64N(1<<62), SequenceNumber: max(content.Sequence, 1), TimestampMs: time.Now().UnixMilli()},
		earlier:  map[string]iceberg.ManifestEntry{}, added: map[string]iceberg.DataFile{},
	}
	for _, step := range []func(context.Context) error{c.takeOver, c.addData, c.addTwins, c.writeManifests, c.writeList} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	properties, err := c.properties()
	if err != nil {
		return err
	}
	// An earlier snapshot would be read through the new table's name mapping.
	misread := t.Metadata != nil && t.Summary(originKey) != content.Origin && t.Metadata.Properties()[table.DefaultNameMappingKey] != ""
	if err := t.update(Advance(t.Metadata, c.snapshot, c.schema, properties)...); err != nil || !misread {
		return err
	}
	return t.Expire(time.Time{}, 1)
}

// takeOver keeps the manifests whose files are the same, and reads the others.
func (c *commit) takeOver(ctx context.Context) error {
	old, err := c.follow(ctx)
	if err != nil {
		return err
	}
	for _, b := range c.content.batches() {
		if manifest, same := old[b.digest]; same {
			c.manifests = append(c.manifests, manifest)
			delete(old, b.digest)
		} else {
			c.due = append(c.due, b)
		}
	}
	for _, manifest := range old {
		entries, err := c.table.readManifest(ctx, manifest)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			key := entry.DataFile().FilePath()
			if manifest.ManifestContent() == iceberg.ManifestContentDeletes {
				key = digestIn(key)
			}
			c.earlier[key] = entry
		}
	}
	return nil
}

// follow places the snapshot after the current one. It returns that one's manifests by their digests, unless it has
// another origin.
func (c *commit) follow(ctx context.Context) (_ map[string]iceberg.ManifestFile, err error) {
	old := map[string]iceberg.ManifestFile{}
	base := c.table.Metadata
	if base == nil {
		return old, nil
	}
	current := base.CurrentSnapshot()
	c.snapshot.ParentSnapshotID = &current.SnapshotID
	c.snapshot.SequenceNumber = max(c.snapshot.SequenceNumber, current.SequenceNumber+1)
	c.snapshot.TimestampMs = max(c.snapshot.TimestampMs, base.LastUpdatedMillis())
	if c.table.Summary(originKey) != c.content.Origin {
		return old, nil
	}
	c.rowByRow = base.Properties()[vectorizedKey] == "false"
	if c.mapping, err = mappingOf(base.Properties()); err != nil {
		return nil, err
	}
	manifests, err := c.table.readList(ctx, current.ManifestList)
	for _, manifest := range manifests {
		old[digestIn(manifest.FilePath())] = manifest
	}
	return old, err
}

// each calls do with the numbers below n, several at a time.
func each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i := range n {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, i)
		})
	}
	return group.Wait()
}

func (b batch) key(f File) string {
	if b.content == iceberg.ManifestContentDeletes {
		return twinDigest(f)
	}
	return f.Path
}

// newFiles returns those of the batches of a kind that no manifest has had.
func (c *commit) newFiles(content iceberg.ManifestContent) (files []File) {
	for _, b := range c.due {
		for _, f := range b.files {
			if b.content == content && c.earlier[b.key(f)] == nil {
				files = append(files, f)
			}
		}
	}
	return files
}

func (c *commit) writeManifests(ctx context.Context) error {
	written := make([]iceberg.ManifestFile, len(c.due))
	err := each(ctx, len(c.due), func(ctx context.Context, i int) (err error) {
		written[i], err = c.writeManifest(ctx, c.due[i])
		return err
	})
	c.manifests = append(c.manifests, written...)
	return err
}

func (c *commit) writeManifest(ctx context.Context, b batch) (iceberg.ManifestFile, error) {
	var out bytes.Buffer
	id := c.snapshot.SnapshotID
	w, err := iceberg.NewManifestWriter(2, &out, *iceberg.UnpartitionedSpec, c.schema, id, iceberg.WithManifestWriterContent(b.content))
	if err != nil {
		return nil, err
	}
	for _, f := range b.files {
		if entry := c.earlier[b.key(f)]; entry != nil {
			err = w.Existing(entry)
		} else {
			err = w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &id, nil, nil, c.added[b.key(f)]))
		}
		if err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	path := c.table.newPath(c.snapshot.SequenceNumber, b.digest, manifestKind)
	if err := c.table.files.Put(ctx, path, out.Bytes()); err != nil {
		return nil, err
	}
	return w.ToManifestFile(path, int64(out.Len()))
}

func (c *commit) writeList(ctx context.Context) error {
	var out bytes.Buffer
	s := &c.snapshot
	if err := iceberg.WriteManifestList(2, &out, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, 0, c.manifests); err != nil {
		return err
	}
	s.Summary = c.summary()
	s.ManifestList = c.table.newPath(s.SequenceNumber, "0", listKind)
	return c.table.files.Put(ctx, s.ManifestList, out.Bytes())
}

func (c *commit) summary() *table.Summary {
	counts := map[string]int64{
		"total-data-files": 0, "total-records": 0, "total-delete-files": 0, "total-position-deletes": 0, "total-equality-deletes": 0,
	}
	for _, m := range c.manifests {
		files := int64(m.AddedDataFiles() + m.ExistingDataFiles())
		if m.ManifestContent() == iceberg.ManifestContentData {
			counts["total-data-files"] += files
			counts["total-records"] += m.AddedRows() + m.ExistingRows()
		} else {
			counts["total-delete-files"] += files
			counts["total-position-deletes"] += m.AddedRows() + m.ExistingRows()
		}
	}
	summary := &table.Summary{Operation: table.OpOverwrite, Properties: iceberg.Properties{
		DigestKey: c.content.Digest(), originKey: c.content.Origin, versionKey: strconv.Itoa(c.table.Version + 1),
	}}
	if c.table.Metadata == nil && counts["total-delete-files"] == 0 {
		summary.Operation = table.OpAppend
	}
	for key, count := range counts {
		summary.Properties[key] = strconv.FormatInt(count, 10)
	}
	return summary
}

func (c *commit) properties() (iceberg.Properties, error) {
	properties := iceberg.Properties{}
	maps.Copy(properties, c.content.Properties)
	if c.rowByRow {
		properties[vectorizedKey] = "false"
	}
	if len(c.mapping) == 0 {
		return properties, nil
	}
	text, err := json.Marshal(c.mapping)
	properties[table.DefaultNameMappingKey] = string(text)
	return properties, err
}
