package lake

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/fault"
)

// defaultPartBytes limits the records that wait in one local file for their upload. A view, which is copied in one
// piece, could otherwise fill the disk.
const defaultPartBytes = 512 << 20

// writeParts writes records for a store or a layout as several files, if they are many.
func (l *Lake) writeParts(ctx context.Context, t Table, records array.RecordReader) (File, error) {
	var whole File
	for part := (&partReader{RecordReader: records}); !part.ended; {
		part.left = l.partBytes
		file, err := l.writeRecords(ctx, t, part)
		if err != nil {
			l.abandon(whole, err)
			return File{}, err
		}
		whole = whole.and(file)
	}
	return whole, nil
}

// abandon removes the parts that were written before an error, unless that would only wait for the store again.
func (l *Lake) abandon(parts File, cause error) {
	if !hasCode(cause, fault.StoreUnreachable) {
		l.Discard([]File{parts})
	}
}

// and returns a file that has the parts of both.
func (f File) and(more File) File {
	rows := f.Rows + more.Rows
	for _, path := range pathsOf([]File{more}) {
		f = File{Path: path, rest: new(f)}
	}
	f.Rows = rows
	return f
}

// Parts returns files of one path each, which together stand for f. The first has all of its rows.
func (f File) Parts() []File {
	var parts []File
	for _, path := range pathsOf([]File{f}) {
		parts, f.Rows = append(parts, File{Path: path, Rows: f.Rows}), 0
	}
	return parts
}

// pathsOf returns the paths of all the files' parts, in the order in which they were written.
func pathsOf(files []File) []string {
	var paths []string
	for _, file := range files {
		first := len(paths)
		for part := &file; part != nil && part.Path != ""; part = part.rest {
			paths = append(paths, part.Path)
		}
		slices.Reverse(paths[first:])
	}
	return paths
}

// partReader pauses a reader after some bytes.
type partReader struct {
	array.RecordReader
	left  int64
	ended bool
}

func (p *partReader) Next() bool {
	if p.left <= 0 || p.ended {
		return false
	}
	if p.ended = !p.RecordReader.Next(); !p.ended {
		for _, column := range p.RecordBatch().Columns() {
			p.left -= int64(column.Data().SizeInBytes())
		}
	}
	return !p.ended
}
