package extension

import (
	"context"
	"os"
	"path/filepath"

	"github.com/lakeferry/lakeferry/fault"
)

// Find returns the absolute path of an extension's file. It looks in dir (which may be empty), in the folder
// "extensions" beside the program, and in DuckDB's own folder. Failing those, it downloads the file from DuckDB's
// repository into dir, or into DuckDB's folder if dir is empty.
func Find(ctx context.Context, name, dir string) (string, error) {
	for _, folder := range []string{dir, besideProgram(), DuckDBDir()} {
		if folder == "" {
			continue
		}
		if info, err := os.Stat(Path(folder, name)); err == nil && info.Mode().IsRegular() {
			return filepath.Abs(Path(folder, name))
		}
	}
	files, err := Install(ctx, Options{Dir: dir, Names: []string{name}})
	if err != nil {
		flags := "--from pypi"
		if name == Azure {
			flags += " --azure"
		}
		return "", fault.New(fault.Act, fault.ExtensionMissing, "DuckDB extension %s is not installed: %w", name, err).
			WithHint("run `lakeferry extensions install %s` with the same --extension-dir, if any; --from also takes a folder or a mirror's URL", flags)
	}
	return files[0].Path, nil
}

func besideProgram() string {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return ""
	}
	return filepath.Join(filepath.Dir(program), "extensions")
}
