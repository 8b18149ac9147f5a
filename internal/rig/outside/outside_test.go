package outside

import (
	"debug/buildinfo"
	"fmt"
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestArrowconvTurnsAQueryIntoRecords(t *testing.T) {
	p := build(t, "arrowconv", false)
	url := testenv.Database(t)
	testenv.Exec(t, url, `
		CREATE TYPE state AS ENUM ('new');
		CREATE TABLE orders (id int, total numeric(8,2), day date, tags text[], state state);
		INSERT INTO orders VALUES (1, 9.99, '2024-02-29', '{a,NULL}', 'new'), (2, NULL, NULL, NULL, NULL)`)
	p.want(`
		{"day":"2024-02-29","id":1,"state":"new","tags":["a",null],"total":"9.99"}
		{"day":null,"id":2,"state":null,"tags":null,"total":null}`,
		url, "SELECT * FROM orders ORDER BY id")

	var many strings.Builder
	for n := range 20_000 {
		fmt.Fprintf(&many, "{\"n\":%d}\n", n)
	}
	p.want(many.String(), url, "SELECT generate_series(0, 19999) AS n")

	p.wantFailure(`column "total" does not fit its type: NaN`, url, "SELECT 'NaN'::numeric AS total")
	p.wantFailure("division by zero", url, "SELECT 1 / (3 - n) FROM generate_series(1, 3) n")
}

func TestCDCDeliversEachChangeOnce(t *testing.T) {
	p := build(t, "cdc", false)
	url := testenv.Database(t)
	testenv.Exec(t, url, `
		CREATE TABLE keyless (id int); CREATE TABLE orders (id int PRIMARY KEY, note text);
		INSERT INTO orders VALUES (1, 'a'), (2, 'b'), (9, repeat('long ', 100000))`)
	p.wantFailure("keyless", url, "keyless")
	p.want("", url, "orders")

	testenv.Exec(t, url, "UPDATE orders SET note = 'c' WHERE id = 1; INSERT INTO orders VALUES (3, 'd'), (4, 'e')")
	testenv.Exec(t, url, "UPDATE orders SET note = 'f' WHERE id = 1; DELETE FROM orders WHERE id IN (2, 4)")
	p.want(`
		delete {"id":1} {"id":2}
		insert {"id":1,"note":"f"} {"id":3,"note":"d"}`, url, "orders")
	p.want("", url, "orders")

	testenv.Exec(t, url, "UPDATE orders SET id = 10 WHERE id = 9")
	p.want(`delete {"id":9} patch {"id":10,"note":null,"note_unsent":true,"old_id":9}`, url, "orders")
	testenv.Exec(t, url, "TRUNCATE orders; INSERT INTO orders VALUES (5, 'g')")
	p.want(`truncate insert {"id":5,"note":"g"}`, url, "orders")
	p.want("", url, "orders")
}

func TestLakeAppendsUpsertsAndDeletes(t *testing.T) {
	t.Setenv("LAKEFERRY_EXTENSION_DIR", testenv.ExtensionDir(t))
	p := build(t, "lake", true)
	url := testenv.Database(t)
	folder := filepath.Join(t.TempDir(), "lake")
	testenv.Exec(t, url, `
		CREATE TABLE orders (id int, total numeric(8,2), day date, tags text[], ref uuid, extra jsonb, host inet);
		INSERT INTO orders VALUES (1, 9.99, '2024-02-29', '{a,NULL}', '00000000-0000-0000-0000-0000000000ff', '7', '10.0.0.1'),
			(2, NULL, NULL, NULL, NULL, NULL, NULL)`)
	const (
		full  = "'total': 9.99, 'day': 2024-02-29, 'tags': [a, NULL], 'ref': 00000000-0000-0000-0000-0000000000ff, 'extra': 7, 'host': 10.0.0.1} "
		empty = "'total': NULL, 'day': NULL, 'tags': NULL, 'ref': NULL, 'extra': NULL, 'host': NULL} "
	)
	p.want("{'id': 1, "+full+"{'id': 2, "+empty, url, folder, "append", "TABLE orders")

	// Whole records arrive before the error, and none of their rows may show afterwards.
	p.wantFailure("division by zero", url, folder, "append",
		"SELECT n + 0 / (20000 - n) AS id, total, day, tags, ref, extra, host FROM orders, generate_series(1, 20000) n WHERE id = 1")

	testenv.Exec(t, url, "UPDATE orders SET id = id + 1")
	p.want("{'id': 1, "+full+"{'id': 2, "+full+"{'id': 3, "+empty, url, folder, "upsert", "TABLE orders")
	p.want("{'id': 2, "+full, url, folder, "delete", "SELECT unnest('{1,3,4}'::int[]) AS id")
}

// program is an executable that was built from the page.
type program struct {
	t    *testing.T
	path string
}

// build makes the first program under a heading of docs/library.md, in a module that can import nothing internal.
func build(t *testing.T, heading string, linksDuckDB bool) program {
	t.Helper()
	_, section, _ := strings.Cut(read(t, "docs", "library.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	block := regexp.MustCompile("(?ms)^```go\n(package main\n.*?)^```$").FindStringSubmatch(section)
	if block == nil {
		t.Fatalf("docs/library.md has no program under %q", heading)
	}
	if formatted, err := format.Source([]byte(block[1])); string(formatted) != block[1] {
		t.Fatalf("the program under %q is not as gofmt leaves it (%v)", heading, err)
	}

	const module = "github.com/lakeferry/lakeferry"
	// Its requirements start as the project's, because working them out would need modules that no build downloads.
	requirements := strings.Replace(read(t, "go.mod"), module, "outsider", 1)
	dir := t.TempDir()
	for name, content := range map[string]string{
		"main.go": block[1],
		"go.mod":  fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, module, checkout.Path()),
		"go.sum":  read(t, "go.sum"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	// Only the linker gets a flag of its own, so the packages come from the build cache.
	command := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", heading)
	command.Dir = dir
	command.Env = append(os.Environ(), "GOPROXY=off", "GOSUMDB=off", "GOWORK=off")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}

	p := program{t, filepath.Join(dir, heading)}
	info, err := buildinfo.ReadFile(p.path)
	if err != nil {
		t.Fatal(err)
	}
	if got := slices.ContainsFunc(info.Deps, func(m *debug.Module) bool { return strings.Contains(m.Path, "duckdb") }); got != linksDuckDB {
		t.Errorf("the program links DuckDB: %v, want %v", got, linksDuckDB)
	}
	return p
}

// want runs the program and compares what it prints, word by word.
func (p program) want(want string, args ...string) {
	p.t.Helper()
	got, err := exec.CommandContext(p.t.Context(), p.path, args...).CombinedOutput()
	if err != nil || !slices.Equal(strings.Fields(string(got)), strings.Fields(want)) {
		p.t.Fatalf("%q ended with %v and printed\n%.2000s\nwant\n%.2000s", args, err, got, want)
	}
}

func (p program) wantFailure(message string, args ...string) {
	p.t.Helper()
	got, err := exec.CommandContext(p.t.Context(), p.path, args...).CombinedOutput()
	if err == nil || !strings.Contains(string(got), message) {
		p.t.Errorf("%q ended with %v and printed\n%.2000s\nwant a failure with %q", args, err, got, message)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(checkout.Path(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
