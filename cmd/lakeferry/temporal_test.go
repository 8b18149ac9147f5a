package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// guardTemporal puts a front before the development server, which has no TLS of its own, that wants a client
// certificate and an API key. The files serve as authority, as certificate and as key.
func guardTemporal(t *testing.T, apiKey string) (address, certificate, key string) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: testenv.Temporal(t)})
	// The proxy must not flush an answer without a body, which is how gRPC sends an error: its headers have to end the stream.
	proxy.Transport = transport
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+apiKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	front.EnableHTTP2, front.TLS, front.Config.ErrorLog = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	front.StartTLS()
	t.Cleanup(front.Close)
	private, err := x509.MarshalPKCS8PrivateKey(front.TLS.Certificates[0].PrivateKey)
	certificate, key = filepath.Join(t.TempDir(), "certificate.pem"), filepath.Join(t.TempDir(), "key.pem")
	for path, block := range map[string]*pem.Block{certificate: {Type: "CERTIFICATE", Bytes: front.Certificate().Raw}, key: {Type: "PRIVATE KEY", Bytes: private}} {
		if err != nil || os.WriteFile(path, pem.EncodeToMemory(block), 0o600) != nil {
			t.Fatalf("write %s: %v", path, err)
		}
	}
	return front.Listener.Addr().String(), certificate, key
}

func TestTemporalOverTLS(t *testing.T) {
	t.Parallel()
	const apiKey = "api-secret-1"
	address, certificate, key := guardTemporal(t, apiKey)
	for _, c := range []struct {
		name  string
		flags []string
		exit  int
		says  string
	}{
		{"all in order", nil, 0, "nothing is scheduled"},
		{"a wrong API key", []string{"--temporal-api-key", "api-secret-2"}, 3, "does not admit"},
		{"an unknown authority", []string{"--temporal-ca", ""}, 1, "certificate signed by unknown authority"},
		{"no certificate", []string{"--temporal-cert", "", "--temporal-key", ""}, 1, "--temporal-cert"},
		{"a certificate without its key", []string{"--temporal-key", ""}, 2, "give both"},
		{"another namespace", []string{"--temporal-namespace", "other"}, 2, "no namespace other"},
		{"a URL", []string{"--temporal", "grpc://me:api-secret-1@" + address}, 2, "no address"},
	} {
		var out bytes.Buffer
		exit := run(t.Context(), append([]string{
			"status", "--config", "none", "--temporal", address, "--temporal-queue", t.Name(), "--temporal-api-key", apiKey,
			"--temporal-ca", certificate, "--temporal-cert", certificate, "--temporal-key", key,
		}, c.flags...), &console{stdout: &out, stderr: &out})
		if exit != c.exit || !strings.Contains(out.String(), c.says) || strings.Contains(out.String(), "-secret-") {
			t.Errorf("%s: exit code %d, want %d with %q:\n%s", c.name, exit, c.exit, c.says, &out)
		}
	}
}

func TestASyncWithoutWorkersSaysSo(t *testing.T) {
	t.Parallel()
	s := newFleetSite(t)
	s.source = testenv.Database(t)
	testenv.Exec(t, s.source, "CREATE TABLE items AS SELECT id, md5(id::text) FROM generate_series(1, 30000) id")
	s.describe("pipelines:\n  shop:\n    source: " + s.source)
	p := s.start("lakeferry", "sync", "--stall-timeout", "8s")
	if <-p.ended; p.cmd.ProcessState.ExitCode() != 1 || !strings.Contains(p.stderr.String(), "start `lakeferry worker") {
		t.Errorf("%v:\n%s", p.cmd.ProcessState, &p.stderr)
	}
}
