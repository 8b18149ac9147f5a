package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/term"
)

// bucket is what differs from one object store to another.
type bucket interface {
	upload(ctx context.Context, url string, content *io.SectionReader) error
	// download fails with fs.ErrNotExist if there is no such object.
	download(ctx context.Context, url string, from int64) (io.ReadCloser, error)
	// remove does not fail if there is no such object.
	remove(ctx context.Context, url string) error
	List(ctx context.Context, prefix string, visit func(File)) error
	Access(ctx context.Context) (statements []string, expires time.Time, err error)
	ReaderSQL() (extensions, statements []string)
	Close()
}

// remote is the Store of an object store.
type remote struct {
	bucket
	meter Meter
}

func (remote) Remote() bool { return true }

func (r remote) Make(ctx context.Context, url, scratch string, write func(local string) (bool, error)) (int64, error) {
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return 0, err
	}
	local := filepath.Join(scratch, path.Base(url))
	defer os.Remove(local)
	if keep, err := write(local); err != nil || !keep {
		return 0, err
	}
	file, err := os.Open(local)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	defer r.meter.Transferring()()
	return info.Size(), r.upload(ctx, url, io.NewSectionReader(file, 0, info.Size()))
}

func (r remote) Put(ctx context.Context, url string, content []byte) error {
	return r.upload(ctx, url, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
}

func (r remote) Read(ctx context.Context, url string, from int64, to io.Writer) error {
	defer r.meter.Transferring()()
	body, err := r.download(ctx, url, from)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(to, body)
	if _, isLocal := errors.AsType[*fs.PathError](err); err == nil || isLocal {
		return err
	}
	return cmp.Or(ctx.Err(), unanswered("read "+url, err))
}

// Remove has several requests under way, because not every store has one request for many objects.
func (r remote) Remove(ctx context.Context, urls []string) error {
	defer r.meter.Transferring()()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, url := range urls {
		r.meter.Step()
		group.Go(func() error { return r.remove(ctx, url) })
	}
	return group.Wait()
}

func (r remote) CheckRights(ctx context.Context, folder string) error {
	return r.List(ctx, folder+".lakeferry-probe", func(File) {})
}

func (r remote) Probe(ctx context.Context, folder string) (removing, err error) {
	url := folder + ".lakeferry-probe-" + rand.Text()
	if err := r.List(ctx, url, func(File) {}); err != nil {
		return nil, err
	}
	if err := r.Put(ctx, url, []byte("probe")); err != nil {
		return nil, err
	}
	return r.remove(context.WithoutCancel(ctx), url), nil
}

// createSecret returns the statement that gives DuckDB a secret, for all URLs of its type unless there is a scope.
func createSecret(scope, parameters string) string {
	if scope != "" {
		return "CREATE OR REPLACE SECRET export_store (SCOPE " + duck.Literal(scope) + ", " + parameters + ")"
	}
	return "CREATE OR REPLACE SECRET lake_store (" + parameters + ")"
}

// split takes a URL apart as DuckDB does: nothing in it is escaped.
func split(url string) (scheme, bucket, key string) {
	scheme, rest, _ := strings.Cut(url, "://")
	bucket, key, _ = strings.Cut(rest, "/")
	return scheme, bucket, key
}

// parallel is the number of requests that one call has under way.
const parallel = 8

// limitStalls makes a transport give up on a connection that moves no byte for some time.
func limitStalls(transport *http.Transport, stall time.Duration) {
	transport.IdleConnTimeout = stall / 2
	transport.TLSHandshakeTimeout = stall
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

// Unreachable is the error for a failure of a store that may pass.
func Unreachable(format string, args ...any) *fault.Error {
	return fault.New(fault.Retry, fault.StoreUnreachable, format, args...).
		WithHint("check that the store is running and can be reached (%s), then run again; a slow one needs a longer %s",
			term.S3Endpoint, term.StallTimeout)
}

// Refusal is the error for a store's answer. code is the store's own word for it, if there is one.
func Refusal(doing string, status int, code string) *fault.Error {
	answer := fmt.Sprintf("%s: the store answered %d (%s)", doing, status, cmp.Or(code, http.StatusText(status)))
	switch {
	case status == http.StatusInsufficientStorage, strings.Contains(code, "Quota"), strings.Contains(code, "StorageFull"):
		return fault.New(fault.Act, fault.DiskFull, "%s", answer).WithHint("free space in the store or raise its quota, then run again")
	// Opening the lake again finds fresh credentials.
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		slices.Contains([]string{"ExpiredToken", "TokenRefreshRequired", "RequestTimeout", "IncompleteBody", "BadDigest"}, code):
		return Unreachable("%s", answer)
	case code == "NoSuchBucket", code == "ContainerNotFound", code == "InvalidBucketName":
		return fault.New(fault.Usage, fault.StoreMissing, "%s", answer).
			WithHint("make the bucket, or check its name and %s", term.S3Endpoint)
	case code == "RequestTimeTooSkewed":
		return fault.New(fault.Act, fault.StoreAuth, "%s", answer).WithHint("set this machine's clock")
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fault.New(fault.Act, fault.StoreAuth, "%s", answer).
			WithHint("check the credentials and %s; they need the rights to list, read, write and delete in the data path", term.S3Endpoint)
	}
	return fault.New(fault.Act, fault.StoreRefused, "%s", answer).
		WithHint("check the data path, %s, %s, %s and %s", term.S3Endpoint, term.S3Region, term.S3URLStyle, term.S3NoSSL)
}

// unanswered is the error for a request that got no answer. It leaves out the request's URL, which can hold a signature.
func unanswered(doing string, err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.New(fault.Act, fault.StoreAuth, "%s: %w", doing, err).
			WithHint("check %s, or name the store's certificate authority in AWS_CA_BUNDLE", term.S3Endpoint)
	}
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		return fault.New(fault.Usage, fault.StoreRefused, "%s: the store does not speak HTTPS", doing).
			WithHint("start %s with http://, or pass %s", term.S3Endpoint, term.S3NoSSL.Is("true"))
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Unreachable("%s: the store does not answer", doing)
	}
	return Unreachable("%s: %w", doing, err)
}
