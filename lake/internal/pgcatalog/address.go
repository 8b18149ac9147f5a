package pgcatalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/fault"
)

// application starts the application_name of every session, which is how one run knows those of another.
const application = "lakeferry catalog"

// Address says where a catalog is, and how to log in.
type Address struct {
	config *pgconn.Config
	public settings
}

// Parse reads a libpq URL or conninfo string. The PG* variables fill in what it leaves out. It does not connect.
func Parse(text string) (*Address, error) {
	given, err := parseSettings(text)
	if err != nil {
		return nil, err
	}
	config, err := pgconn.ParseConfig(given.String())
	if parse, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		parse.ConnString = ""
		return nil, invalid(strings.TrimPrefix(parse.Error(), "cannot parse ``: "))
	} else if err != nil {
		return nil, invalid("it is not a Postgres URL or conninfo string")
	}
	config.Database = cmp.Or(config.Database, config.User)
	// The relay speaks only this version.
	config.MinProtocolVersion = "3.0"
	config.MaxProtocolVersion = "3.0"
	if err := adoptClientSettings(config); err != nil {
		return nil, err
	}
	return &Address{config: config, public: publicSettings(given, config)}, nil
}

// Conninfo returns a conninfo string that holds no secret, and that leads to the same database from any folder.
func (a *Address) Conninfo() string { return a.public.String() }

// String names the database for a message.
func (a *Address) String() string {
	return net.JoinHostPort(a.config.Host, strconv.Itoa(int(a.config.Port))) + "/" + a.config.Database
}

// libpqOnly lists the parameters that pgx would send to the server. Those with a reason cannot be honoured.
var libpqOnly = map[string]string{
	"hostaddr": "", "keepalives": "", "keepalives_idle": "", "keepalives_interval": "", "keepalives_count": "",
	"tcp_user_timeout": "", "fallback_application_name": "", "gssencmode": "", "sslcompression": "", "load_balance_hosts": "",
	"sslcrl": "revocation lists", "sslcrldir": "revocation lists", "requirepeer": "peer checks", "replication": "replication sessions",
	"ssl_min_protocol_version": "choosing TLS versions", "ssl_max_protocol_version": "choosing TLS versions",
}

// adoptClientSettings carries out those parameters that libpq would and pgx does not.
func adoptClientSettings(config *pgconn.Config) error {
	client := settings{}
	for name, reason := range libpqOnly {
		client[name] = config.RuntimeParams[name]
		if reason != "" && client[name] != "" {
			return invalid(fmt.Sprintf("%s is set, and lakeferry does not support %s", name, reason))
		}
		delete(config.RuntimeParams, name)
	}
	if client["gssencmode"] == "require" {
		return invalid("gssencmode is require, and lakeferry does not support GSSAPI")
	}
	dialer, err := newDialer(client)
	if err != nil {
		return err
	}
	config.DialFunc = dialer.DialContext
	if client["hostaddr"] != "" {
		if err := pinAddresses(config, strings.Split(client["hostaddr"], ",")); err != nil {
			return err
		}
	}
	name := cmp.Or(config.RuntimeParams["application_name"], client["fallback_application_name"])
	config.RuntimeParams["application_name"] = strings.TrimSpace(application + " " + name)
	config.RuntimeParams["client_encoding"] = "UTF8"
	return nil
}

func newDialer(client settings) (*net.Dialer, error) {
	numbers := map[string]int{"keepalives": 1, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 6, "tcp_user_timeout": 0}
	for name := range numbers {
		if client[name] != "" {
			n, err := strconv.Atoi(client[name])
			numbers[name] = max(n, 0)
			if err != nil {
				return nil, invalid(name + " is not a whole number")
			}
		}
	}
	return &net.Dialer{
		KeepAlive: -1,
		KeepAliveConfig: net.KeepAliveConfig{
			Enable: numbers["keepalives"] != 0, Count: numbers["keepalives_count"],
			Idle:     time.Duration(numbers["keepalives_idle"]) * time.Second,
			Interval: time.Duration(numbers["keepalives_interval"]) * time.Second,
		},
		Control: userTimeout(numbers["tcp_user_timeout"]),
	}, nil
}

// pinAddresses gives each host its address from hostaddr. The name then serves only to check its certificate.
func pinAddresses(config *pgconn.Config, addresses []string) error {
	hosts := []string{config.Host}
	for _, fallback := range config.Fallbacks {
		hosts = append(hosts, fallback.Host)
	}
	hosts = slices.Compact(hosts)
	if len(hosts) != len(addresses) || filepath.IsAbs(config.Host) {
		return invalid("hostaddr needs one host name for each of its addresses")
	}
	lookup := config.LookupFunc
	config.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		if i := slices.Index(hosts, host); i >= 0 && addresses[i] != "" {
			host = addresses[i]
		}
		return lookup(ctx, host)
	}
	return nil
}

