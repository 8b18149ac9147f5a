package store

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/term"
)

// place says where the requests for a bucket go.
type place struct {
	gcs bool
	// endpoint is a host with an optional port and path. It is empty for AWS.
	endpoint       string
	region         string
	pathStyle, ssl bool
}

// newPlace takes from the AWS configuration the endpoint and the region that the options leave out.
func newPlace(folder string, options Options, configuredEndpoint, configuredRegion string) (place, error) {
	scheme, bucket, _ := split(folder)
	p := place{gcs: slices.Contains(gcsSchemes, scheme), region: cmp.Or(options.Region, configuredRegion, "us-east-1"), ssl: !options.NoSSL}
	if p.gcs {
		configuredEndpoint = "storage.googleapis.com"
		p.region = cmp.Or(options.Region, "auto")
	}
	if endpoint := cmp.Or(options.Endpoint, configuredEndpoint); endpoint != "" {
		if !strings.Contains(endpoint, "://") {
			endpoint = "//" + endpoint
		}
		u, err := url.Parse(endpoint)
		if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || !slices.Contains([]string{"", "http", "https"}, u.Scheme) {
			return p, fault.New(fault.Usage, fault.BadUsage, "the S3 endpoint is not a host or the URL of one").
				WithHint("write it as host:port or https://host:port, without a login")
		}
		if u.Scheme == "https" && options.NoSSL {
			return p, fault.New(fault.Usage, fault.BadUsage, "the S3 endpoint starts with https://, and %s is false", term.S3SSL).
				WithHint("leave one of them out")
		}
		p.endpoint = u.Host + strings.TrimRight(u.Path, "/")
		p.ssl = p.ssl && u.Scheme != "http"
	}
	switch options.URLStyle {
	case "":
		// A dot in the bucket's name would not match the wildcard in AWS's certificate.
		p.pathStyle = !p.isAWS() || strings.Contains(bucket, ".")
	case "path", "vhost":
		p.pathStyle = options.URLStyle == "path"
	default:
		return p, fault.New(fault.Usage, fault.BadUsage, "%q is not an S3 URL style", options.URLStyle).WithHint("choose path or vhost")
	}
	return p, nil
}

func (p place) isAWS() bool { return p.endpoint == "" }

func (p place) url() *string {
	if p.isAWS() {
		return nil
	}
	if p.ssl {
		return new("https://" + p.endpoint)
	}
	return new("http://" + p.endpoint)
}

// secret returns a CREATE SECRET statement, given the options that say who asks.
func (p place) secret(scope, login string) string {
	kind := "s3"
	style := "vhost"
	endpoint := p.endpoint
	if p.gcs {
		kind = "gcs"
	}
	if p.pathStyle {
		style = "path"
	}
	if p.isAWS() {
		endpoint = "s3." + p.region + ".amazonaws.com"
		if strings.HasPrefix(p.region, "cn-") {
			endpoint += ".cn"
		}
	}
	return createSecret(scope, fmt.Sprintf("TYPE %s, %s, REGION %s, ENDPOINT %s, URL_STYLE '%s', USE_SSL %t",
		kind, login, duck.Literal(p.region), duck.Literal(endpoint), style, p.ssl))
}

// MissingVariables says what the environment lacks for a client that knows only AWS's variables to reach the same
// store as s. Without them such a client would send its requests elsewhere. It is not ok unless the store is s3://.
func MissingVariables(s Store) (missing []string, ok bool) {
	r, _ := s.(remote)
	store, ok := r.bucket.(*s3Store)
	if !ok || store.place.gcs {
		return nil, false
	}
	p := store.place
	var endpoint string
	if !p.isAWS() {
		endpoint = *p.url()
	}
	named := false
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3"} {
		value := strings.TrimRight(os.Getenv(name), "/")
		named = named || value != "" && name != "AWS_ENDPOINT_URL_S3"
		if value != "" && value != endpoint {
			missing = append(missing, name+"="+endpoint)
		}
	}
	if !named && endpoint != "" {
		missing = append(missing, "AWS_ENDPOINT_URL="+endpoint)
	}
	if strings.HasPrefix(endpoint, "http://") && os.Getenv("AWS_ALLOW_HTTP") != "true" {
		missing = append(missing, "AWS_ALLOW_HTTP=true")
	}
	if cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1") != p.region {
		missing = append(missing, "AWS_REGION="+p.region)
	}
	logins := []string{
		"AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI",
	}
	instanceRole := p.isAWS() && os.Getenv("AWS_PROFILE") == "" && !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true")
	if !instanceRole && !slices.ContainsFunc(logins, func(name string) bool { return os.Getenv(name) != "" }) {
		missing = append(missing, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	}
	return missing, true
}
