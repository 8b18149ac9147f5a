package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
)

const (
	// smallVortexBytes is the size from which a file is left alone.
	smallVortexBytes = 64 << 20
	// smallVortexFiles is how many small files a table may gather. Each snapshot's view lists them all.
	smallVortexFiles = 16
)

// MergeVortex returns files as they are, unless many are small: it then writes the smallest to one new file, which
// comes last in the list that it returns. Nothing changes until that list is published. The old files stay for the
// snapshots that name them.
func (l *Lake) MergeVortex(ctx context.Context, t Table, files []VortexFile) ([]VortexFile, error) {
	chosen := chooseVortex(files)
	if len(chosen) == 0 {
		return files, nil
	}
	merged, err := l.AlterVortex(ctx, t.Columns, t, chosen, Alteration{})
	if err != nil {
		return nil, err
	}
	return append(slices.DeleteFunc(slices.Clone(files), func(f VortexFile) bool { return slices.Contains(chosen, f) }), merged), nil
}

// chooseVortex takes the smaller half of the small files, and then each that is no larger than all taken so far. So a
// row is rewritten only when its file at least doubles, or is among the smallest.
func chooseVortex(files []VortexFile) []VortexFile {
	small := slices.DeleteFunc(slices.Clone(files), func(f VortexFile) bool { return f.Path == "" || f.Bytes >= smallVortexBytes })
	if len(small) < smallVortexFiles {
		return nil
	}
	slices.SortStableFunc(small, func(a, b VortexFile) int { return cmp.Compare(a.Bytes, b.Bytes) })
	var taken int64
	for i, f := range small {
		if i >= 2 && taken >= 4*smallVortexBytes || i >= smallVortexFiles/2 && f.Bytes > taken {
			return small[:i]
		}
		taken += f.Bytes
	}
	return small
}

// AlterVortex writes the rows of files, which have the columns that a table had before an alteration, to one new file
// with the columns of t. Renaming alone needs no new file.
func (l *Lake) AlterVortex(ctx context.Context, before []Column, t Table, files []VortexFile, a Alteration) (VortexFile, error) {
	query, err := l.selectVortex(ctx, Table{Name: t.Name, Columns: before}, files)
	if err != nil {
		return VortexFile{}, err
	}
	values := map[string]string{}
	for i, c := range before {
		if !slices.Contains(a.Drop, c.Name) {
			values[cmp.Or(a.Rename[c.Name], c.Name)] = "s." + StagedColumn(i)
		}
	}
	for _, c := range a.Add {
		if c.Fill != nil {
			values[c.Name] = duck.Literal(*c.Fill)
		}
	}
	altered := selectStaged(t, func(column int) string { return values[t.Columns[column].Name] })
	return l.writeVortexFrom(ctx, t, fmt.Sprintf("(%s FROM (%s) s)", altered, query))
}
