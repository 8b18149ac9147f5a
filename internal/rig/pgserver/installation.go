package pgserver

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
)

// These are the ends of the range of major versions that lakeferry is tested on.
const (
	OldestVersion = 14
	NewestVersion = 18
)

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

type installation struct {
	bin     string
	version int
}

// Locate returns the folder and the major version of the programs that Start would run.
func Locate(ctx context.Context) (bin string, version int, err error) {
	owner, err := unprivilegedUser()
	if err != nil {
		return "", 0, err
	}
	install, err := findInstallation(ctx, owner)
	return install.bin, install.version, err
}

// findInstallation takes LAKEFERRY_PG_BIN, else the one that `make` installed, else the system's newest.
func findInstallation(ctx context.Context, owner *syscall.Credential) (installation, error) {
	if bin := os.Getenv("LAKEFERRY_PG_BIN"); bin != "" {
		install, err := inspect(ctx, owner, bin)
		if err != nil {
			return installation{}, fmt.Errorf("LAKEFERRY_PG_BIN: %w", err)
		}
		return install, nil
	}
	for _, bin := range []string{checkout.Path(".cache", "postgres", "bin"), cachedVersion(NewestVersion)} {
		if bin == "" {
			continue
		}
		if install, err := inspect(ctx, owner, bin); err == nil {
			return install, nil
		}
	}
	var usable []installation
	var rejected strings.Builder
	for _, bin := range systemFolders(ctx) {
		if install, err := inspect(ctx, owner, bin); err != nil {
			fmt.Fprintf(&rejected, "; %v", err)
		} else {
			usable = append(usable, install)
		}
	}
	if err := ctx.Err(); err != nil {
		return installation{}, err
	}
	if len(usable) == 0 {
		return installation{}, fmt.Errorf(
			"found no Postgres server of version %d or later: run `make postgres`, or set LAKEFERRY_PG_BIN to the folder that holds initdb%s",
			OldestVersion, rejected.String())
	}
	return slices.MaxFunc(usable, func(a, b installation) int { return cmp.Compare(a.version, b.version) }), nil
}

// findVersion takes the installation of a major version that `make` installed.
func findVersion(ctx context.Context, owner *syscall.Credential, version int) (installation, error) {
	install, err := inspect(ctx, owner, cachedVersion(version))
	if err != nil {
		return installation{}, fmt.Errorf("run `make .cache/postgres-%d/bin/initdb`: %w", version, err)
	}
	return install, nil
}

// findExtended takes the installation with pgvector and PostGIS that `make` installed.
func findExtended(ctx context.Context, owner *syscall.Credential) (installation, error) {
	install, err := inspect(ctx, owner, checkout.Path(".cache", "postgres-extended", "bin"))
	if err != nil {
		return installation{}, fmt.Errorf("run `make postgres-extended`: %w", err)
	}
	return install, nil
}

func cachedVersion(version int) string {
	return checkout.Path(".cache", fmt.Sprint("postgres-", version), "bin")
}

func systemFolders(ctx context.Context) []string {
	folders, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // Glob fails only on a malformed pattern.
	if initdb, err := exec.LookPath("initdb"); err == nil {
		folders = append(folders, filepath.Dir(initdb))
	}
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		folders = append(folders, strings.TrimSpace(string(out)))
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// inspect runs the server's program as owner, and so also proves that owner can reach it.
func inspect(ctx context.Context, owner *syscall.Credential, bin string) (installation, error) {
	initdb, err := filepath.Abs(filepath.Join(bin, "initdb"))
	if err == nil {
		// A link may lead from a folder that owner cannot enter to one that it can.
		initdb, err = filepath.EvalSymlinks(initdb)
	}
	if err != nil {
		return installation{}, fmt.Errorf("%s holds no initdb", bin)
	}
	bin = filepath.Dir(initdb)
	out, err := command(ctx, owner, filepath.Join(bin, "postgres"), "--version").Output()
	if os.IsPermission(err) && owner != nil {
		return installation{}, fmt.Errorf("user %d, which runs Postgres in place of root, may not enter %s", owner.Uid, bin)
	}
	if err != nil {
		return installation{}, fmt.Errorf("%s: %w", bin, err)
	}
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return installation{}, fmt.Errorf("%s: unknown version %q", bin, out)
	}
	version, err := strconv.Atoi(string(match[1]))
	if err != nil || version < OldestVersion {
		return installation{}, fmt.Errorf("%s holds Postgres %s, which is older than %d", bin, match[1], OldestVersion)
	}
	return installation{bin: bin, version: version}, nil
}
