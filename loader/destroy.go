package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/inspect"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
)

// DestroyConfig describes one call of Destroy.
type DestroyConfig struct {
	// Config names the pipeline, and says how to reach both sides.
	Config
	// Slot names a pipeline by its slot, as ListSlots gives it, for when its lake is gone. No lake is opened then.
	Slot string
	// DropData also drops the lake tables that the pipeline made, and its state.
	DropData bool
	// Confirm, if not nil, is shown what would be removed, unless that is nothing. If it returns an error, nothing is.
	Confirm func(DestroyReport) error
}

// DestroyReport is the result of Destroy, in the shape that `lakeferry destroy --json` prints. After a failure it
// lists what was removed before it.
type DestroyReport struct {
	// Status is "ok" or "failed".
	Status       string   `json:"status"`
	Slots        []string `json:"slots"`
	Publications []string `json:"publications"`
	// DroppedTables and KeptTables name lake tables, as schema.table.
	DroppedTables []string `json:"dropped_tables"`
	KeptTables    []string `json:"kept_tables"`
	Warnings      []string `json:"warnings"`
	Error         *Error   `json:"error,omitempty"`
}

// Destroy removes a pipeline's slot and its own publications from the source. The lake keeps its tables, and a later
// Sync copies into them again. It fails while a run holds the pipeline. The error, if any, is an *Error, and calling
// Destroy again then does the rest.
func Destroy(ctx context.Context, cfg DestroyConfig) (DestroyReport, error) {
	j := cfg.newJournal()
	done, err := destroy(ctx, cfg, j)
	report := newDestroyReport(done, j)
	report.Status, report.Error, err = conclude(ctx, inspect.Advice, err)
	return report, err
}

func destroy(ctx context.Context, cfg DestroyConfig, j *journal.Journal) (inspect.Removal, error) {
	options, err := cfg.runOptions(j)
	if err != nil {
		return inspect.Removal{}, err
	}
	d := inspect.Destroyer{Options: options.Session, Journal: j, Iceberg: cfg.newIceberg(j), Confirm: func(intent inspect.Removal) error {
		if cfg.Confirm == nil {
			return nil
		}
		return cfg.Confirm(newDestroyReport(intent, j))
	}}
	switch {
	case cfg.Slot == "":
		return d.Destroy(ctx, options.Pipeline, cfg.DropData)
	case cfg.DropData:
		return inspect.Removal{}, fault.OfSetting(fault.ConfigInvalid, term.Slot, "opens no lake, so it cannot drop data").
			WithHint("leave out %s or %s", term.Slot, term.DropData)
	}
	return d.DestroySlot(ctx, cfg.Slot)
}

func newDestroyReport(r inspect.Removal, j *journal.Journal) DestroyReport {
	return DestroyReport{
		Status: statusOK, Slots: list(r.Slots), Publications: list(r.Publications),
		DroppedTables: list(r.DroppedTables), KeptTables: list(r.KeptTables), Warnings: j.Summary().Warnings,
	}
}

// ListSlots finds the slots of all pipelines in the source's cluster, and the publications that they keep in its
// database. It opens no lake. The error, if any, is an *Error.
func ListSlots(ctx context.Context, cfg Config) ([]SlotReport, error) {
	options, err := cfg.runOptions(cfg.newJournal())
	var found []inspect.Footprint
	if err == nil {
		found, err = inspect.ListSlots(ctx, options.Session)
	}
	if err != nil {
		return nil, newError(inspect.Advice.Classify(ctx, err))
	}
	slots := []SlotReport{}
	for _, f := range found {
		slots = append(slots, newSlotReport(f))
	}
	return slots, nil
}
