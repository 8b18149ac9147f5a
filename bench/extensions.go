package bench

import (
	"context"
	"slices"

	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// addExtensions gives the scratch database the extensions that workloads need, and returns the workloads that can run.
// One that cannot is an error only if it was asked for by its name, so that a group runs on any server.
func (b *benchmark) addExtensions(ctx context.Context, workloads []workload.Workload) (possible []workload.Workload, _ error) {
	for _, w := range workloads {
		obstacle, err := b.space.AddExtension(ctx, w.Extension)
		if err != nil {
			return nil, err
		}
		if obstacle == "" {
			possible = append(possible, w)
			continue
		}
		problem := fault.New(fault.Usage, fault.BadUsage, "the workload %s needs the Postgres extension %s, but %s", w.Name, w.Extension, obstacle).
			WithHint("install the extension on the server and connect as a superuser, or leave %s out of %s", w.Name, term.Workloads)
		if slices.Contains(words(b.Workloads), w.Name) {
			return nil, problem
		}
		b.Logger.Warn("skipping", "reason", problem.Message, "hint", problem.Hint)
	}
	return possible, nil
}
