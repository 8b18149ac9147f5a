// Package objstore reaches the object stores that hold a lake's files: S3 and its kin, GCS, and Azure Blob Storage.
// It uploads, lists and removes files itself, and gives DuckDB the statement with which to do the rest.
package objstore

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
)

// Options says how to reach a store. All but Stall concern only s3:// and gs://.
type Options struct {
	Endpoint, Region, URLStyle string
	NoSSL                      bool
	// Anonymous goes on without credentials if there are none.
	Anonymous bool
	// Stall is how long the store may give no sign of life.
	Stall time.Duration
}

// Object is a file in a store.
type Object struct {
	URL      string
	Size     int64
	Modified time.Time
}

// Store is safe for concurrent use. Its errors are fault.Errors or those of a context.
type Store interface {
	Put(ctx context.Context, url string, content *io.SectionReader) error
	// List visits every object whose URL starts with prefix.
	List(ctx context.Context, prefix string, visit func(Object)) error
	// Remove does not fail if there is no such object.
	Remove(ctx context.Context, url string) error
	// Access returns the statements that give DuckDB access, and when to ask again; zero is never. They hold secrets.
	Access(ctx context.Context) (statements []string, expires time.Time, err error)
	// ReaderSQL returns the extensions and the statement with which another DuckDB uses credentials of its own.
	ReaderSQL() (extensions []string, statement string)
	Close()
}

var (
	s3Schemes    = []string{"s3", "s3a", "s3n"}
	gcsSchemes   = []string{"gs", "gcs"}
	azureSchemes = []string{"az", "azure"}
)

// split takes a URL apart as DuckDB does: nothing in it is escaped.
func split(url string) (scheme, bucket, key string) {
	scheme, rest, _ := strings.Cut(url, "://")
	bucket, key, _ = strings.Cut(rest, "/")
	return scheme, bucket, key
}

// Extension names the DuckDB extension that reads a URL, or is empty if the URL is of no store that lakeferry knows.
func Extension(url string) string {
	switch scheme, _, _ := split(url); {
	case !strings.Contains(url, "://"):
		return ""
	case slices.Contains(s3Schemes, scheme), slices.Contains(gcsSchemes, scheme):
		return "httpfs"
	case slices.Contains(azureSchemes, scheme):
		return "azure"
	}
	return ""
}

// Check refuses a URL that cannot be a lake's data path. It does not repeat the URL, which may hold a secret.
func Check(url string) error {
	_, bucket, key := split(url)
	switch {
	case Extension(url) == "":
		return fault.New(fault.Usage, fault.LakeUnsupported, "the data path is in a store that lakeferry cannot write to").
			WithHint("use a folder, or a URL that starts with s3://, gs:// or az://")
	case bucket == "" || strings.ContainsAny(bucket, "@: ") || strings.ContainsAny(bucket+key, `?*[{}\`) ||
		slices.ContainsFunc([]string{"//", "/./", "/../"}, func(odd string) bool { return strings.Contains("/"+key, odd) }):
		return fault.New(fault.Usage, fault.LakeInvalid, "the data path is not a bucket and a plain folder in it").
			WithHint(`write it as s3://bucket/folder, without a login, parameters, dots for folders or any of * [ { } \`)
	}
	return nil
}

// Open finds credentials for the store of a folder's URL.
func Open(ctx context.Context, folder string, options Options) (Store, error) {
	if Extension(folder) == "azure" {
		return openAzure(options)
	}
	return openS3(ctx, folder, options)
}

// Probe fails unless the credentials may list and write in a folder. It returns an error in removing apart, since a
// lake can be written without that right.
func Probe(ctx context.Context, s Store, folder string) (removing, err error) {
	url := folder + ".lakeferry-probe-" + rand.Text()
	if err := s.List(ctx, url, func(Object) {}); err != nil {
		return nil, err
	}
	if err := s.Put(ctx, url, io.NewSectionReader(strings.NewReader("probe"), 0, 5)); err != nil {
		return nil, err
	}
	return s.Remove(context.WithoutCancel(ctx), url), nil
}

// RemoveAll removes several objects at a time. Not every store has a request for many.
func RemoveAll(ctx context.Context, s Store, urls []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, url := range urls {
		group.Go(func() error { return s.Remove(ctx, url) })
	}
	return group.Wait()
}

// parallel is the number of requests that one call has under way.
const parallel = 8

// limitStalls makes a transport give up on a connection that moves no byte for some time.
func limitStalls(transport *http.Transport, stall time.Duration) {
	transport.IdleConnTimeout, transport.TLSHandshakeTimeout = stall/2, stall
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: min(stall, 15*time.Second)}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, stall}, nil
	}
}

type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall)) // it fails only if Read will
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall)) // it fails only if Write will
	return c.Conn.Write(p)
}
