package loader

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
)

func (r *rig) purge(keep, grace time.Duration) MaintainReport {
	r.Helper()
	return mustMaintain(r.T, MaintainConfig{Config: r.cfg, Keep: &keep, Grace: &grace, Purge: true})
}

// mustForget returns the counts, as in "people 1, people__history 2, originals 0, at source 1".
func (r *rig) mustForget(table, where string) string {
	r.Helper()
	report, err := Forget(r.Context(), ForgetConfig{Config: r.cfg, Table: table, Where: where})
	if err != nil {
		r.Fatalf("forget %s where %s: %v", table, where, err)
	}
	r.report.Warnings = report.Warnings
	var counts strings.Builder
	for _, t := range report.Tables {
		fmt.Fprintf(&counts, "%s %d, ", t.LakeTable, t.Deleted)
	}
	return fmt.Sprintf("%soriginals %d, at source %d", &counts, report.DeletedOriginals, report.AtSource)
}

func (r *rig) wantForgotten(table, where, want string) {
	r.Helper()
	if got := r.mustForget(table, where); got != want {
		r.Fatalf("forget %s where %s\ngives %s\nwant  %s", table, where, got, want)
	}
}

// wantErased purges all that has been deleted, after which the secret must be nowhere. It must have been somewhere before.
func (r *rig) wantErased() {
	r.Helper()
	if len(r.findInLake(secret)) == 0 {
		r.Fatal("the search finds no secret before the purge")
	}
	if purge := r.purge(0, 0).Purge; !purge.Erased {
		r.Fatalf("the purge reports %+v", purge)
	}
	if found := r.findInLake(secret); len(found) > 0 {
		r.Fatalf("an erased value is in %v", found)
	}
}

// findInLake returns a place for each match of a pattern: in the bytes or the decoded rows of any file, or in the catalog.
func (r *rig) findInLake(pattern string) map[string]string {
	r.Helper()
	found := oracle.Search(r, r.reader, r.cfg.Data, pattern)
	for _, match := range regexp.MustCompile(pattern).FindAll(r.catalogBytes(), -1) {
		found[string(match)] = "the catalog"
	}
	return found
}

// catalogBytes returns a catalog's files, or the rows of one in Postgres.
func (r *rig) catalogBytes() []byte {
	r.Helper()
	if strings.HasPrefix(r.cfg.Lake, "postgres") {
		return dump(r.T, r.cfg.Lake)
	}
	files, _ := filepath.Glob(filepath.Join(strings.TrimSuffix(strings.TrimPrefix(r.cfg.Lake, "duckdb:"), "catalog.duckdb"), "catalog.*"))
	// Closing a file in this process would drop the locks of its SQLite.
	content, err := exec.CommandContext(r.Context(), "cat", files...).Output()
	if err != nil || len(content) == 0 {
		r.Fatalf("read %q: %v", files, err)
	}
	return content
}
