package lake

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/objstore"
)

const (
	// exportManifest is written last, so only a whole export has it. No schema's folder has a dot in its name.
	exportManifest = "export.json"
	// exportMarker starts the name of the file that is there from before the first table until the end.
	exportMarker = "INCOMPLETE."
)

// destination is where an export goes.
type destination struct {
	// root is an absolute path or a URL, with a trailing slash.
	root string
	// files has root as its data path. It shares the lake's engine, and has no catalog.
	files *Lake
	// marker is a file, and draft the local folder in which tables wait until all are written.
	marker, draft string
	// schemas holds the folders that this export has begun in root.
	schemas []string
}

func destinationError(format string, args ...any) *fault.Error {
	return fault.New(fault.Usage, fault.DestinationInvalid, format, args...)
}

func (l *Lake) openDestination(ctx context.Context, given string) (*destination, error) {
	root, err := parseDestination(given)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(canonical(root), canonical(l.data)) {
		return nil, destinationError("the destination lies within the lake's data path, %q", l.data).
			WithHint("choose a place outside it: DuckLake's clean-up removes files there that it does not know")
	}
	word := rand.Text()
	d := &destination{root: root, files: &Lake{db: l.db, opts: l.opts, data: root, spill: l.spill, turns: l.turns}, marker: root + exportMarker + word}
	if !isURL(root) {
		d.draft = root + "." + exportMarker + word + "/"
		return d, nil
	}
	d.files.opts.ReadOnly = false
	store, err := objstore.Open(ctx, root, d.files.opts.store())
	if err != nil {
		return nil, err
	}
	d.files.store = scopedStore{store, root}
	if err = l.load(ctx, []string{objstore.Extension(root)}); err == nil {
		err = d.files.grantAccess(ctx)
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

// parseDestination does not repeat a URL, which may hold a secret.
func parseDestination(given string) (string, error) {
	if given = strings.TrimPrefix(given, "file://"); isURL(given) {
		if given = strings.TrimRight(given, "/") + "/"; objstore.Check(given) != nil {
			return "", destinationError("the destination is not a bucket and a plain folder in a store that lakeferry knows").
				WithHint(`give a folder, or s3://, gs:// or az://bucket/folder without a login, parameters or any of * [ { } \`)
		}
		return given, nil
	}
	if given == "" {
		return "", destinationError("no destination was given").WithHint("name a new folder, such as ./export")
	}
	if isAddress(given) {
		return "", destinationError("the destination is not a folder or a store that lakeferry knows").
			WithHint("give a folder, or a URL that starts with s3://, gs:// or az://; %s", oddFolderHint)
	}
	root, err := localPath(given)
	return strings.TrimSuffix(root, "/") + "/", err
}

// canonical spells a folder without links, and a URL without the variants of its scheme. The folder need not exist.
func canonical(folder string) string {
	if _, rest, _ := strings.Cut(folder, "://"); isURL(folder) {
		return folder[:1] + "://" + rest
	}
	folder, _ = filepath.Abs(folder) // it fails only without a working directory
	if resolved, err := filepath.EvalSymlinks(folder); err == nil || folder == filepath.Dir(folder) {
		return strings.TrimSuffix(resolved, "/") + "/"
	}
	return canonical(filepath.Dir(folder)) + filepath.Base(folder) + "/"
}

// scopedStore gives DuckDB a secret for one folder, beside the lake's own.
type scopedStore struct {
	objstore.Store
	folder string
}

func (s scopedStore) Access(ctx context.Context) ([]string, time.Time, error) {
	statements, expires, err := s.Store.Access(ctx)
	for i, statement := range statements {
		statements[i] = strings.Replace(statement, "SECRET lake_store (", "SECRET export_store (SCOPE "+duck.Literal(s.folder)+", ", 1)
	}
	return statements, expires, err
}

func (d *destination) close() {
	if d.files.stopRenewing != nil {
		d.files.stopRenewing()
	}
	if d.files.store != nil {
		d.files.store.Close()
	}
}
