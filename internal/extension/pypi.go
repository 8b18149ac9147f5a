package extension

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"html"
	"io"
	"net/url"
	"path"
	"regexp"
	"strings"
)

var (
	linkPattern = regexp.MustCompile(`(?i)href\s*=\s*["']([^"']+)["']`)

	wheelTags = map[string]*regexp.Regexp{
		"linux_amd64":   regexp.MustCompile(`manylinux\w*_x86_64\.whl$`),
		"linux_arm64":   regexp.MustCompile(`manylinux\w*_aarch64\.whl$`),
		"osx_amd64":     regexp.MustCompile(`macosx\w*_x86_64\.whl$`),
		"osx_arm64":     regexp.MustCompile(`macosx\w*_arm64\.whl$`),
		"windows_amd64": regexp.MustCompile(`win_amd64\.whl$`),
	}
)

// packageIndex is a Python package index (PEP 503). Its duckdb-extension-* wheels hold DuckDB's signed files.
// Nothing else in a wheel is read or run.
type packageIndex struct{ base *url.URL }

func (p packageIndex) String() string { return withoutSecrets(p.base) }

func (p packageIndex) copyTo(ctx context.Context, w io.Writer, name string) error {
	address, err := p.findWheel(ctx, name)
	if err != nil {
		return err
	}
	var wheel bytes.Buffer
	if err := download(ctx, address, func(body io.Reader, _ *url.URL) error { return copyBounded(&wheel, body) }); err != nil {
		return err
	}
	archive, err := zip.NewReader(bytes.NewReader(wheel.Bytes()), int64(wheel.Len()))
	if err != nil {
		return err
	}
	file, err := archive.Open(path.Join("duckdb_extension_"+name, "extensions", "v"+DuckDBVersion, fileName(name)))
	if err != nil {
		return err
	}
	defer file.Close()
	return copyBounded(w, file)
}

func (p packageIndex) findWheel(ctx context.Context, name string) (*url.URL, error) {
	project := "duckdb-extension-" + strings.ReplaceAll(name, "_", "-")
	var page strings.Builder
	var pageURL *url.URL
	err := download(ctx, p.base.JoinPath(project+"/"), func(body io.Reader, final *url.URL) error {
		pageURL = final
		return copyBounded(&page, body)
	})
	if err != nil {
		return nil, err
	}
	prefix := "duckdb_extension_" + name + "-" + DuckDBVersion + "-"
	tag := wheelTags[Platform()]
	for _, match := range linkPattern.FindAllStringSubmatch(page.String(), -1) {
		link, err := pageURL.Parse(html.UnescapeString(match[1]))
		if err != nil || tag == nil || !strings.HasPrefix(path.Base(link.Path), prefix) || !tag.MatchString(link.Path) {
			continue
		}
		// A private index wants its credentials for its files too. No other host gets them.
		if link.User == nil && link.Scheme == p.base.Scheme && link.Host == p.base.Host {
			link.User = p.base.User
		}
		return link, nil
	}
	return nil, fmt.Errorf("it has no wheel of %s %s for %s", project, DuckDBVersion, Platform())
}
