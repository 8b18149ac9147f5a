package compaction

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// commits returns n files of one size, each from a commit of its own.
func commits(n int, rows int64) []File {
	return slices.Repeat([]File{{Rows: rows, Bytes: 40 * rows}}, n)
}

func numbered(files ...[]File) []File {
	all := slices.Concat(files...)
	for i := range all {
		all[i].Name = fmt.Sprint(i)
		if all[i].Added == 0 {
			all[i].Added = int64(i + 1)
		}
	}
	return all
}

func describe(groups []Group) string {
	var parts []string
	for _, g := range groups {
		parts = append(parts, g[0].Name+"-"+g[len(g)-1].Name)
	}
	return strings.Join(parts, " ")
}

func TestChoose(t *testing.T) {
	large := func(deleted, merges int64) []File {
		return []File{{Rows: 1e6, Bytes: 40e6, Deleted: deleted, Listed: deleted * (merges + 1) / 2}}
	}
	for name, c := range map[string]struct {
		files            []File
		paying, thorough string
	}{
		"no files":                {},
		"a fresh table":           {files: numbered(commits(3, 1e6))},
		"a few small commits":     {numbered(large(0, 0), commits(7, 1000)), "", "1-7"},
		"enough small commits":    {numbered(large(0, 0), commits(8, 1000)), "1-8", "1-8"},
		"a parallel copy":         {numbered(slices.Repeat([]File{{Added: 1, Rows: 1000}}, 8)), "", "0-7"},
		"an earlier merge waits":  {numbered(commits(1, 200_000), commits(8, 1000)), "1-8", "0-8"},
		"few rows, but wide":      {numbered(slices.Repeat([]File{{Rows: 1000, Bytes: 40 << 20}}, 8)), "", ""},
		"more than one file":      {numbered(commits(8, 400_000)), "5-7 0-4", "5-7 0-4"},
		"one large delete":        {numbered(large(400_000, 1)), "", "0-0"},
		"many small deletes":      {numbered(large(80_000, 200)), "0-0", "0-0"},
		"not yet repaid":          {numbered(large(50_000, 100)), "", "0-0"},
		"wide rows, a third dead": {numbered([]File{{Rows: 3000, Bytes: 96 << 20, Deleted: 1000, Listed: 5000}}), "0-0", "0-0"},
		"a trickle of deletes":    {numbered(large(1000, 1e6)), "", ""},
	} {
		for thorough, want := range map[bool]string{false: c.paying, true: c.thorough} {
			if got := describe(Policy{Thorough: thorough, MaxRows: 3e6}.Choose(c.files)); got != want {
				t.Errorf("%s, thorough %t: got %q, want %q", name, thorough, got, want)
			}
		}
	}
}

func TestABriefPolicyMakesSmallerFiles(t *testing.T) {
	for name, c := range map[string]struct {
		files        []File
		fileBytes    int64
		usual, brief string
	}{
		"the files of a copy":  {numbered(commits(2, 500_000), commits(8, 60_000)), 0, "0-9", "2-9"},
		"many middling files":  {numbered(commits(10, 100_000)), 0, "0-9", "0-4 5-9"},
		"a size of the user's": {numbered(commits(10, 100_000)), 128 << 20, "0-9", "0-9"},
	} {
		for brief, want := range map[bool]string{false: c.usual, true: c.brief} {
			if got := describe(Policy{Brief: brief, MaxRows: 3e6, FileBytes: c.fileBytes}.Choose(c.files)); got != want {
				t.Errorf("%s, brief %t: got %q, want %q", name, brief, got, want)
			}
		}
	}
}

func TestWholeWaitsUntilItPays(t *testing.T) {
	policy := Policy{MaxRows: 3e6}
	if got := describe(policy.Whole(numbered(commits(1, 1e6), commits(8, 10)))); got != "" {
		t.Errorf("a large table is rewritten for 80 rows: %s", got)
	}
	if got := describe(policy.Whole(numbered(commits(1, 100_000), commits(8, 10)))); got != "0-8" {
		t.Errorf("a small table: got %q", got)
	}
}

func TestAppendsKeepFilesAndRewritesFew(t *testing.T) {
	for _, rows := range []int64{1000, 20_000, 300_000} {
		var files []File
		var rewritten int64
		const steps = 2000
		for step := range int64(steps) {
			files = append(files, File{Name: fmt.Sprint(step), Added: step, Rows: rows, Bytes: 40 * rows})
			for _, g := range (Policy{MaxRows: 3e6}).Choose(files) {
				files = slices.DeleteFunc(files, func(f File) bool { return slices.Contains(g, f) })
				files = append(files, File{Name: g[0].Name, Added: step, Rows: g.Rows(), Bytes: 40 * g.Rows()})
				rewritten += g.Rows()
			}
			if limit := 2*fanIn + (step+1)*rows/(targetRows/4); int64(len(files)) > limit {
				t.Fatalf("%d files after %d commits of %d rows", len(files), step+1, rows)
			}
		}
		if times := rewritten / (steps * rows); times > 7 {
			t.Errorf("with commits of %d rows, each row was rewritten %d times", rows, times)
		}
	}
}

// Each of 200 syncs updates some rows all over a table, or appends as many. Rows take 40 bytes, and entries of lists 5.
func TestBytesWrittenPerByteChanged(t *testing.T) {
	for _, c := range []struct {
		rows, changed int64
		appends       bool
		// most limits the bytes written per byte changed, and mostFiles the table's files at any time.
		most, mostFiles int64
	}{
		{3_000_000, 1000, false, 29, 14},
		{3_000_000, 30_000, false, 7, 14},
		{30_000, 100, false, 14, 12},
		{3_000_000, 1000, true, 4, 14},
		{30_000, 100, true, 7, 12},
	} {
		files := numbered(commits(2, c.rows/2))
		var written, mostFiles int64
		for step := range int64(200) {
			live := Group(files).Live()
			for i := range files {
				if f := &files[i]; !c.appends && c.changed*f.live() >= live/2 {
					f.Deleted += (c.changed*f.live() + live/2) / live
					f.Listed += f.Deleted
					written += 5 * f.Deleted
				}
			}
			files = append(files, File{Name: fmt.Sprint("new", step), Added: 10 + step, Rows: c.changed, Bytes: 40 * c.changed})
			written += 40 * c.changed
			for _, g := range (Policy{MaxRows: 3e6}).Choose(files) {
				files = slices.DeleteFunc(files, func(f File) bool { return slices.Contains(g, f) })
				files = append(files, File{Name: g[0].Name, Added: 10 + step, Rows: g.Live(), Bytes: 40 * g.Live()})
				written += 40 * g.Live()
			}
			mostFiles = max(mostFiles, int64(len(files)))
		}
		if times := written / (200 * 40 * c.changed); times > c.most || mostFiles > c.mostFiles {
			t.Errorf("%+v: %d bytes per byte, and up to %d files", c, times, mostFiles)
		}
	}
}
