package export

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

const (
	// manifestName is written last, so only a whole export has it. No schema's folder has a dot in its name.
	manifestName = "export.json"
	// markerPrefix starts the name of the file that is there from before the first table until the end.
	markerPrefix = "INCOMPLETE."
)

// destination is where an export goes.
type destination struct {
	// root is an absolute path or a URL, with a trailing slash.
	root  string
	files *engine.Store
	// stall limits how long abandon may take.
	stall time.Duration
	// marker is a file, and draft the folder in which a local export's tables wait until all are written.
	marker, draft string
	// schemas holds the folders that this export has begun in root.
	schemas []string
	// withheld holds the small files by which readers find the tables. They wait until all tables are written.
	withheld []smallFile
}

type smallFile struct {
	path    string
	content []byte
}

func destinationError(format string, args ...any) *fault.Error {
	return fault.New(fault.Usage, fault.DestinationInvalid, format, args...)
}

func openDestination(ctx context.Context, l *lake.Lake, given string, stall time.Duration) (*destination, error) {
	root, err := parseDestination(given)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(canonical(root), canonical(l.DataPath())) {
		return nil, destinationError("the destination lies within the lake's data path, %q", l.DataPath()).
			WithHint("choose a place outside it: DuckLake's clean-up removes files there that it does not know")
	}
	files, err := l.Store().Open(ctx, root)
	if err != nil {
		return nil, err
	}
	if stall <= 0 {
		stall = time.Minute
	}
	marker := markerPrefix + rand.Text()
	return &destination{root: root, files: files, stall: stall, marker: root + marker, draft: root + "." + marker + "/"}, nil
}

// parseDestination does not repeat a URL, which may hold a secret.
func parseDestination(given string) (string, error) {
	given = strings.TrimPrefix(given, "file://")
	if store.IsURL(given) {
		given = strings.TrimRight(given, "/") + "/"
		if store.Check(given) != nil {
			return "", destinationError("the destination is not a bucket and a plain folder in a store that lakeferry knows").
				WithHint(`give a folder, or s3://, gs:// or az://bucket/folder without a login, parameters or any of * [ { } \`)
		}
		return given, nil
	}
	if given == "" {
		return "", destinationError("no destination was given").WithHint("name a new folder, such as ./export")
	}
	if store.IsAddress(given) {
		return "", destinationError("the destination is not a folder or a store that lakeferry knows").
			WithHint("give a folder, or a URL that starts with s3://, gs:// or az://; %s", store.OddFolderHint)
	}
	root, err := store.LocalPath(given)
	return strings.TrimSuffix(root, "/") + "/", err
}

// canonical spells a folder without links, and a URL without the variants of its scheme. The folder need not exist.
func canonical(folder string) string {
	if _, rest, _ := strings.Cut(folder, "://"); store.IsURL(folder) {
		return folder[:1] + "://" + rest
	}
	folder, _ = filepath.Abs(folder) // it fails only without a working directory
	if resolved, err := filepath.EvalSymlinks(folder); err == nil || folder == filepath.Dir(folder) {
		return strings.TrimSuffix(resolved, "/") + "/"
	}
	return canonical(filepath.Dir(folder)) + filepath.Base(folder) + "/"
}
