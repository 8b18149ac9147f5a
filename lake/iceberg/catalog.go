package iceberg

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog/rest"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/awsenv"
	"github.com/lakeferry/lakeferry/internal/term"
)

// NoCatalog is the URL that has the lake forget the catalog that has listed its tables, and leaves them in it.
const NoCatalog = "none"

// Catalog says how to reach an Iceberg REST catalog. The zero value is for none.
type Catalog struct {
	// URL is without the final /v1.
	URL string
	// Warehouse is the catalog's name for the place of the tables, such as an AWS account or a Polaris catalog. Prefix is the
	// part of its paths that stands for that, and is needed only where it does not tell.
	Warehouse, Prefix string
	// Token is a bearer token.
	Token string
	// Credential is ID:SECRET, for which OAuthURL, by default the catalog itself, gives tokens of a Scope.
	Credential, OAuthURL, Scope string
	// SigV4 names the AWS service, such as "glue", for which requests are signed with the usual AWS credentials.
	SigV4 string
}

func (c Catalog) lists() bool { return c.URL != "" && c.URL != NoCatalog }

func (c Catalog) id() string {
	return strings.Join([]string{strings.TrimRight(c.URL, "/"), c.Warehouse, c.Prefix}, " ")
}

// Check refuses settings that cannot be right. It touches nothing, and repeats no URL, which may hold a secret.
func (c Catalog) Check() error {
	isPlain := func(text string) bool {
		u, err := url.Parse(text)
		return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && u.RawQuery == ""
	}
	const plain = "write it as https://host/path, without a login or parameters"
	logins := slices.DeleteFunc([]string{c.Token, c.Credential, c.SigV4}, func(text string) bool { return text == "" })
	switch {
	case !c.lists():
	case !isPlain(c.URL):
		return fault.OfSetting(fault.ConfigInvalid, term.IcebergCatalog, "is no URL of a catalog").WithHint(plain)
	case c.OAuthURL != "" && !isPlain(c.OAuthURL):
		return fault.OfSetting(fault.ConfigInvalid, term.IcebergOAuthURL, "is no URL of a server").WithHint(plain)
	case len(logins) > 1:
		return fault.OfSetting(fault.ConfigInvalid, term.IcebergCatalog, "has several ways to log in").
			WithHint("give one of %s, %s and %s", term.IcebergToken, term.IcebergCredential, term.IcebergSigV4)
	}
	return nil
}

// patience limits the requests for one table. A catalog that takes longer counts as down.
const patience = 15 * time.Second

// Reach fails unless the catalog, if there is one, answers and admits this login.
func (c Catalog) Reach(ctx context.Context) error {
	if !c.lists() {
		return nil
	}
	client, err := c.connect(ctx)
	if err != nil {
		return c.explain(ctx, "reach", err)
	}
	return client.Close()
}

var awsHost = regexp.MustCompile(`^https://[a-z0-9-]+\.([a-z]+(?:-[a-z]+)+-\d)\.amazonaws\.com`)

func (c Catalog) connect(ctx context.Context) (*rest.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	options := []rest.Option{
		rest.WithWarehouseLocation(c.Warehouse), rest.WithPrefix(c.Prefix),
		rest.WithOAuthToken(c.Token), rest.WithCredential(c.Credential), rest.WithScope(c.Scope),
		// Only the metadata goes through the catalog, so the login needs no right to get keys for the store from it.
		rest.WithHeaders(map[string]string{"X-Iceberg-Access-Delegation": ""}),
	}
	if c.OAuthURL != "" {
		server, _ := url.Parse(c.OAuthURL) // Check has done so
		options = append(options, rest.WithAuthURI(server))
	}
	if c.SigV4 != "" {
		cfg, err := awsenv.Load(ctx, patience, "")
		if err != nil {
			return nil, fault.New(fault.Usage, fault.IcebergCatalog, "read the AWS configuration: %w", err).WithHint(awsenv.LoadHint)
		}
		region := cmp.Or(cfg.Region, "us-east-1")
		if match := awsHost.FindStringSubmatch(c.URL); match != nil {
			region = match[1]
		}
		options = append(options, rest.WithAwsConfig(cfg), rest.WithSigV4RegionSvc(region, c.SigV4))
	}
	return rest.NewCatalog(ctx, "lakeferry", c.URL, options...)
}

// isDown reports whether an error is the catalog's as a whole, so that no other table need be tried.
func isDown(err error) bool {
	_, unanswered := errors.AsType[*url.Error](err)
	return unanswered || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || errors.Is(err, rest.ErrServiceUnavailable)
}

// explain takes the secrets out of the catalog's answer, which may quote a request.
func (c Catalog) explain(ctx context.Context, doing string, err error) error {
	if ctx.Err() != nil || fault.CodeOf(err) != "" {
		return cmp.Or(ctx.Err(), err)
	}
	answer := err.Error()
	_, secret, _ := strings.Cut(c.Credential, ":")
	for _, text := range []string{c.Token, c.Credential, secret, url.QueryEscape(secret)} {
		if text != "" {
			answer = strings.ReplaceAll(answer, text, "***")
		}
	}
	// AWS answers a wrong signature with the signed headers, a session's token among them, on further lines.
	answer, _, _ = strings.Cut(answer, "\n")
	failure := fault.New(fault.Retry, fault.IcebergCatalog, "%s the Iceberg catalog at %s: %.300s", doing, c.URL, answer)
	switch {
	case errors.Is(err, rest.ErrUnauthorized), errors.Is(err, rest.ErrForbidden), errors.Is(err, rest.ErrOAuthError):
		failure.Exit = fault.Act
		return failure.WithHint("check %s, %s or %s, and the login's rights to make namespaces and to make, change and drop tables",
			term.IcebergToken, term.IcebergCredential, term.IcebergSigV4)
	case isDown(err), errors.Is(err, rest.ErrServerError), errors.Is(err, rest.ErrCommitStateUnknown), errors.Is(err, rest.ErrCommitFailed):
		return failure.WithHint("check that the catalog is running; the next run sends it what it lacks")
	}
	failure.Exit = fault.Act
	return failure.WithHint("check %s, which has no final /v1, and %s, and that the catalog allows tables in the lake's data path",
		term.IcebergCatalog, term.IcebergWarehouse)
}
