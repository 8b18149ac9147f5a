package scratch

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

var scheme = regexp.MustCompile(`^postgres(ql)?(\+\w+)?://`)

// withParameter sets a parameter of a URL or conninfo string, in a way that pgx and libpq read alike.
// The value must need no quoting.
func withParameter(source, name, value string) string {
	source = strings.TrimSpace(source)
	start := scheme.FindString(source)
	if start == "" {
		// In front it could be overridden, and after a last value that is empty it would become that value.
		if strings.HasSuffix(source, "=") && emptyLastValue.MatchString(source) {
			source += "''"
		}
		return source + " " + name + "=" + value
	}
	address, query, _ := strings.Cut(source[len(start):], "?")
	parameters := slices.DeleteFunc(strings.Split(query, "&"), func(p string) bool {
		key, _, _ := strings.Cut(p, "=")
		return p == "" || key == name || (name == "dbname" && key == "database")
	})
	if name == "dbname" {
		address, _, _ = strings.Cut(address, "/")
		address += "/" + value
	} else {
		parameters = append(parameters, name+"="+value)
	}
	return strings.TrimSuffix("postgresql://"+address+"?"+strings.Join(parameters, "&"), "?")
}

var emptyLastValue = regexp.MustCompile(`(^|\s)\w+\s*=$`)

// Redact removes the source and its password from a message. Other programs repeat them in their errors.
func Redact(message, source string) string {
	secrets := []string{source}
	if config, err := pgconn.ParseConfig(source); err == nil && config.Password != "" {
		secrets = append(secrets, config.Password, url.QueryEscape(config.Password), url.PathEscape(config.Password))
	}
	for _, secret := range secrets {
		message = strings.ReplaceAll(message, secret, "***")
	}
	return message
}
