// Package extension finds and installs the files of the DuckDB extensions that lakeferry loads. It does not link
// DuckDB, which checks each file's signature when it loads it.
package extension

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// DuckDBVersion is the version that is linked in. An extension loads only into the version that it was built for.
const DuckDBVersion = "1.5.5"

// These extensions are installed on request. Azure is for a lake at az://, and Vortex for Vortex tables and exports.
const (
	Azure  = "azure"
	Vortex = "vortex"
)

// Iceberg returns the extensions with which DuckDB reads Iceberg, in the order of loading. They are installed on request, for
// the user's own DuckDB.
func Iceberg() []string { return []string{"avro", "iceberg"} }

// Names returns the extensions that an installation has. Only a reader's DuckDB loads aws, to find its credentials.
func Names() []string {
	return []string{"ducklake", "sqlite_scanner", "postgres_scanner", "httpfs", "aws"}
}

func known() []string { return slices.Concat(Names(), []string{Azure, Vortex}, Iceberg()) }

// Platform returns DuckDB's name for this system, such as linux_amd64.
func Platform() string {
	system := runtime.GOOS
	if system == "darwin" {
		system = "osx"
	}
	return system + "_" + runtime.GOARCH
}

// Path returns where a folder in DuckDB's layout keeps an extension.
func Path(dir, name string) string {
	return filepath.Join(dir, "v"+DuckDBVersion, Platform(), fileName(name))
}

// DuckDBDir returns the folder that DuckDB itself installs into, or "" if there is no home folder.
func DuckDBDir() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".duckdb", "extensions")
}

func fileName(name string) string { return name + ".duckdb_extension" }

// Find returns the absolute path of an extension's file. It looks in dir (which may be empty), in the folder
// "extensions" beside the program, and in DuckDB's own folder. Failing those, it downloads the file from DuckDB's
// repository into dir, or into DuckDB's folder if dir is empty.
func Find(ctx context.Context, name, dir string) (string, error) {
	if path := locate(name, dir); path != "" {
		return filepath.Abs(path)
	}
	files, err := Install(ctx, Options{Dir: dir, Names: []string{name}})
	if err != nil {
		settings := []string{term.From.Is("pypi")}
		if name == Azure {
			settings = append(settings, term.Azure.String())
		}
		return "", fault.New(fault.Act, fault.ExtensionMissing, "DuckDB extension %s is not installed: %w", name, err).
			WithHint("run %s with the same %s, if any; %s also takes a folder or a mirror's URL",
				term.InstallExtensions.With(settings...), term.ExtensionDir, term.From)
	}
	return files[0].Path, nil
}

// Present reports whether Find would find an extension without downloading it.
func Present(name, dir string) bool { return locate(name, dir) != "" }

// locate returns the path of the first file that Find's folders have for an extension, or "".
func locate(name, dir string) string {
	for _, folder := range []string{dir, besideProgram(), DuckDBDir()} {
		if info, err := os.Stat(Path(folder, name)); folder != "" && err == nil && info.Mode().IsRegular() {
			return Path(folder, name)
		}
	}
	return ""
}

func besideProgram() string {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return ""
	}
	return filepath.Join(filepath.Dir(program), "extensions")
}

// Installed describes the file that Find would return for an extension. Path and Version are empty if there is none.
type Installed struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Path    string `json:"path"`
}

// List describes each of the extensions, and those for Azure, Vortex and Iceberg that are there. It loads and downloads nothing.
func List(dir string) []Installed {
	var list []Installed
	for _, name := range known() {
		found := Installed{Name: name}
		if path := locate(name, dir); path != "" {
			found.Path, _ = filepath.Abs(path) // The working directory exists, since a file was found through it.
			found.Version = fileVersion(found.Path)
		}
		if slices.Contains(Names(), name) || found.Path != "" {
			list = append(list, found)
		}
	}
	return list
}

// fileVersion reads the footer of an extension file: eight fields of 32 bytes, then a signature of 256. The fifth
// field is the extension's version, and the eighth the footer's own.
func fileVersion(path string) string {
	const unknown = "unknown"
	file, err := os.Open(path)
	if err != nil {
		return unknown
	}
	defer file.Close()
	var footer [256]byte
	if _, err := file.Seek(-512, io.SeekEnd); err != nil {
		return unknown
	}
	field := func(i int) string { return string(bytes.TrimRight(footer[32*i:32*i+32], "\x00")) }
	if _, err := io.ReadFull(file, footer[:]); err != nil || field(7) != "4" {
		return unknown
	}
	return field(4)
}
