package fleet

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// Options says how to reach Temporal.
type Options struct {
	// Address is a host, with a port unless that is 7233.
	Address string
	// Namespace is "default", and Queue "lakeferry", if empty. All workers of a queue must know the same pipelines.
	Namespace, Queue string
	// TLS is implied by any of the others. CA, Cert and Key name PEM files.
	TLS                   bool
	CA, Cert, Key, APIKey string
	Logger                *slog.Logger
}

// Client is a connection to one queue. It is safe for concurrent use.
type Client struct {
	temporal                  client.Client
	address, namespace, queue string
	log                       *slog.Logger
}

var (
	hostAndPort = regexp.MustCompile(`^([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?$`)
	plainName   = regexp.MustCompile(`^[\w.-]{1,100}$`)
)

// callTimeout limits a call that the server answers at once.
const callTimeout = 15 * time.Second

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.Usage, fault.ConfigInvalid, format, args...)
}

// Dial connects, and makes sure that the namespace is there and admits the client.
func Dial(ctx context.Context, o Options) (*Client, error) {
	c := &Client{
		address: strings.TrimSuffix(strings.TrimSpace(o.Address), "/"), namespace: cmp.Or(o.Namespace, "default"),
		queue: cmp.Or(o.Queue, "lakeferry"), log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
	}
	// No value is repeated: if it was forgotten on a command line, the source's URL has taken its place.
	switch {
	case !hostAndPort.MatchString(c.address):
		return nil, invalid("%s is no address", term.Temporal).
			WithHint("give a host and a port, such as localhost:7233, and %s for TLS", term.TemporalTLS)
	case !plainName.MatchString(c.namespace):
		return nil, invalid("%s is no plain name", term.TemporalNamespace).WithHint("use letters, digits, dots, hyphens and underscores")
	case !plainName.MatchString(c.queue):
		return nil, invalid("%s is no plain name", term.TemporalQueue).WithHint("use letters, digits, dots, hyphens and underscores")
	}
	if _, _, err := net.SplitHostPort(c.address); err != nil {
		c.address += ":7233"
	}
	options := client.Options{HostPort: c.address, Namespace: c.namespace, Logger: sdkLog{c.log}}
	var err error
	if options.ConnectionOptions.TLS, err = o.tlsConfig(); err != nil {
		return nil, err
	}
	if key := strings.TrimSpace(o.APIKey); key != "" {
		options.Credentials = client.NewAPIKeyStaticCredentials(key)
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if c.temporal, err = client.DialContext(call, options); err != nil {
		return nil, c.explain(err)
	}
	if _, err := c.workers(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the connection.
func (c *Client) Close() { c.temporal.Close() }

// tlsConfig returns nil for a plain connection.
func (o Options) tlsConfig() (*tls.Config, error) {
	if !o.TLS && o.CA+o.Cert+o.Key+o.APIKey == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if o.CA != "" {
		pem, err := os.ReadFile(o.CA)
		config.RootCAs = x509.NewCertPool()
		if err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, invalid("%s names no readable file of certificates", term.TemporalCA).
				WithHint("give the PEM file of the authority that signed the server's certificate")
		}
	}
	if o.Cert+o.Key != "" {
		pair, err := tls.LoadX509KeyPair(o.Cert, o.Key)
		if err != nil {
			return nil, invalid("%s and %s name no readable certificate with its key", term.TemporalCert, term.TemporalKey).
				WithHint("give both, as PEM files")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// explain gives an error of Temporal's own a remedy.
func (c *Client) explain(err error) error {
	code := status.Code(err)
	if known, ok := errors.AsType[serviceerror.ServiceError](err); ok {
		code = known.Status().Code()
	}
	switch _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); {
	case err == nil:
		return nil
	case missing:
		return invalid("Temporal at %s has no namespace %s", c.address, c.namespace).WithHint("check %s", term.TemporalNamespace)
	case code == codes.Unauthenticated || code == codes.PermissionDenied:
		return fault.New(fault.Act, fault.TemporalAuth, "Temporal at %s does not admit this client to namespace %s", c.address, c.namespace).
			WithHint("check %s, and the API key or the client's certificate", term.TemporalNamespace)
	}
	return fault.New(fault.Retry, fault.TemporalUnreachable, "Temporal at %s: %w", c.address, err).
		WithHint("check that the server is running at that address, and %s, %s and %s", term.TemporalTLS, term.TemporalCA, term.TemporalCert)
}

// sdkLog passes on the SDK's warnings. Its errors are those of activities, which have been logged already.
type sdkLog struct{ *slog.Logger }

func (sdkLog) Debug(string, ...any) {}
func (sdkLog) Info(string, ...any)  {}
func (l sdkLog) Error(message string, fields ...any) {
	if message != "Activity error." {
		l.Logger.Error(message, fields...)
	}
}
