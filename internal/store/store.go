// Package store reaches the places that hold a lake's files: local folders, S3 and its kin, GCS, and Azure Blob Storage.
// It writes, lists and removes files itself, and gives DuckDB the statements with which to do the rest.
//
// A new kind of object store is a file that implements bucket, and a line in kinds.
package store

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"
)

// Store is safe for concurrent use. A path is a local one for a folder, and a URL for the others, whose errors are
// fault.Errors or those of a context.
type Store interface {
	// Remote reports whether files are reached over a network.
	Remote() bool
	// Make has write create a file at a local path, makes it durable at path, and returns its size. No file is left if
	// write fails or does not want to keep it. A remote store has the file wait in the folder scratch until it is uploaded.
	Make(ctx context.Context, path, scratch string, write func(local string) (keep bool, err error)) (size int64, err error)
	// Put makes a small file appear whole.
	Put(ctx context.Context, path string, content []byte) error
	// Read copies a file from an offset on, which must lie within it. The error wraps fs.ErrNotExist if there is none.
	Read(ctx context.Context, path string, from int64, to io.Writer) error
	// List visits, in no order, every file at any depth whose path starts with prefix. The prefix is a folder with its
	// trailing slash, and may go on with the start of a name. A missing folder has no files.
	List(ctx context.Context, prefix string, visit func(File)) error
	// Remove removes the files that exist among paths.
	Remove(ctx context.Context, paths []string) error
	// CheckRights fails if it can tell, without writing anything, that a writer could not use a folder.
	CheckRights(ctx context.Context, folder string) error
	// Probe fails unless the credentials may list and write in a folder. It returns an error in removing apart, since a
	// lake can be written without that right.
	Probe(ctx context.Context, folder string) (removing, err error)
	// Access returns the statements that give DuckDB access, and when to ask again; zero is never. They hold secrets.
	Access(ctx context.Context) (statements []string, expires time.Time, err error)
	// ReaderSQL returns the extensions and the statements with which another DuckDB uses credentials of its own.
	ReaderSQL() (extensions, statements []string)
	Close()
}

// File is a file in a store.
type File struct {
	Path     string
	Size     int64
	Modified time.Time
}

// Options says how to reach a store.
type Options struct {
	// These concern only s3:// and gs://. Anonymous goes on without credentials if there are none.
	Endpoint, Region, URLStyle string
	NoSSL, Anonymous           bool
	// Stall is how long the store may give no sign of life.
	Stall time.Duration
	// Scope, if not empty, is the one folder for which DuckDB gets the credentials. It keeps those of the lake's own store.
	Scope string
	// Meter, if not nil, is told of the store's progress.
	Meter Meter
}

// Meter tells those who wait for a process that it is getting on.
type Meter interface {
	Step()
	Transferring() (done func())
}

type noMeter struct{}

func (noMeter) Step()                {}
func (noMeter) Transferring() func() { return func() {} }

// kind is one kind of object store.
type kind struct {
	schemes []string
	// extension is the one with which DuckDB reads it.
	extension string
	open      func(ctx context.Context, folder string, options Options) (bucket, error)
}

var gcsSchemes = []string{"gs", "gcs"}

var kinds = []kind{
	{[]string{"s3", "s3a", "s3n"}, "httpfs", openS3},
	{gcsSchemes, "httpfs", openS3},
	{[]string{"az", "azure"}, "azure", openAzure},
}

// kindOf returns the zero value for a local path, and for the URL of an unknown store.
func kindOf(path string) kind {
	scheme, _, isURL := strings.Cut(path, "://")
	for _, k := range kinds {
		if isURL && slices.Contains(k.schemes, scheme) {
			return k
		}
	}
	return kind{}
}

// Open returns the store of a folder or a folder's URL, and finds its credentials.
func Open(ctx context.Context, folder string, options Options) (Store, error) {
	k := kindOf(folder)
	if k.open == nil {
		return Local(options.Meter), nil
	}
	b, err := k.open(ctx, folder, options)
	if err != nil {
		return nil, err
	}
	return remote{bucket: b, meter: cmp.Or[Meter](options.Meter, noMeter{})}, nil
}

// Extension names the DuckDB extension that reads a URL, or is empty if the URL is of no store that lakeferry knows.
func Extension(url string) string { return kindOf(url).extension }
