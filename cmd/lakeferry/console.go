package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/metrics"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

// console is where a command's output goes: results to stdout, all else to stderr.
type console struct {
	stdout, stderr io.Writer
	json           bool
	logFormat      string
	// printedJSON keeps a failure from adding a second object to a result that already holds the error.
	printedJSON bool

	// pipeline is set for one of several pipelines, and crowded if they write to the terminal at the same time.
	pipeline string
	crowded  bool

	// monitor is nil without metrics. report is the result of a sync, for it.
	monitor *metrics.Monitor
	report  loader.Report
}

// logger writes lines to stderr.
func (c *console) logger() *slog.Logger {
	log := slog.New(slog.NewTextHandler(c.stderr, nil))
	if c.logFormat == "json" {
		log = slog.New(slog.NewJSONHandler(jsonWriter{c.stderr}, &slog.HandlerOptions{ReplaceAttr: inSeconds}))
	}
	if c.pipeline != "" {
		log = log.With("pipeline", c.pipeline)
	}
	return log
}

func inSeconds(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindDuration {
		return slog.Float64(attr.Key, attr.Value.Duration().Seconds())
	}
	return attr
}

// jsonWriter takes one whole document with each write.
type jsonWriter struct{ out io.Writer }

func (w jsonWriter) Write(document []byte) (int, error) {
	if _, err := io.WriteString(w.out, escapeJSON(string(document))); err != nil {
		return 0, err
	}
	return len(document), nil
}

func (c *console) printJSON(result any) error {
	c.printedJSON = true
	encoder := json.NewEncoder(jsonWriter{c.stdout})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// print writes a command's result: the object under --json, and else the text.
func (c *console) print(object any, text string) error {
	if c.json {
		return c.printJSON(object)
	}
	_, err := io.WriteString(c.stdout, text)
	return err
}

// width is 0 unless results go to a terminal.
func (c *console) width() int { return terminalWidth(c.stdout) }

func asFailure(ctx context.Context, err error) *loader.Error {
	if failure, ok := errors.AsType[*loader.Error](err); ok {
		return failure
	}
	f := fault.Classify(ctx, err)
	return &loader.Error{Code: string(f.Code), Message: f.Message, Hint: f.Hint, ExitCode: int(f.Exit)}
}

func (c *console) printFailure(failure *loader.Error) {
	if c.logFormat == "json" {
		c.logger().Error(failure.Message, "code", failure.Code, "hint", failure.Hint, "exit_code", failure.ExitCode)
	} else {
		message := strings.TrimPrefix(c.pipeline+": ", ": ") + oneLine(failure.Message)
		fmt.Fprintf(c.stderr, "error: %s\nhint:  %s\n", message, oneLine(failure.Hint))
	}
	if c.json && !c.printedJSON {
		// If stdout is broken too, the lines above and the exit code are all that can be said.
		_ = c.printJSON(loader.Report{Status: "failed", Warnings: []string{}, Tables: []loader.TableReport{}, Error: failure})
	}
}

// watch directs a run's log and progress to stderr, until stop is called.
func (c *console) watch(config *loader.Config) (stop func()) {
	if c.logFormat == "text" || c.logFormat == "json" || c.crowded || terminalWidth(c.stderr) == 0 || os.Getenv("TERM") == "dumb" {
		config.Logger = c.logger()
		return func() {}
	}
	display := newDisplay(c.stderr)
	config.Logger = slog.New(displayHandler{display: display})
	config.Progress = display.update
	if config.Follow {
		config.Observe = display.following
	}
	return display.close
}

// terminalWidth is 0 if w is not a terminal.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}
