package config

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

const maxFileSize = 4 << 20

// readText reads a file in UTF-8 or UTF-16, and returns it in UTF-8 with LF line ends and no byte order mark.
// Its error does not hold the path.
func readText(path string) (string, error) {
	data, err := readLimited(path)
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = inPath.Err
	}
	// Without a mark, UTF-16 shows in the zero byte of its first character.
	if err == nil && len(data) >= 2 {
		switch {
		case bytes.HasPrefix(data, []byte{0xff, 0xfe}) || data[1] == 0:
			data, err = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Bytes(data)
		case bytes.HasPrefix(data, []byte{0xfe, 0xff}) || data[0] == 0:
			data, err = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Bytes(data)
		}
	}
	text := strings.TrimLeft(string(data), "\ufeff")
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), err
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errors.New("it is larger than 4 MiB")
	}
	return data, err
}
