package icetable

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
)

// A table's files lie in one folder. Each but the metadata files and the hint carries the sequence number of the snapshot
// that wrote it. A manifest and a twin also carry a digest of what they are made from, by which a later snapshot finds them.

const (
	hintName = "version-hint.text"

	listKind     = "list.avro"
	manifestKind = "manifest.avro"
	// twinKind does not end in .parquet, because DuckLake takes such a file for an orphan if its catalog does not know it.
	twinKind = "deletes"
)

func (t *Table) folder() string { return t.location + "metadata/" }

// MetadataFile is the path of a version of the metadata of the table in a location.
func MetadataFile(location string, version int) string {
	return fmt.Sprintf("%smetadata/v%d.metadata.json", location, version)
}

func (t *Table) newPath(sequence int64, digest, kind string) string {
	return fmt.Sprintf("%slakeferry-%d-%s-%s", t.folder(), sequence, digest, kind)
}

// ownFile is what the name of one of the table's files says. A metadata file has only a version.
type ownFile struct {
	path         string
	version      int
	sequence     int64
	digest, kind string
}

// ownName also matches what a store leaves of a file that a killed process was writing.
var ownName = regexp.MustCompile(`^(?:v(\d+)\.metadata\.json|lakeferry-(\d+)-([0-9a-f]+)-([a-z.]+?))(\.draft)?$`)

func parseName(file string) (f ownFile, ok bool) {
	match := ownName.FindStringSubmatch(path.Base(file))
	if match == nil {
		return f, false
	}
	f = ownFile{path: file, digest: match[3], kind: match[4] + match[5]}
	// The one that is absent stays 0.
	f.version, _ = strconv.Atoi(match[1])
	f.sequence, _ = strconv.ParseInt(match[2], 10, 64)
	return f, true
}

func digestIn(file string) string {
	f, _ := parseName(file)
	return f.digest
}
