package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// A Parquet file ends with its footer, the footer's length in four bytes, and the magic.
const trailerSize = int64(4 + len(magic))

var errNotParquet = errors.New("not a complete Parquet file")

// ReadFooter parses the footer of any Parquet file, and also returns the offset at which it starts.
func ReadFooter(file io.ReaderAt, size int64) (meta *metadata.FileMetaData, offset int64, err error) {
	end := size - trailerSize
	if end < 0 {
		return nil, 0, errNotParquet
	}
	var trailer [trailerSize]byte
	if _, err := file.ReadAt(trailer[:], end); err != nil {
		return nil, 0, err
	}
	offset = end - int64(binary.LittleEndian.Uint32(trailer[:]))
	if string(trailer[4:]) != magic || offset < int64(len(magic)) {
		return nil, 0, errNotParquet
	}
	encoded := make([]byte, end-offset)
	if _, err := file.ReadAt(encoded, offset); err != nil {
		return nil, 0, err
	}
	if meta, err = metadata.NewFileMetaData(encoded, nil); err != nil {
		return nil, 0, fmt.Errorf("parse the footer: %w", err)
	}
	return meta, offset, nil
}

// Tail returns the end of a file that has a footer.
func Tail(ctx context.Context, meta *metadata.FileMetaData) ([]byte, error) {
	encoded, err := meta.Serialize(ctx)
	if err != nil {
		return nil, fmt.Errorf("encode the footer: %w", err)
	}
	return appendTrailer(encoded), nil
}

func appendTrailer(footer []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...)
}
