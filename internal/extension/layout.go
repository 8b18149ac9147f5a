// Package extension finds and installs the files of the DuckDB extensions that lakeferry loads. It does not link
// DuckDB, which checks each file's signature when it loads it.
package extension

import (
	"os"
	"path/filepath"
	"runtime"
)

// DuckDBVersion is the version that is linked in. An extension loads only into the version that it was built for.
const DuckDBVersion = "1.5.5"

// These extensions are installed on request. Azure is for a lake at az://, and Vortex for Vortex tables and exports.
const (
	Azure  = "azure"
	Vortex = "vortex"
)

// Iceberg returns the extensions that an export to Iceberg needs, in the order of loading. They are installed on request.
func Iceberg() []string { return []string{"avro", "iceberg"} }

// Names returns the extensions that an installation has.
func Names() []string { return []string{"ducklake", "sqlite_scanner", "postgres_scanner", "httpfs"} }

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
