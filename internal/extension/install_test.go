package extension

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
)

const genuine = "the pinned build"

var ducklake = []string{"ducklake"}

// isolate pins genuine, empties HOME, and puts a server with these files in the place of DuckDB's repository.
func isolate(t *testing.T, files map[string]string) (url string) {
	t.Helper()
	url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, ok := files[r.URL.Path]; ok {
			fmt.Fprint(w, body)
		} else {
			http.NotFound(w, r)
		}
	})
	realPins := pins
	realRepository := duckDBRepository
	t.Cleanup(func() {
		pins = realPins
		duckDBRepository = realRepository
	})
	pins = map[string]map[string]string{Platform(): {"ducklake": fmt.Sprintf("%x", sha256.Sum256([]byte(genuine)))}}
	duckDBRepository = url
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PIP_INDEX_URL", url)
	return url
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func gzipped(t *testing.T, content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(content))
	must(t, err, w.Close())
	return packed.String()
}

func wheel(t *testing.T, content string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	w, err := archive.Create("duckdb_extension_ducklake/extensions/v1.5.5/ducklake.duckdb_extension")
	must(t, err)
	_, err = w.Write([]byte(content))
	must(t, err, archive.Close())
	return packed.String()
}

func folderWith(t *testing.T, name, content string) string {
	dir := t.TempDir()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	return dir
}

// wantOnly checks that dir holds ducklake with this content and no other file, or nothing if content is empty.
func wantOnly(t *testing.T, dir, content string) {
	t.Helper()
	var got string
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if path != Path(dir, "ducklake") {
			return fmt.Errorf("stray file %s", path)
		}
		data, err := os.ReadFile(path)
		got = string(data)
		return err
	}))
	if got != content {
		t.Errorf("the installed file holds %q, want %q", got, content)
	}
}

func wantFault(t *testing.T, err error, exit fault.Exit, code fault.Code) *fault.Error {
	t.Helper()
	f, ok := errors.AsType[*fault.Error](err)
	if !ok || f.Exit != exit || f.Code != code || f.Hint == "" {
		t.Fatalf("got %#v, want %s with exit code %d and a hint", err, code, exit)
	}
	return f
}

func TestInstallFromEachOrigin(t *testing.T) {
	file := Path("", "ducklake")
	files := map[string]string{
		"/" + file + ".gz":            gzipped(t, genuine),
		"/mirror/" + file + ".gz":     gzipped(t, genuine),
		"/unpacked/" + file:           genuine,
		"/duckdb-extension-ducklake/": "",
	}
	for platform, tag := range map[string]string{
		"linux_amd64": "manylinux2014_x86_64", "linux_arm64": "manylinux2014_aarch64",
		"osx_amd64": "macosx_11_0_x86_64", "osx_arm64": "macosx_11_0_arm64",
	} {
		for _, version := range []string{"1.5.50", "1.5.5"} {
			path := fmt.Sprintf("/files/duckdb_extension_ducklake-%s-py3-none-%s.whl", version, tag)
			files["/duckdb-extension-ducklake/"] += `<a href="..` + path + `#sha256=00">wheel</a>`
			if platform == Platform() && version == "1.5.5" {
				files[path] = wheel(t, genuine)
			}
		}
	}
	url := isolate(t, files)

	for name, from := range map[string]string{
		"DuckDB's repository": "",
		"mirror":              url + "/mirror/",
		"unpacked mirror":     url + "/unpacked",
		"pypi":                "pypi",
		"folder":              folderWith(t, file, genuine),
		"flat folder":         folderWith(t, "ducklake.duckdb_extension.gz", gzipped(t, genuine)),
	} {
		t.Run(name, func(t *testing.T) {
			dir := folderWith(t, file, "a damaged file")
			for _, fetched := range []bool{true, false} {
				got, err := Install(t.Context(), Options{From: from, Dir: dir, Names: ducklake})
				must(t, err)
				if want := (File{Name: "ducklake", Path: Path(dir, "ducklake"), Fetched: fetched, Pinned: true}); got[0] != want {
					t.Errorf("got %+v, want %+v", got[0], want)
				}
				wantOnly(t, dir, genuine)
			}
		})
	}
}

