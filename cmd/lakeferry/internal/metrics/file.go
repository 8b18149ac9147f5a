package metrics

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// updateFile reads a textfile, changes its series and replaces it in one step. So values outlive the process, and the
// jobs of several pipelines can share the file.
func updateFile(path string, change func(series)) error {
	err := func() error {
		// The file itself is replaced, so it cannot carry the lock.
		folder, err := os.Open(filepath.Dir(path))
		if err != nil {
			return err
		}
		defer folder.Close()
		// Where the file system has no locks, the worst that happens is a lost update.
		_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX)
		s, err := readFile(path)
		if err != nil {
			return err
		}
		change(s)
		return prometheus.WriteToTextfile(path, registryOf(s))
	}()
	if err == nil {
		return nil
	}
	// The path is left out: if the flag's value was forgotten, it is SOURCE.
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fault.OfSetting(fault.MetricsUnavailable, term.MetricsFile, "cannot be written: %w", err).
		WithHint("give it a file of its own, such as lakeferry.prom, in a folder that exists and that this user may write to")
}

var errForeign = errors.New("it holds something other than lakeferry's metrics")

func readFile(path string) (series, error) {
	s := series{}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// A power failure can leave the file empty, cut short or filled with zeros. What can be read of it is kept.
	text = bytes.Trim(text, "\x00")
	if len(text) > 0 && !bytes.HasPrefix(text, []byte("# HELP lakeferry_")) {
		return nil, errForeign
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, _ := parser.TextToMetricFamilies(bytes.NewReader(text[:bytes.LastIndexByte(text, '\n')+1]))
	for _, metric := range All() {
		for _, sample := range families[metric.Name].GetMetric() {
			id := seriesID{metric: metric}
			for _, label := range sample.GetLabel() {
				switch label.GetName() {
				case "pipeline":
					id.pipeline = label.GetValue()
				case metric.Label:
					id.label = label.GetValue()
				}
			}
			s[id] = sample.GetGauge().GetValue() + sample.GetCounter().GetValue()
		}
	}
	return s, nil
}
