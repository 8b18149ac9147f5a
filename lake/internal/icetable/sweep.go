package icetable

import (
	"context"
	"errors"
	"math"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/lakeferry/lakeferry/internal/store"
)

// All is a sequence number beyond every snapshot's.
const All = math.MaxInt64

// Sweep removes the files that no snapshot from a sequence number on needs. A file that a snapshot lacks never comes back, so
// of the older files, those snapshots need just what the first of them does. If the table is loaded, Sweep also removes
// the metadata files whose current snapshot has expired, and what a killed process wrote for a snapshot that never came.
func (t *Table) Sweep(ctx context.Context, sequence int64) error {
	version := 0
	current := int64(All)
	if t.Metadata != nil {
		current = t.Metadata.CurrentSnapshot().SequenceNumber
		version, _ = strconv.Atoi(t.Snapshots()[0].Summary.Properties[versionKey]) // without it, all stay
	}
	own, err := t.list(ctx)
	if err != nil {
		return err
	}
	needed := map[string]bool{}
	if sequence != All {
		if err := t.walk(ctx, t.newPath(sequence, "0", listKind), iceberg.ManifestContentDeletes, needed); err != nil {
			return store.IgnoreMissing(err) // somebody has emptied the folder, and a later snapshot will tell what to keep
		}
	}
	// What names other files goes first, so that a kill leaves nothing that names a missing one.
	var naming, named []string
	for _, f := range own {
		switch {
		case f.digest == "" && f.version < version, f.kind == listKind && (f.sequence < sequence || f.sequence > current):
			naming = append(naming, f.path)
		case f.digest != "" && f.sequence < sequence && !needed[f.path], f.sequence > current:
			named = append(named, f.path)
		}
	}
	if err := t.files.Remove(ctx, naming); err != nil {
		return err
	}
	return t.files.Remove(ctx, named)
}

// Withdraw keeps readers from finding the table. The files that its snapshots name stay for Sweep.
func (t *Table) Withdraw(ctx context.Context) error {
	own, err := t.list(ctx)
	paths := []string{t.folder() + hintName}
	for _, f := range own {
		if f.digest == "" {
			paths = append(paths, f.path)
		}
	}
	return errors.Join(err, t.files.Remove(ctx, paths))
}

// Named adds to paths those of the data files that a snapshot names, of all that have not been swept away.
func (t *Table) Named(ctx context.Context, paths map[string]bool) error {
	own, err := t.list(ctx)
	if err != nil {
		return err
	}
	for _, f := range own {
		if f.kind != listKind {
			continue
		}
		// Another process may be sweeping it away.
		if err := t.walk(ctx, f.path, iceberg.ManifestContentData, paths); store.IgnoreMissing(err) != nil {
			return err
		}
	}
	return nil
}

// walk adds the paths of a list's manifests, and of the files in those of one kind. It skips a manifest that paths has.
func (t *Table) walk(ctx context.Context, list string, content iceberg.ManifestContent, paths map[string]bool) error {
	manifests, err := t.readList(ctx, list)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		seen := paths[manifest.FilePath()]
		paths[manifest.FilePath()] = true
		if seen || manifest.ManifestContent() != content {
			continue
		}
		entries, err := t.readManifest(ctx, manifest)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			paths[entry.DataFile().FilePath()] = true
		}
	}
	return nil
}
