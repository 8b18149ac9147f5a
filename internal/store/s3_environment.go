package store

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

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
