package vortex

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

const (
	// smallBytes is the size from which a file is left alone.
	smallBytes = 64 << 20
	// smallFiles is how many small files a table may gather. Each snapshot's view lists them all.
	smallFiles = 16
)

// Merge returns files as they are, unless many are small: it then writes the smallest to one new file, which
// comes last in the list that it returns. Nothing changes until that list is published. The old files stay for the
// snapshots that name them.
func Merge(ctx context.Context, l *lake.Lake, t lake.Table, files []lake.File) ([]lake.File, error) {
	chosen := choose(files)
	if len(chosen) == 0 {
		return files, nil
	}
	merged, err := Alter(ctx, l, t.Columns, t, chosen, lake.Alteration{})
	if err != nil {
		return nil, err
	}
	return append(slices.DeleteFunc(slices.Clone(files), func(f lake.File) bool { return slices.Contains(chosen, f) }), merged), nil
}

// choose takes the smaller half of the small files, and then each that is no larger than all taken so far. So a
// row is rewritten only when its file at least doubles, or is among the smallest.
func choose(files []lake.File) []lake.File {
	small := slices.DeleteFunc(slices.Clone(files), func(f lake.File) bool { return f.Path == "" || f.Bytes >= smallBytes })
	if len(small) < smallFiles {
		return nil
	}
	slices.SortStableFunc(small, func(a, b lake.File) int { return cmp.Compare(a.Bytes, b.Bytes) })
	var taken int64
	for i, f := range small {
		if i >= 2 && taken >= 4*smallBytes || i >= smallFiles/2 && f.Bytes > taken {
			return small[:i]
		}
		taken += f.Bytes
	}
	return small
}

// Alter writes the rows of files, which have the columns that a table had before an alteration, to one new file
// with the columns of t. Renaming alone needs no new file.
func Alter(ctx context.Context, l *lake.Lake, before []lake.Column, t lake.Table, files []lake.File, a lake.Alteration) (lake.File, error) {
	query, err := Select(ctx, l, lake.Table{Name: t.Name, Columns: before}, files)
	if err != nil {
		return lake.File{}, err
	}
	values := map[string]string{}
	for i, c := range before {
		if !slices.Contains(a.Drop, c.Name) {
			values[cmp.Or(a.Rename[c.Name], c.Name)] = "s." + lake.StagedColumn(i)
		}
	}
	for _, c := range a.Add {
		if c.Fill != nil {
			values[c.Name] = duck.Literal(*c.Fill)
		}
	}
	altered := lake.SelectAs(t, func(column int) string { return values[t.Columns[column].Name] })
	return WriteQuery(ctx, l, t, fmt.Sprintf("%s FROM (%s) s", altered, query))
}
