package extension

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Installed describes the file that Find would return for an extension. Path and Version are empty if there is none.
type Installed struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Path    string `json:"path"`
}

// List describes each of the extensions, and those for Azure, Vortex and Iceberg that are there. It loads and downloads nothing.
func List(dir string) []Installed {
	var list []Installed
	for _, name := range slices.Concat(Names(), []string{Azure, Vortex}, Iceberg()) {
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
