package release

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestPackages(t *testing.T) {
	program := installed(t)
	dist := t.TempDir()
	run(t, clone(), append(developer(), "BINARY="+program, "VERSION=v1.2.3-rc1", "GZIP_LEVEL=1", "EXTENSIONS_FROM="+testenv.ExtensionDir(t)),
		"scripts/dist.sh", dist)

	t.Run("tarball", func(t *testing.T) {
		root := t.TempDir()
		name := fmt.Sprintf("lakeferry-1.2.3-rc1-%s-%s", runtime.GOOS, runtime.GOARCH)
		run(t, root, nil, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"))
		link := filepath.Join(t.TempDir(), "lakeferry")
		if err := os.Symlink(filepath.Join(root, name, "lakeferry"), link); err != nil {
			t.Fatal(err)
		}
		checkStandsAlone(t, link, filepath.Join(root, name))
		if !strings.Contains(read(t, filepath.Join(root, name, "THIRD-PARTY-LICENSES")), "DuckDB Foundation") {
			t.Error("DuckDB's licence is missing")
		}
	})
	if runtime.GOOS != "linux" {
		return
	}
	t.Run("deb", func(t *testing.T) {
		root := t.TempDir()
		run(t, root, nil, "ar", "x", filepath.Join(dist, "lakeferry_1.2.3~rc1_"+runtime.GOARCH+".deb"))
		run(t, root, nil, "tar", "-xzf", "control.tar.gz")
		run(t, root, nil, "tar", "-xzf", "data.tar.gz")
		if control := read(t, filepath.Join(root, "control")); strings.Contains(control, "@") || !strings.Contains(control, "libc6 (>= 2.") {
			t.Errorf("the control file is not filled in:\n%s", control)
		}
		for _, unit := range []string{"lakeferry.timer", "lakeferry-maintain.timer", "lakeferry-maintain.service"} {
			if _, err := os.Stat(filepath.Join(root, "usr/lib/systemd/system", unit)); err != nil {
				t.Error(err)
			}
		}
		checkStandsAlone(t, filepath.Join(root, "usr/bin/lakeferry"), filepath.Join(root, "usr/lib/lakeferry"))
	})
}

// checkStandsAlone syncs with nothing but an empty home folder. A download would fail, and would have gone there.
func checkStandsAlone(t *testing.T, program, folder string) {
	t.Helper()
	for _, name := range extension.Names() {
		if info, err := os.Stat(extension.Path(filepath.Join(folder, "extensions"), name)); err != nil || info.Mode().Perm() != 0o644 {
			t.Fatalf("extension %s is not there for all to read: %v, %v", name, info, err)
		}
	}
	source := sourceWithRows(t)
	home := t.TempDir()
	dir := t.TempDir()
	environment := []string{"HOME=" + home}
	run(t, dir, environment, program, "check", source, "lake") // It fails where a sync would download.
	run(t, dir, environment, program, "sync", source, "lake")
	if got := run(t, dir, environment, program, "query", "lake", "SELECT sum(n) FROM numbers"); !strings.Contains(got, "5050") {
		t.Errorf("the lake's sum is %q", got)
	}
	if left, err := os.ReadDir(home); err != nil || len(left) > 0 {
		t.Errorf("the home folder holds %v, %v", left, err)
	}
}

const embedder = `package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lakeferry/lakeferry/loader"
)

func main() {
	report, err := loader.Sync(context.Background(), loader.Config{Source: os.Args[1], Lake: "lake", ExtensionDir: os.Args[2]})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Tables[0].LakeTable, report.Tables[0].Action, report.Tables[0].Copied)
}
`

func TestAnotherModuleUsesLoader(t *testing.T) {
	installed(t)
	const module = "github.com/lakeferry/lakeferry"
	dir := t.TempDir()
	write(t, filepath.Join(dir, "main.go"), embedder)
	// Its requirements start as the clone's, because `go mod tidy` would ask the network for the tests of each.
	write(t, filepath.Join(dir, "go.mod"), read(t, filepath.Join(clone(), "go.mod")))
	write(t, filepath.Join(dir, "go.sum"), read(t, filepath.Join(clone(), "go.sum")))
	run(t, dir, developer(), "go", "mod", "edit", "-module=example.com/embedder", "-require="+module+"@v0.0.0", "-replace="+module+"="+clone())
	if got := run(t, dir, developer(), "go", "run", ".", sourceWithRows(t), testenv.ExtensionDir(t)); got != "numbers copied 100\n" {
		t.Errorf("the program printed %q", got)
	}
}
