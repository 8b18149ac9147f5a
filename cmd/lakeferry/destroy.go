package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

func newDestroyCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "destroy SOURCE [LAKE]",
		Short: "Remove a pipeline's slot and publications from the source",
		Long: `Stops the source from keeping WAL for a pipeline. It asks first, and refuses
while a run is at work. The lake keeps its tables unless --drop-data is given,
and a later sync copies into them again.

If the lake is gone, leave LAKE out: --list finds the slots that lakeferry has
made, and --slot removes one with its publications.`,
		Example: `  lakeferry destroy postgres://ferry@db/shop ./lake
  lakeferry destroy postgres://ferry@db/shop ./lake --drop-data --yes
  lakeferry destroy postgres://db/shop --list
  lakeferry destroy postgres://db/shop --slot lakeferry_default_4f2a9c01b7e3`,
	}
	p := newPipelineWithoutCopy(cmd, c)
	var config loader.DestroyConfig
	flags := cmd.Flags()
	yes := flags.Bool("yes", false, "do not ask")
	flags.BoolVar(&config.DropData, "drop-data", false, "also drop the pipeline's tables and state from the lake")
	list := flags.Bool("list", false, "remove nothing, and list the slots of all pipelines at the source")
	flags.StringVar(&config.Slot, "slot", "", "`name` of the slot to remove, for a pipeline whose lake is gone")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		config.Config = p.config
		switch bySlot := flags.Changed("slot"); {
		case bySlot && config.Slot == "":
			return usageError(cmd, "--slot needs a value")
		case *list && (bySlot || config.DropData):
			return usageError(cmd, "--list removes nothing, and so takes neither --slot nor --drop-data")
		case *list || bySlot:
			config.Source, err = sourceAlone(cmd, args)
		default:
			config.Source, config.Lake, err = sourceAndLake(cmd, args)
		}
		if err != nil {
			return err
		}
		if *list {
			return listSlots(cmd.Context(), c, config.Config)
		}
		if !*yes {
			config.Confirm = func(intent loader.DestroyReport) error { return confirmDestroy(cmd.Context(), c, intent) }
		}
		report, err := loader.Destroy(cmd.Context(), config)
		switch {
		case c.json:
			return cmp.Or(err, c.printJSON(report))
		case err != nil && len(report.Slots)+len(report.Publications) == 0:
			return err
		}
		_, printErr := io.WriteString(c.stdout, describeRemoval(report, "removed", "dropped", "kept"))
		return cmp.Or(err, printErr)
	}
	return cmd
}

func sourceAlone(cmd *cobra.Command, args []string) (string, error) {
	if len(args) > 1 {
		return "", usageError(cmd, "with --list or --slot, destroy takes only SOURCE")
	}
	if len(args) == 1 {
		return args[0], nil
	}
	if source, err := operand(cmd, "source"); err != nil || source != "" {
		return source, err
	}
	return "", usageError(cmd, "destroy needs SOURCE")
}

func listSlots(ctx context.Context, c *console, config loader.Config) error {
	slots, err := loader.ListSlots(ctx, config)
	if err != nil {
		return err
	}
	if c.json {
		return c.printJSON(struct {
			Status string              `json:"status"`
			Found  []loader.SlotReport `json:"found"`
		}{"ok", slots})
	}
	var rows [][]string
	for _, s := range slots {
		rows = append(rows, []string{s.Name, s.Database, s.State, map[bool]string{true: "yes", false: "no"}[s.InUse], size(s.RetainedBytes)})
	}
	// The names are never shortened, because --slot needs them.
	text := listing([]string{"slot", "database", "state", "in use", "WAL held"}, rows, 0, 4)
	_, err = io.WriteString(c.stdout, cmp.Or(text, "the source has no slot or publication of lakeferry's\n"))
	return err
}

func describeRemoval(report loader.DestroyReport, remove, drop, keep string) string {
	var out strings.Builder
	writeLabelled(&out, remove+" slot", report.Slots)
	writeLabelled(&out, remove+" publication", report.Publications)
	if out.Len()+len(report.DroppedTables) == 0 {
		out.WriteString("the source holds nothing of this pipeline\n")
	}
	if tables := report.DroppedTables; len(tables) > 0 {
		names := strings.Join(tables[:min(len(tables), summaryRows)], ", ")
		if len(tables) > summaryRows {
			names += ", …"
		}
		writeLabelled(&out, drop, []string{english.Plural(len(tables), "lake table", "") + ": " + names})
	}
	if n := len(report.KeptTables); n > 0 {
		fmt.Fprintln(&out, keep, english.Plural(n, "lake table", ""))
	}
	writeLabelled(&out, "warning:", report.Warnings)
	return out.String()
}

func confirmDestroy(ctx context.Context, c *console, intent loader.DestroyReport) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return fault.New(fault.Usage, fault.NotConfirmed, "destroy asks before it removes anything, and there is no terminal to ask on").
			WithHint("add --yes")
	}
	fmt.Fprint(c.stderr, describeRemoval(intent, "will remove", "will DROP", "will keep"), "Syncing again would copy every table. Go on? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of input is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(c.stderr)
		return ctx.Err()
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	}
	return fault.New(fault.Usage, fault.NotConfirmed, "nothing was removed").WithHint("answer y, or add --yes")
}
