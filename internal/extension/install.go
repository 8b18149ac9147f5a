package extension

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// maxFileBytes is several times the largest extension. It keeps a broken mirror from filling the disk.
const maxFileBytes = 512 << 20

// Options says what Install takes from where.
type Options struct {
	// From is a folder, the URL of a mirror of DuckDB's repository, or "pypi". Empty means DuckDB's repository.
	From string
	// Dir is the folder to fill, in DuckDB's layout. Empty means DuckDB's own.
	Dir string
	// Names lists the extensions.
	Names []string
	// Check, if not nil, must accept each file. A new file is checked before it gets its place.
	Check func(ctx context.Context, path string) error
}

// File is an installed extension.
type File struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// Fetched is false if the file was there already.
	Fetched bool `json:"fetched"`
	// Pinned is false if DuckDB's signature is the only check of the file.
	Pinned bool `json:"pinned"`
}

// Install puts extensions into a folder, and keeps those that are there and match their pins. A file appears whole
// or not at all, so several installs may run at once. On failure it also returns the files that it finished.
//
// A file that differs from its pin is refused, unless it comes from DuckDB's own repository: DuckDB publishes fixed
// builds there under the same version, and its signature covers them.
func Install(ctx context.Context, options Options) ([]File, error) {
	for _, name := range options.Names {
		if !slices.Contains(known(), name) {
			return nil, fault.New(fault.Usage, fault.BadUsage, "lakeferry uses no extension %q", name).
				WithHint("choose from %s", strings.Join(Names(), ", "))
		}
	}
	dir := cmp.Or(options.Dir, DuckDBDir())
	if dir == "" {
		return nil, fault.New(fault.Usage, fault.BadUsage, "there is no home folder to keep extensions in").
			WithHint("name a folder with %s", term.ExtensionDir)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	from, err := parseOrigin(options.From)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, name := range options.Names {
		file, err := installOne(ctx, from, name, Path(dir, name), options)
		if err != nil {
			return files, err
		}
		files = append(files, file)
	}
	return files, nil
}

func installOne(ctx context.Context, from origin, name, path string, options Options) (File, error) {
	pin := pins[Platform()][name]
	if sum, err := hashFile(path); err == nil && (pin == "" || sum == pin) && options.check(ctx, path) == nil {
		return File{Name: name, Path: path, Pinned: sum == pin}, nil
	}

	// DuckDB derives an extension's entry point from its file name, so the draft has the final name in another folder.
	scratch, err := makeScratch(filepath.Dir(path))
	if err != nil {
		return File{}, unwritable(err)
	}
	defer os.RemoveAll(scratch)
	draft := filepath.Join(scratch, fileName(name))
	if err := fetch(ctx, from, name, draft); err != nil {
		return File{}, fault.New(fault.Retry, fault.ExtensionDownload, "cannot get %s from %s: %w", name, from, err).
			WithHint("try again, or choose another source with %s: pypi, a folder, or a mirror's URL", term.From)
	}
	sum, err := hashFile(draft)
	if err != nil {
		return File{}, err
	}
	if pin != "" && sum != pin && options.From != "" {
		return File{}, fault.New(fault.Act, fault.ExtensionChecksum, "%s from %s has SHA-256 %s, not the pinned %s", name, from, sum, pin).
			WithHint("it is damaged or another build than the one for DuckDB %s on %s: choose another source with %s",
				DuckDBVersion, Platform(), term.From)
	}
	if err := options.check(ctx, draft); err != nil {
		return File{}, err
	}
	// DuckDB's own note of where the previous file came from would be wrong for this one.
	if err := os.Remove(path + ".info"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return File{}, unwritable(err)
	}
	if err := os.Rename(draft, path); err != nil {
		return File{}, unwritable(err)
	}
	return File{Name: name, Path: path, Fetched: true, Pinned: sum == pin}, nil
}

func (o Options) check(ctx context.Context, path string) error {
	if o.Check == nil {
		return nil
	}
	return o.Check(ctx, path)
}

func makeScratch(parent string) (string, error) {
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, ".install-")
}

func unwritable(err error) error {
	return fault.New(fault.Act, fault.ExtensionDir, "cannot write to the extension folder: %w", err).
		WithHint("name a folder that you may write to with %s", term.ExtensionDir)
}

func fetch(ctx context.Context, from origin, name, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := from.copyTo(ctx, file, name); err != nil {
		return errors.Join(err, file.Close())
	}
	return errors.Join(file.Sync(), file.Close())
}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
