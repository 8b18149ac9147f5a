package lake

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/bounds"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/objstore"
	"github.com/lakeferry/lakeferry/internal/pgcatalog"
)

type catalogKind int

const (
	sqliteCatalog catalogKind = iota
	duckdbCatalog
	postgresCatalog
)

// location is where a lake's catalog is, and where its data goes if the lake is new.
type location struct {
	kind   catalogKind
	file   string // absolute, or empty for Postgres
	server *pgcatalog.Address
	// data is an absolute path or a URL, with a trailing slash. A Postgres catalog has no default for it.
	data string
	// dataGiven is set if the user chose data, which an existing lake must then agree with.
	dataGiven bool
}

var (
	urlScheme   = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*://`)
	postgresURL = regexp.MustCompile(`^postgres(ql)?(\+\w+)?://`)
	conninfo    = regexp.MustCompile(`(^|\s)(host|dbname|user|password|service)\s*=`)
	mysql       = regexp.MustCompile(`^(mysql|mariadb)(\+\w+)?:`)
	otherScheme = regexp.MustCompile(`^(md|motherduck|quack):`)
)

// parseLocation repeats neither argument in an error unless it is a path: anything else may hold a password.
func parseLocation(lake, data string) (location, error) {
	loc, err := parseCatalog(lake)
	if loc.dataGiven = data != ""; err != nil || !loc.dataGiven {
		return loc, err
	}
	if data = strings.TrimPrefix(data, "file://"); isURL(data) {
		loc.data = strings.TrimRight(data, "/") + "/"
		return loc, objstore.Check(loc.data)
	}
	if isAddress(data) {
		return loc, fault.New(fault.Usage, fault.LakeUnsupported, "the data path is not a folder or a store that lakeferry knows").
			WithHint("use a folder, or a URL that starts with s3://, gs:// or az://; %s", oddFolderHint)
	}
	loc.data, err = localPath(data)
	loc.data += "/"
	return loc, err
}

func isURL(path string) bool { return urlScheme.MatchString(path) }

func parseCatalog(lake string) (loc location, err error) {
	rest, ducklake := strings.CutPrefix(lake, "ducklake:")
	prefix, tail, _ := strings.Cut(rest, ":")
	unsupported := func(cause string) *fault.Error { return fault.New(fault.Usage, fault.LakeUnsupported, "%s", cause) }
	switch {
	case prefix == "sqlite" && prefix != rest:
		return fileCatalog(sqliteCatalog, tail)
	case prefix == "duckdb" && prefix != rest:
		return fileCatalog(duckdbCatalog, tail)
	case mysql.MatchString(rest):
		return loc, unsupported("MySQL cannot be the catalog: in DuckLake " + extension.DuckDBVersion + ", the second write to a table fails there").
			WithHint("keep the catalog in Postgres, or in a SQLite file")
	case postgresURL.MatchString(rest):
	case (prefix == "postgres" || prefix == "postgresql") && prefix != rest:
		rest = tail
	case objstore.Extension(rest) != "":
		return loc, unsupported("the lake is the URL of a store, which can hold its files but not its catalog").
			WithHint("name a catalog as the lake, such as postgres://host/catalog, and give the store's URL to --data")
	case isURL(rest), otherScheme.MatchString(rest):
		return loc, errUnknownLake()
	case conninfo.MatchString(rest):
	case ducklake:
		return fileCatalog(duckdbCatalog, rest)
	default:
		return folderCatalog(rest)
	}
	loc.kind = postgresCatalog
	loc.server, err = pgcatalog.Parse(rest)
	return loc, err
}

func errUnknownLake() error {
	return fault.New(fault.Usage, fault.LakeUnsupported, "the lake is not a folder or a catalog that lakeferry knows").
		WithHint("give a folder, postgres://host/database, sqlite:FILE or duckdb:FILE as the lake, after the source; %s", oddFolderHint)
}

func fileCatalog(kind catalogKind, path string) (location, error) {
	if isAddress(path) {
		return location{}, errUnknownLake()
	}
	path, err := localPath(path)
	return location{kind: kind, file: path, data: path + ".files/"}, err
}

func folderCatalog(path string) (location, error) {
	if isAddress(path) {
		return location{}, errUnknownLake()
	}
	path, err := localPath(path)
	if err != nil {
		return location{}, err
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return location{}, fault.New(fault.Usage, fault.LakeInvalid, "the lake %q is a file, not a folder", path).
			WithHint("for a catalog file write sqlite:FILE or duckdb:FILE")
	}
	return location{file: filepath.Join(path, "catalog.sqlite"), data: filepath.Join(path, "data") + "/"}, nil
}

func localPath(path string) (string, error) {
	if path == "" {
		return "", fault.New(fault.Usage, fault.LakeInvalid, "no lake was given").WithHint("name a folder, such as ./lake")
	}
	path, err := expandHome(path)
	if err != nil {
		return "", err
	}
	if bounds.HasPlaceholder(path) {
		return "", fault.New(fault.Usage, fault.LakeInvalid, "DuckLake would take part of %q for a placeholder", path).
			WithHint("choose a path without braces")
	}
	path, err = filepath.Abs(path)
	if strings.Contains(path, `\`) && strings.ContainsAny(path, "*?[") {
		return "", fault.New(fault.Usage, fault.LakeInvalid, "DuckDB cannot read files under %q, which has a backslash and a wildcard", path).
			WithHint("choose a path without a backslash")
	}
	return path, err
}

func expandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path, fault.New(fault.Usage, fault.LakeInvalid, "expand %q: %w", path, err).WithHint("give the full path")
	}
	return home + path[1:], nil
}

// String names the catalog for a message.
func (loc location) String() string {
	if loc.kind == postgresCatalog {
		return loc.server.String()
	}
	return loc.file
}

// attach is the argument of ATTACH for another DuckDB. It holds no secret.
func (loc location) attach() string {
	switch loc.kind {
	case duckdbCatalog:
		return "ducklake:" + loc.file
	case postgresCatalog:
		return "ducklake:postgres:" + loc.server.Conninfo()
	default:
		return "ducklake:sqlite:" + loc.file
	}
}

// extensions lists what DuckDB needs for the catalog, and for a data path.
func (loc location) extensions(data string) []string {
	names := []string{"ducklake"}
	switch loc.kind {
	case sqliteCatalog:
		names = append(names, "sqlite_scanner")
	case postgresCatalog:
		names = append(names, "postgres_scanner")
	case duckdbCatalog:
	}
	if name := objstore.Extension(data); name != "" {
		names = append(names, name)
	}
	return names
}
