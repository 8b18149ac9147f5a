package release

import (
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// TestAnAnalystCanOnlyRead runs the grants of docs/lakes.md, and reads with keys that may only list and read the store.
func TestAnAnalystCanOnlyRead(t *testing.T) {
	server := testenv.Postgres(t)
	testenv.Exec(t, server.URL("postgres"), "CREATE ROLE ferry LOGIN")
	testenv.Exec(t, server.URL("postgres"), "CREATE DATABASE lake OWNER ferry")
	// Without the rights that every role has by default, the test shows that the page's grants are enough.
	testenv.Exec(t, server.URL("lake"), `REVOKE ALL ON DATABASE lake FROM PUBLIC;
		REVOKE ALL ON SCHEMA public FROM PUBLIC; GRANT ALL ON SCHEMA public TO ferry`)
	lakeAs := func(role string) string {
		address, err := url.Parse(server.URL("lake"))
		if err != nil {
			t.Fatal(err)
		}
		address.User = url.User(role)
		return address.String()
	}
	store := testenv.S3(t)
	writer := append(testenv.S3Environment(), "LAKEFERRY_EXTENSION_DIR="+testenv.ExtensionDir(t), "LAKEFERRY_S3_ENDPOINT="+store.Endpoint())
	reader := append(slices.Clone(writer), "AWS_ACCESS_KEY_ID="+testenv.S3ReaderKeyID, "AWS_SECRET_ACCESS_KEY="+testenv.S3ReaderSecret)
	program := installed(t)
	dir := t.TempDir()
	source := sourceWithRows(t)
	run(t, dir, writer, program, "sync", source, lakeAs("ferry"), "--data", store.Folder())

	testenv.Exec(t, server.URL("lake"), blocks(t, read(t, checkout.Path("docs", "lakes.md")), "sql"))
	testenv.Exec(t, source, "DELETE FROM numbers WHERE n = 100; CREATE TABLE later AS SELECT 7 AS n")
	run(t, dir, writer, program, "sync", source, lakeAs("ferry"))

	const sum = "SELECT sum(n) AS total FROM (FROM numbers UNION ALL FROM later)"
	if got := run(t, dir, reader, program, "query", lakeAs("analyst"), sum, "--format", "csv"); got != "total\n4957\n" {
		t.Errorf("the analyst reads %q", got)
	}
	run(t, dir, reader, program, "snapshots", lakeAs("analyst"))
	run(t, dir, reader, program, "attach", lakeAs("analyst"))

	// The writer's keys leave it to the catalog to refuse.
	write := exec.CommandContext(t.Context(), program, "query", lakeAs("analyst"), "--write", "DROP TABLE later", "--json")
	write.Dir = dir
	write.Env = writer
	if out, err := write.Output(); err == nil || !strings.Contains(string(out), `"lake_unwritable"`) {
		t.Errorf("the analyst's write gives %v: %s", err, out)
	}
}