func TestOnlyDuckDBsRepositoryMayDifferFromThePin(t *testing.T) {
	url := isolate(t, map[string]string{"/" + Path("", "ducklake"): "another build"})
	dir := t.TempDir()
	_, err := Install(t.Context(), Options{From: url, Dir: dir, Names: ducklake})
	_ = wantFault(t, err, fault.Act, "extension_checksum")
	wantOnly(t, dir, "")

	files, err := Install(t.Context(), Options{Dir: dir, Names: ducklake})
	if err != nil || files[0].Pinned {
		t.Errorf("got %+v, %v", files, err)
	}
	wantOnly(t, dir, "another build")
}

func TestUnpinnedPlatformRestsOnTheCheck(t *testing.T) {
	url := isolate(t, map[string]string{"/" + Path("", "ducklake"): "another build"})
	pins = nil
	dir := t.TempDir()
	unsigned := errors.New("unsigned")
	options := Options{From: url, Dir: dir, Names: ducklake, Check: func(context.Context, string) error { return unsigned }}
	if _, err := Install(t.Context(), options); !errors.Is(err, unsigned) {
		t.Fatalf("got %v", err)
	}
	wantOnly(t, dir, "")

	options.Check = func(context.Context, string) error { return nil }
	if files, err := Install(t.Context(), options); err != nil || files[0].Pinned {
		t.Errorf("got %+v, %v", files, err)
	}
}

func TestInstallsMayOverlap(t *testing.T) {
	isolate(t, map[string]string{"/" + Path("", "ducklake"): genuine})
	dir := t.TempDir()
	var installs sync.WaitGroup
	for range 8 {
		installs.Go(func() {
			if _, err := Install(t.Context(), Options{Dir: dir, Names: ducklake}); err != nil {
				t.Error(err)
			}
		})
	}
	installs.Wait()
	wantOnly(t, dir, genuine)
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	isolate(t, nil)
	refusing := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	broken := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for _, server := range []string{refusing, broken} {
		host := strings.TrimPrefix(server, "http://")
		for _, form := range []string{
			"http://me:s3cret@%s", "http://s3cret@%s", "http://%s/s3cret/?token=s3cret", "http://me:s3cret%%zz@%s",
			"http://s3cret/x@%s", "ftp://me:s3cret@%s", "http:/me:s3cret@%s",
		} {
			url := fmt.Sprintf(form, host)
			t.Setenv("PIP_INDEX_URL", url)
			for _, from := range []string{url, "pypi"} {
				_, err := Install(t.Context(), Options{From: from, Names: ducklake})
				if err == nil || strings.Contains(err.Error(), "s3cret") {
					t.Errorf("%s as %s: %v", url, from, err)
				}
			}
		}
	}
}

func TestFindLooksBeforeItDownloads(t *testing.T) {
	isolate(t, map[string]string{"/" + Path("", "ducklake") + ".gz": gzipped(t, genuine)})
	find := func(dir, wantDir string) {
		t.Helper()
		if got, err := Find(t.Context(), "ducklake", dir); err != nil || got != Path(wantDir, "ducklake") {
			t.Errorf("got %s, %v; want the file in %s", got, err, wantDir)
		}
	}
	given := t.TempDir()
	find(given, given)
	wantOnly(t, given, genuine)
	find("", DuckDBDir())
	find(t.TempDir(), DuckDBDir())

	t.Cleanup(func() { must(t, os.RemoveAll(besideProgram())) })
	_, err := Install(t.Context(), Options{Dir: besideProgram(), Names: ducklake})
	must(t, err)
	find("", besideProgram())
	find(given, given)
}

func TestMissingExtensionNamesTheRemedy(t *testing.T) {
	isolate(t, nil)
	_, err := Find(t.Context(), "ducklake", "")
	if hint := wantFault(t, err, fault.Act, "extension_missing").Hint; !strings.Contains(hint, "InstallExtensions with From = pypi") {
		t.Errorf("the hint is %q", hint)
	}
}

func TestEveryPlatformPinsEveryExtension(t *testing.T) {
	for _, platform := range []string{"linux_amd64", "linux_arm64", "osx_amd64", "osx_arm64"} {
		for _, name := range Names() {
			if len(pins[platform][name]) != 2*sha256.Size {
				t.Errorf("%s has no pin on %s", name, platform)
			}
		}
	}
}
