package icetable

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Content is what a table is to hold.
type Content struct {
	// Origin tells apart the tables whose columns have nothing to do with each other, although their ids are the same.
	Origin string
	// Columns must all be such that Holds accepts them.
	Columns []meta.Column
	// Files must keep their order from one snapshot to the next, with new ones at the end.
	Files []File
	// Sequence is the least sequence number that the snapshot may have.
	Sequence   int64
	Properties iceberg.Properties
	// WriteDeletes writes the positions in a file's Deletes to a local file, in Iceberg's columns, and counts them.
	WriteDeletes func(ctx context.Context, file File, local string) (rows int64, err error)
	// Check, unless it is nil, is given the columns in which new files may have an infinite value. Its error stops the commit.
	Check func(ctx context.Context, columns []meta.Column) error
}

// File is a Parquet file that never changes.
type File struct {
	Path  string
	Bytes int64
	// Names, unless it is nil, holds the id of each of its columns by folded name. Otherwise the file's own ids count.
	Names map[string]int32
	// Deletes is the path of the list of its deleted rows, which never changes either, or "".
	Deletes string
}

// OutdatedError names the files that would give a reader other values than the table has. That is because a file lacks
// a column with a default, which Iceberg v2 does not know, or because a reader would not find its columns.
type OutdatedError struct{ Paths []string }

func (e *OutdatedError) Error() string {
	return fmt.Sprintf("%d data files must be written again", len(e.Paths))
}

// Digest is the same for two contents only if a reader gets the same from them.
func (c Content) Digest() string {
	return digest(c.shape(), fmt.Sprint(c.Properties), pathsOf(c.Files, func(f File) string { return f.Path + "\x00" + f.Deletes }))
}

func (c Content) shape() string { return fmt.Sprintf("%q %+v", c.Origin, c.Columns) }

func digest(parts ...string) string {
	return fmt.Sprintf("%x", xxh3.HashString128(fmt.Sprintf("%q", parts)).Bytes())
}

func pathsOf(files []File, path func(File) string) string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = path(f)
	}
	return fmt.Sprintf("%q", paths)
}

// filesPerManifest is their mean number.
const filesPerManifest = 128

// batch is the files of one manifest.
type batch struct {
	content iceberg.ManifestContent
	files   []File
	digest  string
}

// batches cuts the files after those whose paths have a certain hash. So a file that comes or goes changes one batch, and
// the others keep their manifests.
func (c Content) batches() (batches []batch) {
	shape := c.shape()
	for rest := c.Files; len(rest) > 0; {
		last := slices.IndexFunc(rest, func(f File) bool { return xxh3.HashString(f.Path)%filesPerManifest == 0 })
		if last < 0 {
			last = len(rest) - 1
		}
		files := rest[:last+1]
		rest = rest[last+1:]
		batches = append(batches, batch{iceberg.ManifestContentData, files, digest(shape, pathsOf(files, func(f File) string { return f.Path }))})
		files = slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.Deletes == "" })
		if len(files) > 0 {
			batches = append(batches, batch{iceberg.ManifestContentDeletes, files, digest(c.Origin, pathsOf(files, twinDigest))})
		}
	}
	return batches
}

func twinDigest(f File) string { return digest(f.Path, f.Deletes) }
