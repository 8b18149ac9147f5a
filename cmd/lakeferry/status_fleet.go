package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fleet"
)

// showsFleet reports whether a command line is a status that has a Temporal server, and names no single pipeline.
func showsFleet(cmd *cobra.Command, args []string) bool {
	return cmd.Name() == "status" && len(args) == 0 && flagText(cmd, "temporal") != "" && flagText(cmd, "name") == ""
}

// showFleet takes the names of the pipelines that should be scheduled from the file, which may be nil.
func (c *console) showFleet(cmd *cobra.Command, options fleet.Options, file *config.File, maxLag *time.Duration) error {
	var names []string
	if file != nil {
		if err := c.apply(cmd, file.Top, func(name string) bool { return name == "max-lag" }); err != nil {
			return err
		}
		for _, p := range file.Pipelines {
			names = append(names, p.Name)
		}
	}
	client, err := c.dial(cmd, options)
	if err != nil {
		return err
	}
	defer client.Close()
	report, err := client.Status(cmd.Context(), names)
	if err != nil {
		return err
	}
	if err = report.Problem(*maxLag); err != nil {
		report.Status, report.Error = "failed", asFailure(cmd.Context(), err)
	}
	if c.json {
		return cmp.Or(err, c.printJSON(report))
	}
	return cmp.Or(err, printFleet(c.stdout, report))
}

func printFleet(w io.Writer, report fleet.Report) error {
	var rows [][]string
	var failures []string
	for _, s := range report.Schedules {
		last, lag := "-", "-"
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
