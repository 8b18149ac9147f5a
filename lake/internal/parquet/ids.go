package parquet

import (
	"context"
	"os"

	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// Field is a column of a file, with its field id and that of its values. They differ for a list, and are 0 if it has none.
type Field struct {
	Name     string
	ID, Leaf int32
	List     bool
}

// FirstStrayID is for the columns of a file that its table does not have, since some readers refuse a file in which only
// some have an id. It is far from the ids of a table's columns, and from those that DuckLake and Iceberg reserve.
const FirstStrayID = 1 << 30

// Fields lists a file's columns. It returns false if one is nested deeper than a list of values.
func Fields(meta *metadata.FileMetaData) (fields []Field, flat bool) {
	flat = walk(meta, func(name string, id, leaf **int32) {
		field := Field{Name: name, List: id != leaf}
		if *id != nil && *leaf != nil {
			field.ID = **id
			field.Leaf = **leaf
		}
		fields = append(fields, field)
	})
	return fields, flat
}

// walk visits the places of the ids of each column, up to the first that is nested too deeply.
func walk(meta *metadata.FileMetaData, visit func(name string, id, leaf **int32)) (flat bool) {
	// The first element of a schema is its root. A list is three elements: itself, its repetition and its values.
	for rest := meta.FileMetaData.Schema[1:]; len(rest) > 0; {
		leaf := 0
		if rest[0].GetNumChildren() > 0 {
			leaf = 2
			if len(rest) < 3 || rest[0].GetNumChildren() != 1 || rest[1].GetNumChildren() != 1 || rest[2].GetNumChildren() > 0 ||
				int(rest[1].GetRepetitionType()) != repeated {
				return false
			}
		}
		visit(rest[0].Name, &rest[0].FieldID, &rest[leaf].FieldID)
		rest = rest[leaf+1:]
	}
	return true
}

// Number returns the edit that gives a file's columns the ids that number has for their names. A file that is not flat stays as
// it is, and number is not called.
func Number(number func(fields []Field) []Field) Edit {
	return func(meta *metadata.FileMetaData) (changed bool, _ error) {
		old, flat := Fields(meta)
		if !flat {
			return false, nil
		}
		rest := number(old)
		walk(meta, func(_ string, id, leaf **int32) {
			*id = nil
			*leaf = nil
			if rest[0].ID != 0 {
				// They are one place unless the column is a list.
				*leaf = new(rest[0].Leaf)
				*id = new(rest[0].ID)
			}
			rest = rest[1:]
		})
		return true, nil
	}
}

// Edit changes a footer in memory.
type Edit func(*metadata.FileMetaData) (changed bool, err error)

// EditFooter rewrites the footer of a local file in place, and does not sync. Nothing before it moves, so its offsets stay true.
func EditFooter(ctx context.Context, path string, edits ...Edit) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	meta, offset, err := ReadFooter(file, info.Size())
	if err != nil {
		return err
	}
	dirty := false
	for _, edit := range edits {
		changed, err := edit(meta)
		if err != nil {
			return err
		}
		dirty = dirty || changed
	}
	if !dirty {
		return nil
	}
	encoded, err := Tail(ctx, meta)
	if err != nil {
		return err
	}
	if _, err := file.WriteAt(encoded, offset); err != nil {
		return err
	}
	return file.Truncate(offset + int64(len(encoded)))
}
