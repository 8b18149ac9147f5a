package extension

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// duckDBRepository is a variable so that tests can point it at loopback.
var duckDBRepository = "https://extensions.duckdb.org"

// origin is a place that has extensions.
type origin interface {
	// copyTo writes the extension's file, unpacked.
	copyTo(ctx context.Context, w io.Writer, name string) error
	// String names the place without its credentials.
	String() string
}

func parseOrigin(from string) (origin, error) {
	switch {
	case from == "pypi":
		index, err := parseURL("PIP_INDEX_URL", cmp.Or(os.Getenv("PIP_INDEX_URL"), "https://pypi.org/simple"))
		return packageIndex{index}, err
	case from == "" || strings.Contains(from, "://"):
		base, err := parseURL(term.From.String(), cmp.Or(from, duckDBRepository))
		return repository{base}, err
	}
	// The value is not repeated: it may be a URL with a password and a mistyped scheme.
	if info, err := os.Stat(from); err != nil || !info.IsDir() {
		return nil, fault.New(fault.Usage, fault.BadUsage, "%s names no folder, and is neither a URL nor pypi", term.From).
			WithHint("give a folder that holds %s, an http or https URL, or the word pypi", Path("", "ducklake"))
	}
	return folder(from), nil
}

// repository is DuckDB's extension repository or a mirror of it.
type repository struct{ base *url.URL }

func (r repository) String() string { return withoutSecrets(r.base) }

func (r repository) copyTo(ctx context.Context, w io.Writer, name string) error {
	file := filepath.ToSlash(Path("", name))
	err := download(ctx, r.base.JoinPath(file+".gz"), func(body io.Reader, _ *url.URL) error { return gunzip(w, body) })
	if errors.Is(err, errNotFound) {
		err = download(ctx, r.base.JoinPath(file), func(body io.Reader, _ *url.URL) error { return copyBounded(w, body) })
	}
	return err
}

// folder holds extensions in DuckDB's layout or side by side, gzipped or not.
type folder string

func (f folder) String() string { return string(f) }

func (f folder) copyTo(_ context.Context, w io.Writer, name string) error {
	nested := Path(string(f), name)
	flat := filepath.Join(string(f), fileName(name))
	for _, path := range []string{nested, nested + ".gz", flat, flat + ".gz"} {
		if err := copyFile(w, path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return fmt.Errorf("it holds neither %s nor %s", Path("", name), fileName(name))
}

func copyFile(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if strings.HasSuffix(path, ".gz") {
		return gunzip(w, file)
	}
	return copyBounded(w, file)
}

func gunzip(w io.Writer, r io.Reader) error {
	unpacked, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	return copyBounded(w, unpacked)
}
