package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/loader/internal/run"
	"github.com/lakeferry/lakeferry/loader/internal/verify"
)

// VerifyConfig describes one call of Verify.
type VerifyConfig struct {
	// Config names a pipeline that has run before, and says how to catch it up. The fields that choose and shape tables
	// are ignored, because the pipeline keeps its own, and so are Follow, MaxDuration and KeepGoing. If the lake holds
	// originals from UnfitNull, that is the default for Unfit.
	Config
	// Only limits the comparison to the tables that match these patterns, which are written as in Config.Tables.
	Only []string
	// Repair copies the tables that differ again, and then compares them again.
	Repair bool
}

// Verify brings the lake up to the source's present position, as Sync does, and then compares every value of the two
// at that position. The error, if any, is an *Error. Its Code is "differs" if a table differs and, with Repair, still
// does after it has been copied again.
func Verify(ctx context.Context, cfg VerifyConfig) (VerifyReport, error) {
	cfg.keepPlan()
	cfg.KeepGoing = false
	audit := &verify.Audit{Scope: run.Scope{Only: cfg.Only, UnfitGiven: cfg.Unfit != ""}, Repair: cfg.Repair}
	report, err := runJob(ctx, cfg.Config, func(options *run.Options) run.Job {
		options.Command = "verify"
		options.MustExist = true
		audit.Workers = options.Copy.Workers
		audit.RangeBytes = min(options.Copy.RangeBytes, 64<<20) // a range reports its progress only at its end
		return audit.Job
	})
	verdicts := []TableVerdict{}
	for _, v := range audit.Verdicts() {
		verdicts = append(verdicts, newTableVerdict(v))
	}
	return VerifyReport{Report: report, Verified: verdicts}, err
}
