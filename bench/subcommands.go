package bench

import (
	"context"
	"io"

	"github.com/lakeferry/lakeferry/bench/internal/baseline"
	"github.com/lakeferry/lakeferry/bench/internal/child"
)

// Subcommands returns, by name, what Config.Program must offer below its command "bench". Run starts its measuring
// processes and its baselines through them. Only the lakeferry command needs this.
func Subcommands() map[string]func(ctx context.Context, args []string, stdout io.Writer) error {
	return map[string]func(context.Context, []string, io.Writer) error{child.MeasureWord: child.Measure, child.BaselineWord: baseline.Run}
}
