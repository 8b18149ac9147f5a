package release

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	// localLink has a group for a link's path and one for its anchor. A colon would make it a URL.
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	headingLine = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	for _, pattern := range []string{"*.md", "docs/*.md", "loader/testdata/*.md"} {
		pages, err := filepath.Glob(checkout.Path(pattern))
		if len(pages) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		for _, page := range pages {
			for _, link := range localLink.FindAllStringSubmatch(prose(t, page), -1) {
				target := page
				if link[1] != "" {
					target = filepath.Join(filepath.Dir(page), link[1])
				}
				if _, err := os.Stat(target); err != nil {
					t.Errorf("%s: %v", page, err)
				} else if link[2] != "" && !slices.Contains(anchors(t, target), link[2]) {
					t.Errorf("%s: %s has no heading for #%s", page, target, link[2])
				}
			}
		}
	}
}

// prose returns a page without its fenced blocks.
func prose(t *testing.T, path string) string { return fencedBlock.ReplaceAllString(read(t, path), "") }

// anchors returns the names by which GitHub links to a page's headings.
func anchors(t *testing.T, path string) []string {
	var names []string
	for _, heading := range headingLine.FindAllStringSubmatch(prose(t, path), -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}
