package extension

import (
	"context"
	"os"
	"path/filepath"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// Find returns the absolute path of an extension's file. It looks in dir (which may be empty), in the folder
// "extensions" beside the program, and in DuckDB's own folder. Failing those, it downloads the file from DuckDB's
// repository into dir, or into DuckDB's folder if dir is empty.
func Find(ctx context.Context, name, dir string) (string, error) {
	if path := locate(name, dir); path != "" {
		return filepath.Abs(path)
	}
	files, err := Install(ctx, Options{Dir: dir, Names: []string{name}})
	if err != nil {
		settings := []string{term.From.Is("pypi")}
		if name == Azure {
			settings = append(settings, term.Azure.String())
		}
		return "", fault.New(fault.Act, fault.ExtensionMissing, "DuckDB extension %s is not installed: %w", name, err).
			WithHint("run %s with the same %s, if any; %s also takes a folder or a mirror's URL",
				term.InstallExtensions.With(settings...), term.ExtensionDir, term.From)
	}
	return files[0].Path, nil
}

// Present reports whether Find would find an extension without downloading it.
func Present(name, dir string) bool { return locate(name, dir) != "" }

// locate returns the path of the first file that Find's folders have for an extension, or "".
func locate(name, dir string) string {
	for _, folder := range []string{dir, besideProgram(), DuckDBDir()} {
		if info, err := os.Stat(Path(folder, name)); folder != "" && err == nil && info.Mode().IsRegular() {
			return Path(folder, name)
		}
	}
	return ""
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
