package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fleet"
)

// showsFleet reports whether a command line is a status that has a Temporal server, and names no single pipeline.
func (c *call) showsFleet() bool {
	return c.command.name() == "status" && len(c.args) == 0 && c.settings.Temporal.Address != "" && c.settings.Loader.Name == ""
}

// showFleet takes the names of the pipelines that should be scheduled from the file.
func showFleet(ctx context.Context, c *call) error {
	if err := c.readKeys(c.file.Top, func(s config.Setting) bool { return s.Name == "max-lag" }); err != nil {
		return err
	}
	client, err := c.dial(ctx, c.out.logger())
	if err != nil {
		return err
	}
	defer client.Close()
	report, err := client.Status(ctx, c.file.Names())
	if err != nil {
		return err
	}
	if err = report.Problem(c.settings.MaxLag); err != nil {
		report.Status = "failed"
		report.Error = asFailure(ctx, err)
	}
	if c.out.json {
		return cmp.Or(err, c.out.printJSON(report))
	}
	return cmp.Or(err, printFleet(c.out.stdout, report))
}

func printFleet(w io.Writer, report fleet.Report) error {
	var rows [][]string
	var failures []string
	for _, s := range report.Schedules {
		last := "-"
		lag := "-"
		if s.LastStatus != "" {
			last = s.LastStatus + " at " + moment(s.LastAt)
		}
		if s.LagSeconds != nil {
			lag = span(max(*s.LagSeconds, 1))
		}
		rows = append(rows, []string{s.Pipeline, s.Kind, span(s.EverySeconds), s.State, lag, last})
		if e := s.LastError; e != nil {
			failures = append(failures, fmt.Sprintf("%s: %s: %s; %s", s.Pipeline, e.Code, e.Message, e.Hint))
		}
	}
	var out strings.Builder
	out.WriteString(cmp.Or(listing([]string{"pipeline", "schedule", "every", "state", "lag", "last run"}, rows, terminalWidth(w), 2, 4),
		"nothing is scheduled; see `lakeferry schedule`\n"))
	fmt.Fprintf(&out, "\nqueue:    %s\n", report.Queue)
	writeLabelled(&out, "workers: ", []string{cmp.Or(strings.Join(report.Workers, ", "), "none")})
	writeLabelled(&out, "failed:  ", failures)
	_, err := io.WriteString(w, out.String())
	return err
}
