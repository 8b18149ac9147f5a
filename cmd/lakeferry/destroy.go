package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lakeferry/lakeferry/loader"
)

var destroyCommand = &command{
	use:   "destroy SOURCE [LAKE]",
	short: "Remove a pipeline's slot and publications from the source",
	long: `Stops the source from keeping WAL for a pipeline. It asks first, and refuses
while a run is at work. The lake keeps its tables unless --drop-data is given,
and a later sync copies into them again.

If the lake is gone, leave LAKE out: --list finds the slots that lakeferry has
made, and --slot removes one with its publications.`,
	example: `  lakeferry destroy postgres://ferry@db/shop ./lake
  lakeferry destroy postgres://ferry@db/shop ./lake --drop-data --yes
  lakeferry destroy postgres://db/shop --list
  lakeferry destroy postgres://db/shop --slot lakeferry_default_4f2a9c01b7e3`,
	operands: sourceAndLake,
	reach:    onePipeline,
	flags:    wholePipelineFlags + "yes drop-data list slot" + catalogFlags + "config",
	run:      runDestroy,
}

func runDestroy(ctx context.Context, c *call) (err error) {
	s := &c.settings
	config := loader.DestroyConfig{Config: s.Loader, DropData: s.DropData, Slot: s.Slot}
	switch bySlot := c.values.has("slot"); {
	case bySlot && config.Slot == "":
		return usageError(c.cmd, "--slot needs a value")
	case s.List && (bySlot || config.DropData):
		return usageError(c.cmd, "--list removes nothing, and so takes neither --slot nor --drop-data")
	case s.List || bySlot:
		config.Source, err = c.sourceAlone()
	default:
		config.Source, config.Lake, err = c.sourceAndLake()
	}
	if err != nil {
		return err
	}
	if s.List {
		return listSlots(ctx, c.out, config.Config)
	}
	if !s.Yes {
		config.Confirm = func(intent loader.DestroyReport) error { return confirmDestroy(ctx, c.out, intent) }
	}
	report, err := loader.Destroy(ctx, config)
	if err != nil && !c.out.json && len(report.Slots)+len(report.Publications) == 0 {
		return err
	}
	return cmp.Or(err, c.out.print(report, describeRemoval(report, "removed", "dropped", "kept")))
}

func (c *call) sourceAlone() (string, error) {
	if len(c.args) > 1 {
		return "", usageError(c.cmd, "with --list or --slot, destroy takes only SOURCE")
	}
	if len(c.args) == 1 {
		return c.args[0], nil
	}
	if source, err := c.operand("source"); err != nil || source != "" {
		return source, err
	}
	return "", usageError(c.cmd, "destroy needs SOURCE")
}

func listSlots(ctx context.Context, c *console, config loader.Config) error {
	slots, err := loader.ListSlots(ctx, config)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, s := range slots {
		rows = append(rows, []string{s.Name, s.Database, s.State, map[bool]string{true: "yes", false: "no"}[s.InUse], size(s.RetainedBytes)})
	}
	// The names are never shortened, because --slot needs them.
	text := listing([]string{"slot", "database", "state", "in use", "WAL held"}, rows, 0, 4)
	return c.print(struct {
		Status string              `json:"status"`
		Found  []loader.SlotReport `json:"found"`
	}{"ok", slots}, cmp.Or(text, "the source has no slot or publication of lakeferry's\n"))
}

func describeRemoval(report loader.DestroyReport, remove, drop, keep string) string {
	var out strings.Builder
	writeLabelled(&out, remove+" slot", report.Slots...)
	writeLabelled(&out, remove+" publication", report.Publications...)
	if out.Len()+len(report.DroppedTables) == 0 {
		out.WriteString("the source holds nothing of this pipeline\n")
	}
	if tables := report.DroppedTables; len(tables) > 0 {
		names := strings.Join(tables[:min(len(tables), summaryRows)], ", ")
		if len(tables) > summaryRows {
			names += ", …"
		}
		writeLabelled(&out, drop, english.Plural(len(tables), "lake table", "")+": "+names)
	}
	if n := len(report.KeptTables); n > 0 {
		fmt.Fprintln(&out, keep, english.Plural(n, "lake table", ""))
	}
	writeLabelled(&out, "warning:", report.Warnings...)
	return out.String()
}

func confirmDestroy(ctx context.Context, c *console, intent loader.DestroyReport) error {
	return confirm(ctx, c, "destroy", describeRemoval(intent, "will remove", "will DROP", "will keep")+"Syncing again would copy every table.")
}
