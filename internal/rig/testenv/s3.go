package testenv

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// The keys that an S3Server knows. Main puts the first pair into the environment.
const (
	S3KeyID        = "test-writer"
	S3Secret       = "writer-secret-7f3a"
	S3ReaderKeyID  = "test-reader"
	S3ReaderSecret = "reader-secret-91c4"
)

// S3Server is a SeaweedFS with one bucket.
type S3Server struct {
	daemon
	ports   []int
	folders atomic.Int64
}

// s3Parts are the servers within SeaweedFS. Each has a port for HTTP, and one for gRPC.
var s3Parts = []string{"s3", "filer", "master", "volume"}

// icebergPort is the place of the REST catalog's port, after all those.
const icebergPort = 8

var sharedS3 struct {
	once   sync.Once
	server *S3Server
	err    error
}

// isolate keeps the tests, and the programs that they start, from a developer's own cloud credentials and from
// metadata services.
func isolate(t T) {
	var err error
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "AZURE_") || strings.HasPrefix(name, "GCS_") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for _, entry := range S3Environment() {
		name, value, _ := strings.Cut(entry, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// S3Environment returns the variables that Main sets, for a child process that does not inherit them.
func S3Environment() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + S3KeyID, "AWS_SECRET_ACCESS_KEY=" + S3Secret, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// S3 returns the store that the tests of one binary share. They must not restart it; a Proxy in front of it can fail.
func S3(t T) *S3Server {
	t.Helper()
	sharedS3.once.Do(func() { sharedS3.server, sharedS3.err = startS3() })
	if sharedS3.err != nil {
		t.Fatalf("start SeaweedFS: %v", sharedS3.err)
	}
	return sharedS3.server
}

// StartS3 starts a store for one test.
func StartS3(t T) *S3Server {
	t.Helper()
	server, err := startS3()
	if err != nil {
		t.Fatalf("start SeaweedFS: %v", err)
	}
	t.Cleanup(func() {
		if err := server.stop(); err != nil {
			t.Errorf("stop SeaweedFS: %v", err)
		}
	})
	return server
}

func stopSharedS3() error {
	if sharedS3.server == nil {
		return nil
	}
	return sharedS3.server.stop()
}

// Endpoint returns the store's URL.
func (s *S3Server) Endpoint() string { return fmt.Sprintf("http://127.0.0.1:%d", s.ports[0]) }

// Folder returns the s3:// URL of a new, empty folder, with a trailing slash.
func (s *S3Server) Folder() string { return fmt.Sprintf("s3://lake/test-%d/", s.folders.Add(1)) }

// Secret returns the statement that gives a stock DuckDB access.
func (s *S3Server) Secret() string {
	return fmt.Sprintf("CREATE OR REPLACE SECRET store (TYPE s3, KEY_ID '%s', SECRET '%s', ENDPOINT '127.0.0.1:%d', URL_STYLE 'path', USE_SSL false)",
		S3KeyID, S3Secret, s.ports[0])
}

// Restart kills the store, and starts it again on the same port with the same files.
func (s *S3Server) Restart() error {
	s.kill()
	return s.start()
}

func startS3() (*S3Server, error) {
	dir, err := os.MkdirTemp("", "lakeferry-s3-")
	if err != nil {
		return nil, err
	}
	s := &S3Server{daemon: daemon{dir: dir}}
	identities := fmt.Sprintf(`{"identities": [
		{"name": "writer", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Read", "List", "Write"]},
		{"name": "reader", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Read", "List"]}]}`,
		S3KeyID, S3Secret, S3ReaderKeyID, S3ReaderSecret)
	if err := os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600); err != nil {
		return nil, errors.Join(err, s.stop())
	}
	// Another process can take a port between our choosing it and the store binding it.
	for range 3 {
		if s.ports, err = freePorts(icebergPort + 1); err == nil {
			err = s.start()
		}
		if err == nil {
			return s, nil
		}
	}
	return nil, errors.Join(err, s.stop())
}

func (s *S3Server) stop() error {
	err := s.daemon.stop()
	s.removeSockets()
	return err
}

func (s *S3Server) removeSockets() {
	for i := range min(len(s.ports), len(s3Parts)) {
		_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", s3Parts[i], s.ports[4+i])) // Not every release makes them.
	}
}

// ownFlags keeps the store from all ports and sockets that another may have, and has it start soon.
func (s *S3Server) ownFlags() []string {
	flags := []string{
		"-master.electionTimeout=100ms", "-master.heartbeatInterval=20ms", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	for i, part := range s3Parts {
		flags = append(flags, fmt.Sprintf("-%s.port=%d", part, s.ports[i]), fmt.Sprintf("-%s.port.grpc=%d", part, s.ports[4+i]))
	}
	return flags
}

// Weed is for a test that starts SeaweedFS by itself. It returns the program, the flags to add to "weed server", and
// the URL that the store then has.
func Weed(t T) (program string, flags []string, endpoint string) {
	t.Helper()
	s := &S3Server{}
	program, err := findWeed()
	if err == nil {
		s.ports, err = freePorts(icebergPort + 1)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(s.removeSockets)
	return program, s.ownFlags(), s.Endpoint()
}

func findWeed() (string, error) {
	return findProgram("LAKEFERRY_WEED", "stores", "seaweedfs", "bin", "weed")
}

func (s *S3Server) start() error {
	weed, err := findWeed()
	if err != nil {
		return err
	}
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024",
		"-master.peers=none", "-volume.max=50", "-s3", "-s3.config=s3.json", fmt.Sprint("-s3.port.iceberg=", s.ports[icebergPort]),
	}
	return s.launch(weed, append(args, s.ownFlags()...), func(ctx context.Context) error {
		// The filer needs no signature, and storing a file makes the bucket. But the S3 server can take longer to accept one.
		ready := fmt.Sprintf("http://127.0.0.1:%d/buckets/lake/ready", s.ports[1])
		err := request(ctx, nil, http.MethodPut, ready, http.Header{}, "ready", http.StatusCreated)
		if err != nil {
			return err
		}
		_, err = s3.New(s3.Options{
			BaseEndpoint: new(s.Endpoint()), Region: "us-east-1", UsePathStyle: true, RetryMaxAttempts: 1,
			Credentials: credentials.NewStaticCredentialsProvider(S3KeyID, S3Secret, ""),
			HTTPClient:  &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
		}).PutObject(ctx, &s3.PutObjectInput{Bucket: new("lake"), Key: new("ready"), Body: strings.NewReader("ready")})
		return err
	})
}

// request trusts roots, which may be nil for plain HTTP.
func request(ctx context.Context, roots *x509.CertPool, method, url string, header http.Header, body string, status int) error {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = header
	response, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != status {
		return fmt.Errorf("%s %s: %s", method, url, response.Status)
	}
	return nil
}
