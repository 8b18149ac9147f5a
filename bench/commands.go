package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// output is the file or folder that a command writes.
func (b *benchmark) output() string { return filepath.Join(b.dir, "output") }

// forLake makes a workload's SQL fit a DuckDB that has the lake attached.
func (b *benchmark) forLake(sql string) string {
	return workload.Fill(sql, duck.Ident("lake", b.space.Name), duck.Literal(b.output()))
}

func (t *trial) runCommand(ctx context.Context, _ int) (sample, error) {
	command := t.workload.Command
	argv := []string{t.Program}
	for _, arg := range command.Args {
		argv = append(argv, workload.Fill(arg, duck.Ident(t.space.Name), t.output()))
	}
	if command.Prints {
		argv = append([]string{"sh", "-c", `exec "$@" >"$0"`, t.output()}, argv...)
	}
	exit, err := t.runnerFor(t.main).Run(ctx, argv...)
	if err != nil {
		return sample{}, err
	}
	var report struct{ Tables []json.RawMessage }
	if !command.Prints || exit.Code != 0 {
		if err := t.decode(command.Args[0], exit, &report); err != nil {
			return sample{}, err
		}
	}
	s := sample{Exit: exit, rows: t.result.Rows}
	switch {
	case command.Output != "":
		return s, t.checkOutput(ctx)
	case !command.Lists:
		return t.checkLake(ctx, t.main, s, t.end)
	case len(report.Tables) != t.workload.Tables:
		return s, void{fmt.Errorf("it lists %d of %d tables", len(report.Tables), t.workload.Tables)}
	}
	return s, nil
}

func (t *trial) checkOutput(ctx context.Context) error {
	command := t.workload.Command
	if command.Extension != "" {
		if err := t.db.Load(ctx, command.Extension); err != nil {
			return err
		}
	}
	if err := t.end.sums.Check(ctx, t.db, t.forLake(command.Output)); err != nil {
		return void{err}
	}
	return nil
}
