package export

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/icetable"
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
	// withheld holds the Iceberg tables, which readers are not to find until all are written.
	withheld []*icetable.Table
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

// claim marks the destination if it is empty. It looks again afterwards, so that two exports cannot both go on.
func (d *destination) claim(ctx context.Context) error {
	if err := d.checkEmpty(ctx); err != nil {
		return err
	}
	if !d.files.Remote() {
		if err := os.MkdirAll(d.root, 0o777); err != nil {
			return unwritableDestination(err)
		}
	}
	err := d.files.Put(ctx, d.marker, []byte("This export is still being written, or was interrupted. Do not read it.\n"))
	if err != nil && !d.files.Remote() {
		err = unwritableDestination(err)
	} else if err == nil {
		err = d.checkEmpty(ctx)
	}
	if err != nil {
		d.abandon(ctx)
	}
	return err
}

func unwritableDestination(err error) error {
	return destinationError("use the destination: %w", err).WithHint("name a folder that this user can make or write to")
}

func (d *destination) checkEmpty(ctx context.Context) error {
	var found, interrupted bool
	see := func(path string) {
		if path != d.marker && path != d.root && path != d.root+"lost+found" {
			found = true
			interrupted = interrupted || strings.HasPrefix(path, d.root+markerPrefix)
		}
	}
	if d.files.Remote() {
		if err := d.files.List(ctx, d.root, func(file store.File) { see(file.Path) }); err != nil {
			return err
		}
	} else {
		entries, err := os.ReadDir(d.root)
		if store.IgnoreMissing(err) != nil {
			return unwritableDestination(err)
		}
		for _, entry := range entries {
			see(d.root + entry.Name())
		}
	}
	switch {
	case interrupted:
		return fault.New(fault.Usage, fault.DestinationNotEmpty, "%q holds an export that is still running or was interrupted", d.root).
			WithHint("if none is running, remove the folder and run again")
	case found:
		return fault.New(fault.Usage, fault.DestinationNotEmpty, "%q is not empty", d.root).WithHint("name a new folder: an export replaces nothing")
	}
	return nil
}

// prepare returns where to write the table whose folder in root will be path.
func (d *destination) prepare(path string, movable bool) (string, error) {
	if schema, _, _ := strings.Cut(path, "/"); !slices.Contains(d.schemas, schema) {
		d.schemas = append(d.schemas, schema)
	}
	if d.files.Remote() {
		return d.root + path, nil
	}
	folder := d.root + path
	if movable {
		folder = d.draft + path
	}
	return folder, engine.Explain(os.MkdirAll(folder, 0o777))
}

// finish lets readers find the tables, makes them durable, and only then declares the export whole.
func (d *destination) finish(ctx context.Context, result Result) error {
	saving, savingCtx := errgroup.WithContext(ctx)
	saving.SetLimit(store.MostSyncs)
	for _, table := range d.withheld {
		saving.Go(func() error { return table.Save(savingCtx) })
	}
	if err := saving.Wait(); err != nil {
		return err
	}
	if !d.files.Remote() {
		if err := d.moveIntoPlace(); err != nil {
			return engine.Explain(err)
		}
	}
	manifest, err := json.MarshalIndent(result, "", "  ")
	if err == nil {
		err = d.files.Put(ctx, d.root+manifestName, append(manifest, '\n'))
	}
	if err == nil {
		err = d.files.Remove(ctx, []string{d.marker})
	}
	if err == nil && !d.files.Remote() {
		err = store.Sync(d.root)
	}
	return engine.Explain(err)
}

// moveIntoPlace moves local tables out of the draft, and flushes them, which DuckDB does not.
func (d *destination) moveIntoPlace() error {
	for _, schema := range d.schemas {
		if err := store.IgnoreMissing(os.Rename(d.draft+schema, d.root+schema)); err != nil {
			return err
		}
	}
	if err := store.IgnoreMissing(os.Remove(d.draft)); err != nil {
		return err
	}
	var flushes errgroup.Group
	flushes.SetLimit(store.MostSyncs)
	flush := func(path string, _ fs.DirEntry, err error) error {
		flushes.Go(func() error { return store.Sync(path) })
		return err
	}
	var err error
	for _, schema := range d.schemas {
		err = errors.Join(err, filepath.WalkDir(d.root+schema, flush))
	}
	return errors.Join(err, flushes.Wait())
}

// abandon removes what the export wrote. The marker goes last, and stays if anything else does.
func (d *destination) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), d.stall)
	defer cancel()
	var written []string
	var err error
	if len(d.schemas) > 0 {
		written = append(written, d.root+manifestName)
	}
	for _, schema := range d.schemas {
		if d.files.Remote() {
			err = errors.Join(err, d.files.List(ctx, d.root+schema+"/", func(file store.File) { written = append(written, file.Path) }))
		} else {
			err = errors.Join(err, os.RemoveAll(d.root+schema), os.RemoveAll(d.draft))
		}
	}
	if errors.Join(err, d.files.Remove(ctx, written)) == nil {
		_ = d.files.Remove(ctx, []string{d.marker}) // the next export explains one that stays
	}
}
