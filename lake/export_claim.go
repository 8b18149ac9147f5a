package lake

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
)

// claim marks the destination if it is empty. It looks again afterwards, so that two exports cannot both go on.
func (d *destination) claim(ctx context.Context) error {
	if err := d.checkEmpty(ctx); err != nil {
		return err
	}
	if !isURL(d.root) {
		if err := os.MkdirAll(d.root, 0o777); err != nil {
			return unwritableDestination(err)
		}
	}
	err := d.put(ctx, d.marker, []byte("This export is still being written, or was interrupted. Do not read it.\n"))
	if err != nil && !isURL(d.root) {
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
			found, interrupted = true, interrupted || strings.HasPrefix(path, d.root+exportMarker)
		}
	}
	if isURL(d.root) {
		if err := d.files.listFiles(ctx, d.root, func(file storedFile) { see(file.path) }); err != nil {
			return err
		}
	} else {
		entries, err := os.ReadDir(d.root)
		if ignoreMissing(err) != nil {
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
	if isURL(d.root) {
		return d.root + path, nil
	}
	folder := d.root + path
	if movable {
		folder = d.draft + path
	}
	return folder, explain(os.MkdirAll(folder, 0o777))
}

// put makes a small file appear whole.
func (d *destination) put(ctx context.Context, path string, content []byte) error {
	if isURL(path) {
		return d.files.store.Put(ctx, path, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
	}
	draft := path + ".draft"
	if err := errors.Join(os.WriteFile(draft, content, 0o666), syncFile(draft)); err != nil {
		_ = os.Remove(draft) // it may never have been made
		return err
	}
	return os.Rename(draft, path)
}

// finish moves the tables into place, makes them durable, and only then declares the export whole.
func (d *destination) finish(ctx context.Context, result Exported) error {
	if !isURL(d.root) {
		for _, schema := range d.schemas {
			if err := ignoreMissing(os.Rename(d.draft+schema, d.root+schema)); err != nil {
				return err
			}
		}
		if err := ignoreMissing(os.Remove(d.draft)); err != nil {
			return err
		}
		for _, schema := range d.schemas {
			if err := filepath.WalkDir(d.root+schema, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, syncFile(path)) }); err != nil {
				return err
			}
		}
	}
	manifest, err := json.MarshalIndent(result, "", "  ")
	if err == nil {
		err = d.put(ctx, d.root+exportManifest, append(manifest, '\n'))
	}
	if err == nil {
		err = d.files.removeFiles(ctx, []string{d.marker})
	}
	if err == nil && !isURL(d.root) {
		err = syncFile(d.root)
	}
	return explain(err)
}

// abandon removes what the export wrote. The marker goes last, and stays if anything else does.
func (d *destination) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), d.files.opts.stall())
	defer cancel()
	var written []string
	var err error
	if len(d.schemas) > 0 {
		written = append(written, d.root+exportManifest)
	}
	for _, schema := range d.schemas {
		if isURL(d.root) {
			err = errors.Join(err, d.files.listFiles(ctx, d.root+schema+"/", func(file storedFile) { written = append(written, file.path) }))
		} else {
			err = errors.Join(err, os.RemoveAll(d.root+schema), os.RemoveAll(d.draft))
		}
	}
	if errors.Join(err, d.files.removeFiles(ctx, written)) == nil {
		_ = d.files.removeFiles(ctx, []string{d.marker}) // the next export explains one that stays
	}
}
