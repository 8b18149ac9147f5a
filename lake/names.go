package lake

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/lakeferry/lakeferry/internal/duck"
)

func newFileID() string { return uuid.Must(uuid.NewV7()).String() }

// A series is the files of one write, whose ids differ only in the number at their end.
type series struct {
	stem  string
	files int
}

// stemBytes leaves four digits of an id for the number.
const stemBytes = 32

func (s *series) nextID() string {
	if s.files%(1<<16) == 0 {
		*s = series{stem: newFileID()[:stemBytes]}
	}
	s.files++
	return fmt.Sprintf("%s%04x", s.stem, s.files-1)
}

const (
	// leastSeries is the fewest files for which a wildcard is worth trying.
	leastSeries = 8
	// namesPerFile limits the size of a folder that is searched for each file that a wildcard stands for.
	namesPerFile = 100
)

// patterns returns SQL literals that match just the files at some paths, which this lake's owner has finished.
//
// DuckLake runs a query of 2 ms for each pattern that it is given, so a whole series in a local folder gets a wildcard.
func (l *Lake) patterns(folder string, paths []string) (patterns []string) {
	stemEnd := len(folder) + len(l.filePrefix()) + stemBytes
	for len(paths) > 0 {
		stem := paths[0][:min(stemEnd, len(paths[0]))]
		n := 1
		for n < len(paths) && strings.HasPrefix(paths[n], stem) {
			n++
		}
		if n >= leastSeries && isWholeSeries(folder, stem, paths[:n]) {
			patterns = append(patterns, duck.Literal(stem+"*"))
		} else {
			for _, path := range paths[:n] {
				patterns = append(patterns, duck.Glob(path))
			}
		}
		paths = paths[n:]
	}
	return patterns
}

// isWholeSeries reports whether a wildcard after stem is cheap, and yields just those paths as they are spelled.
func isWholeSeries(folder, stem string, paths []string) bool {
	if !filepath.IsAbs(folder) || folder != filepath.Dir(stem)+"/" || strings.ContainsAny(stem, `*?[\`) {
		return false
	}
	dir, err := os.Open(folder)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Readdirnames(namesPerFile * len(paths))
	if err != nil || len(names) == namesPerFile*len(paths) {
		return false
	}
	var found []string
	for _, name := range names {
		if strings.HasPrefix(name, stem[len(folder):]) {
			found = append(found, folder+name)
		}
	}
	slices.Sort(found)
	return slices.Equal(found, paths)
}
