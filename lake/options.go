package lake

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/lakeferry/lakeferry/internal/libpq"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/catalog"
)

// Options says which lake to open, and how.
type Options struct {
	// Location is a folder, a Postgres URL or conninfo string, sqlite:FILE, duckdb:FILE, or a ducklake: string.
	Location string
	// Data is the folder, or the s3://, gs:// or az:// URL, for a new lake's files. An existing lake must agree with it.
	Data string
	// MetadataSchema is the schema of the catalog database that holds DuckLake's tables, if it is not the default one.
	MetadataSchema string
	// CatalogAuth says how to log in at a Postgres catalog. The default is AuthPassword.
	CatalogAuth Auth
	S3          S3
	// ExtensionDir is searched first for DuckDB's extensions.
	ExtensionDir string
	// Create makes the lake if it is missing.
	Create bool
	// Approve, unless it is nil, is called on another goroutine while DuckDB starts. Open changes nothing before it has returned, and
	// fails with its error.
	Approve  func() error
	ReadOnly bool
	// Shared refuses a lake that CheckShared does, or that turns out to have its files in a folder.
	Shared bool
	// Snapshot, with ReadOnly, shows the lake as it was at that snapshot.
	Snapshot *int64
	// Memory is DuckDB's memory limit in bytes. Past it, DuckDB spills to disk. The default is 512 MiB.
	Memory int64
	// Reserve is how many bytes more a statement or a transaction gets, once it has run out of Memory even in small pieces.
	Reserve int64
	// Frugal has a writer use one thread, small row groups and the Reserve from the start. Records can be read only once,
	// so this is the way on after they have run it out of memory.
	Frugal bool
	// StallTimeout is how long the catalog or the store may give no sign of life. The default is one minute. A
	// process that holds the lake's lock may show no progress for half as long again.
	StallTimeout time.Duration
	// Warn, if not nil, is told of what a user should know but is no error.
	Warn func(warning string)
	// Logger, if not nil, is told of waits for other writers.
	Logger *slog.Logger
	// Work says in a word or two what the caller does, for those who wait while it holds the lake's lock.
	Work string
}

// Auth is a way to log in at Postgres.
type Auth = libpq.Auth

// The values of Auth.
const (
	// AuthPassword uses what libpq would: a password, a client certificate, or nothing.
	AuthPassword = libpq.Password
	// AuthAWSIAM logs in at RDS or Aurora, with a new token from the usual AWS credentials for each connection.
	AuthAWSIAM = libpq.AWSIAM
)

// S3 says how to reach an object store. The zero value means AWS itself, or GCS for gs://.
type S3 struct {
	// Endpoint is a host, with a port or as a URL.
	Endpoint string
	// Region is found by asking the store, if it is empty.
	Region string
	// URLStyle is "path" or "vhost". The default is "vhost" for AWS, and "path" for other stores.
	URLStyle string
	// NoSSL uses plain HTTP.
	NoSSL bool
}

func (o Options) stall() time.Duration {
	if o.StallTimeout <= 0 {
		return time.Minute
	}
	return o.StallTimeout
}

func (o Options) log() *slog.Logger { return cmp.Or(o.Logger, slog.New(slog.DiscardHandler)) }

func (o Options) store(meter store.Meter) store.Options {
	return store.Options{
		Endpoint: o.S3.Endpoint, Region: o.S3.Region, URLStyle: o.S3.URLStyle, NoSSL: o.S3.NoSSL, Anonymous: o.ReadOnly,
		Stall: o.stall(), Meter: meter,
	}
}

func (o Options) memory() int64 { return cmp.Or(o.Memory, 512<<20) }

func (o Options) warn(format string, args ...any) {
	if o.Warn != nil {
		o.Warn(fmt.Sprintf(format, args...))
	}
}

func (o Options) catalog() catalog.Options {
	return catalog.Options{
		Location: o.Location, Data: o.Data, Schema: o.MetadataSchema, Create: o.Create, ReadOnly: o.ReadOnly, Snapshot: o.Snapshot,
		Auth: o.CatalogAuth, Stall: o.stall(), Work: cmp.Or(o.Work, "lakeferry"), Log: o.log(),
	}
}

func (o Options) approve() error {
	if o.Approve == nil {
		return nil
	}
	return o.Approve()
}
