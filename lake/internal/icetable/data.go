package icetable

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// inspected is a new data file.
type inspected struct {
	described
	// unnumbered holds its columns with their true ids, if it has none of its own.
	unnumbered []parquet.Field
	// misleading is set if a reader would not find its columns by their ids.
	misleading bool
}

// addData reads the footers of the new data files, and makes sure that a reader gets the right values from all files.
func (c *commit) addData(ctx context.Context) error {
	files := c.newFiles(iceberg.ManifestContentData)
	// Where files disagree on what a name means, the smaller ones are written again.
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Compare(b.Bytes, a.Bytes) })
	found := make([]inspected, len(files))
	err := each(ctx, len(files), func(ctx context.Context, i int) (err error) {
		found[i], err = c.inspect(ctx, files[i])
		return err
	})
	if err != nil {
		return err
	}
	c.rowByRow = c.rowByRow && len(files) < len(c.content.Files)
	var outdated []string
	var infinite []meta.Column
	for i, f := range found {
		if f.misleading || c.lacksDefault(f.entry) || !c.mapping.admit(f.unnumbered) {
			outdated = append(outdated, files[i].Path)
			continue
		}
		c.added[files[i].Path] = f.entry
		c.rowByRow = c.rowByRow || !f.plain
		infinite = append(infinite, slices.DeleteFunc(f.infinite, func(column meta.Column) bool { return slices.Contains(infinite, column) })...)
	}
	if len(infinite) > 0 && c.content.Check != nil {
		if err := c.content.Check(ctx, infinite); err != nil {
			return err
		}
	}
	// A new column changes the digest of every manifest, so all entries have been read.
	for _, f := range c.content.Files {
		if entry := c.earlier[f.Path]; entry != nil && c.lacksDefault(entry.DataFile()) {
			outdated = append(outdated, f.Path)
		}
	}
	if len(outdated) > 0 {
		return &OutdatedError{outdated}
	}
	return nil
}

func (c *commit) lacksDefault(file iceberg.DataFile) bool {
	sizes := file.ColumnSizes()
	return slices.ContainsFunc(c.content.Columns, func(column meta.Column) bool {
		_, has := sizes[int(column.Leaf())]
		return column.Filled && !has
	})
}

func (c *commit) inspect(ctx context.Context, file File) (found inspected, err error) {
	footer, err := c.table.files.Footer(ctx, file.Path, file.Bytes)
	if err != nil {
		return found, fmt.Errorf("read the footer of %q: %w", file.Path, err)
	}
	fields, flat := parquet.Fields(footer)
	if !flat {
		return inspected{misleading: true}, nil
	}
	byID := map[int32]meta.Column{}
	for _, column := range c.content.Columns {
		byID[column.ID] = column
	}
	numbered := slices.ContainsFunc(fields, func(f parquet.Field) bool { return f.ID != 0 })
	columns := make([]meta.Column, len(fields))
	for i, field := range fields {
		id := field.ID
		if file.Names != nil {
			id = file.Names[duck.Fold(field.Name)]
		}
		columns[i] = byID[id]
		switch {
		case !numbered:
			found.unnumbered = append(found.unnumbered, parquet.Field{Name: field.Name, ID: id, List: field.List})
		case field.ID != id && (id != 0 || field.ID < parquet.FirstStrayID), columns[i].ID != 0 && field.Leaf != columns[i].Leaf():
			found.misleading = true
		}
	}
	found.described, err = describe(file, footer, columns)
	return found, err
}

// pathID is Iceberg's id of the column of a twin that holds the path of the data file.
const pathID = 2147483546

// TwinColumns is the option with which DuckDB gives the columns file_path and pos the ids that Iceberg has for them.
var TwinColumns = fmt.Sprintf("FIELD_IDS {file_path: %d, pos: %d}", pathID, pathID-1)

// addTwins writes each new list of deleted rows again. DuckLake's have other field ids, which Iceberg's Java library goes by.
func (c *commit) addTwins(ctx context.Context) error {
	files := c.newFiles(iceberg.ManifestContentDeletes)
	twins := make([]iceberg.DataFile, len(files))
	err := each(ctx, len(files), func(ctx context.Context, i int) (err error) {
		twins[i], err = c.writeTwin(ctx, files[i])
		return err
	})
	for i, f := range files {
		c.added[twinDigest(f)] = twins[i]
	}
	return err
}

func (c *commit) writeTwin(ctx context.Context, file File) (iceberg.DataFile, error) {
	path := c.table.newPath(c.snapshot.SequenceNumber, twinDigest(file), twinKind)
	var rows int64
	size, err := c.table.files.Make(ctx, path, func(local string) (keep bool, err error) {
		rows, err = c.content.WriteDeletes(ctx, file, local)
		return true, err
	})
	if err != nil {
		return nil, err
	}
	builder, err := newDataFile(iceberg.EntryContentPosDeletes, path, rows, size)
	if err != nil {
		return nil, err
	}
	// Equal bounds tell a reader that the twin is for this one file.
	bound := map[int][]byte{pathID: []byte(file.Path)}
	return builder.LowerBoundValues(bound).UpperBoundValues(bound).Build(), nil
}
