package release

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// TestREADME runs its sh blocks in a clone, beside a database shop and a role ferry that may mirror it.
func TestREADME(t *testing.T) {
	server := testenv.StartPostgres(t, pgserver.Options{})
	testenv.Exec(t, server.URL("postgres"), "CREATE ROLE ferry LOGIN REPLICATION")
	testenv.Exec(t, server.URL("postgres"), "CREATE DATABASE shop OWNER ferry")
	testenv.Exec(t, server.URL("shop"), "SET ROLE ferry; "+read(t, checkout.Path("internal", "rig", "cmd", "demo", "shop.sql")))
	follow(t, read(t, checkout.Path("README.md")), clone(), server)
}

// TestTutorial also looks for each line of its text blocks, in order, in what the commands printed. A … stands for anything.
func TestTutorial(t *testing.T) {
	page := read(t, checkout.Path("docs", "tutorial.md"))
	output := follow(t, page, t.TempDir(), testenv.StartPostgres(t, pgserver.Options{}))
	rest := output
	for line := range strings.Lines(blocks(t, page, "text")) {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")), " ", " +")
		at := regexp.MustCompile("(?m)^ *" + strings.ReplaceAll(pattern, "…", ".*") + " *$").FindStringIndex(rest)
		if at == nil {
			t.Fatalf("the output lacks %q in its place:\n%s", line, output)
		}
		rest = rest[at[1]:]
	}
}

// blocks returns the lines of a page's fenced blocks in one language.
func blocks(t *testing.T, page, language string) string {
	t.Helper()
	var lines strings.Builder
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		lines.WriteString(match[1])
	}
	if lines.Len() == 0 {
		t.Fatalf("the page has no %s block", language)
	}
	return lines.String()
}

var (
	cloning   = regexp.MustCompile(`(?m)^(git clone |cd lakeferry\b).*$`)
	making    = regexp.MustCompile(`(?m)^make `)
	localhost = regexp.MustCompile(`postgres://([\w:]+@)?localhost/`)
)

// follow runs a page's sh blocks in one shell, and returns what they printed. The clone is there already, and make only
// says what it would do, since `make test` would come back here.
func follow(t *testing.T, page, dir string, server *pgserver.Server) string {
	t.Helper()
	script := making.ReplaceAllString(cloning.ReplaceAllString(blocks(t, page, "sh"), ""), "make -n ")
	if strings.Contains(localhost.ReplaceAllString(script, ""), "://") {
		t.Fatalf("an sh block names a URL other than postgres://localhost/…; put what cannot run here in a console block")
	}
	script = localhost.ReplaceAllString(script, "postgres://${1}127.0.0.1/")
	address, err := url.Parse(server.URL("postgres"))
	if err != nil {
		t.Fatal(err)
	}
	path := []string{filepath.Dir(installed(t)), filepath.Dir(server.Bin("psql")), os.Getenv("PATH")}
	environment := append(developer(), "PATH="+strings.Join(path, ":"), "LAKEFERRY_EXTENSION_DIR="+testenv.ExtensionDir(t),
		"PGHOST=127.0.0.1", "PGPORT="+address.Port(), "PGUSER=postgres", "PSQLRC="+os.DevNull)
	return run(t, dir, environment, "bash", "-euo", "pipefail", "-c", "exec 2>&1\n"+script)
}