func publicSettings(given settings, config *pgconn.Config) settings {
	public := maps.Clone(given)
	for _, secret := range []string{"password", "sslpassword", "database"} {
		delete(public, secret)
	}
	// libpq refuses a server setting that stands alone.
	for _, name := range slices.Sorted(maps.Keys(config.RuntimeParams)) {
		if value, set := public[name]; set && !slices.Contains([]string{"options", "application_name", "client_encoding"}, name) {
			value = strings.NewReplacer(`\`, `\\`, " ", `\ `).Replace(value)
			public["options"] = strings.TrimSpace(public["options"] + " -c " + name + "=" + value)
			delete(public, name)
		}
	}
	for name, variable := range map[string]string{"service": "PGSERVICE", "host": "PGHOST", "port": "PGPORT"} {
		if public[name] == "" && given["service"] == "" && os.Getenv(variable) != "" {
			public[name] = os.Getenv(variable)
		}
	}
	public["dbname"] = config.Database
	for _, name := range []string{"sslcert", "sslkey", "sslrootcert", "passfile"} {
		if path, err := filepath.Abs(public[name]); err == nil && public[name] != "" && public[name] != "system" {
			public[name] = path
		}
	}
	return public
}

// settings holds libpq's connection parameters by keyword.
type settings map[string]string

var (
	urlStart    = regexp.MustCompile(`^postgres(?:ql)?(?:\+\w+)?://`)
	keyword     = regexp.MustCompile(`^[a-zA-Z_][\w.]*$`)
	assignment  = regexp.MustCompile(`(?s)^([a-zA-Z_][\w.]*)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s'\\]|\\.)(?:[^\s\\]|\\.)*|$))\s*`)
	escaped     = regexp.MustCompile(`(?s)\\(.)`)
	hostAndPort = regexp.MustCompile(`^(?:\[([^\]]+)\]|([^:@\[\]]*))(?::(\d*))?$`)
	plainValue  = regexp.MustCompile(`^[\w./,:@-]+$`)
)

// invalid repeats nothing of the string, which may hold a password.
func invalid(cause string) error {
	return fault.New(fault.Usage, fault.LakeInvalid, "the lake's Postgres catalog is wrong: %s", cause).
		WithHint("write it as postgres://user:password@host:5432/database, and percent-encode @ : / ? # %% in the password")
}

// parseSettings reads a URL or a conninfo string as libpq does.
func parseSettings(text string) (settings, error) {
	text = strings.TrimSpace(text)
	if start := urlStart.FindString(text); start != "" {
		return parseURL(text[len(start):])
	}
	s := settings{}
	for text != "" {
		match := assignment.FindStringSubmatch(text)
		if match == nil {
			return nil, invalid("it is not a Postgres URL or conninfo string")
		}
		s[match[1]] = escaped.ReplaceAllString(match[2]+match[3], "$1")
		text = text[len(match[0]):]
	}
	return s, nil
}

// parseURL reads what follows the scheme. Package url knows neither lists of hosts nor that + is no space here.
func parseURL(text string) (settings, error) {
	s := settings{}
	malformed := false
	decode := func(part string) string {
		decoded, err := url.PathUnescape(part)
		malformed = malformed || err != nil || strings.Contains(decoded, "\x00")
		return decoded
	}
	text, query, _ := strings.Cut(text, "?")
	if !strings.Contains(text, "/") && !strings.Contains(text, "@") && strings.Contains(text, ":") && strings.Contains(query, "@") {
		return nil, invalid("its password seems to have a ? that is not escaped")
	}
	authority, database, _ := strings.Cut(text, "/")
	if login, rest, found := strings.Cut(authority, "@"); found {
		user, password, _ := strings.Cut(login, ":")
		s["user"] = decode(user)
		s["password"] = decode(password)
		authority = rest
	}
	var hosts, ports []string
	for address := range strings.SplitSeq(authority, ",") {
		match := hostAndPort.FindStringSubmatch(address)
		// An @ here is the end of a password with an unescaped character, the rest of which errors would print.
		if match == nil || strings.Contains(database, "@") {
			return nil, invalid("its host, port or database cannot be read")
		}
		hosts = append(hosts, decode(match[1]+match[2]))
		ports = append(ports, match[3])
	}
	s["host"] = strings.Join(hosts, ",")
	s["port"] = strings.Join(ports, ",")
	s["dbname"] = decode(database)
	maps.DeleteFunc(s, func(name, value string) bool { return value == "" || name == "port" && strings.Trim(value, ",") == "" })
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, found := strings.Cut(pair, "=")
		name = decode(name)
		value = decode(value)
		if !found || !keyword.MatchString(name) {
			return nil, invalid("one of its parameters is not name=value")
		}
		if name == "ssl" && value == "true" {
			name = "sslmode"
			value = "require"
		}
		s[name] = value
	}
	if malformed {
		return nil, invalid("it has a % that is not followed by two hexadecimal digits")
	}
	return s, nil
}

// String returns a conninfo string that starts with the parameters that say where the database is.
func (s settings) String() string {
	var pairs []string
	leading := []string{"host", "port", "dbname", "user"}
	for i, name := range append(leading, slices.Sorted(maps.Keys(s))...) {
		value, set := s[name]
		if !set || i >= len(leading) && slices.Contains(leading, name) {
			continue
		}
		if !plainValue.MatchString(value) {
			value = "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
		}
		pairs = append(pairs, name+"="+value)
	}
	return strings.Join(pairs, " ")
}
