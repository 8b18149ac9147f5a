package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 4 << 20

// readText returns a file with LF line ends, and in UTF-8 if it starts with a byte order mark. Its error does not hold the path.
func readText(path string) (string, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		return "", inPath.Err
	}
	switch {
	case len(data) > maxFileSize:
		return "", errors.New("it is larger than 4 MiB")
	case len(data) >= 2 && (data[0] == 0 || data[1] == 0):
		return "", errors.New("it is neither UTF-8 nor UTF-16 with a byte order mark")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), err
}
