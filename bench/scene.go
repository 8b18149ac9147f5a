package bench

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lakeferry/lakeferry/bench/internal/workload"
)

// scene measures workloads that have the same tables and changes, which it makes once. All their contenders alternate.
type scene struct {
	*benchmark
	dataset *workload.Dataset
	churn   workload.Churn
	trials  []*trial
	// mirrors and contenders hold each once, although trials share some. Baselines read the first mirror's bookmark.
	mirrors    []*mirror
	contenders []*contender
}

// arrange divides workloads into scenes of limited size. Those on one dataset follow each other, and the ones that leave
// it as it is come first.
func arrange(workloads []workload.Workload, limit int) (scenes [][]workload.Workload) {
	for _, w := range workloads {
		i := slices.IndexFunc(scenes, func(scene []workload.Workload) bool { return len(scene) < limit && goTogether(scene[0], w) })
		if i < 0 {
			scenes = append(scenes, []workload.Workload{w})
		} else {
			scenes[i] = append(scenes[i], w)
		}
	}
	rank := func(w workload.Workload) int {
		first := slices.IndexFunc(workloads, func(other workload.Workload) bool { return other.Dataset == w.Dataset })
		if w.Churn.Changes() > 0 || w.Group == workload.Follow {
			return 2*first + 1
		}
		return 2 * first
	}
	slices.SortStableFunc(scenes, func(a, b []workload.Workload) int { return cmp.Compare(rank(a[0]), rank(b[0])) })
	return scenes
}

// goTogether keeps copies among themselves, and differences too, since each of their runs starts without any slot.
func goTogether(a, b workload.Workload) bool {
	apart := func(group string) bool { return (a.Group == group) != (b.Group == group) }
	return a.Dataset == b.Dataset && a.Churn == b.Churn && !apart(workload.Copy) && !apart(workload.Differences) && !apart(workload.Follow)
}

func (b *benchmark) newScene(ctx context.Context, workloads []workload.Workload) *scene {
	s := &scene{benchmark: b, dataset: workloads[0].Dataset, churn: workloads[0].Churn}
	for _, w := range workloads {
		s.trials = append(s.trials, s.newTrial(ctx, w))
	}
	return s
}

func (s *scene) run(ctx context.Context) (results []Workload, err error) {
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	rounds := s.Repeat
	if s.trials[0].workload.Group == workload.Follow {
		rounds = 1
	}
	for round := range rounds {
		// Each round starts with another contender, so that none always runs in the wake of the same one.
		for i := range s.contenders {
			if err := s.contenders[(round+i)%len(s.contenders)].turn(ctx, round+1); err != nil {
				return nil, err
			}
		}
	}
	for _, t := range s.trials {
		results = append(results, t.finish())
	}
	for _, m := range s.mirrors {
		err = errors.Join(err, m.lake.Clear(ctx))
	}
	return results, err
}

func (s *scene) prepare(ctx context.Context) (err error) {
	first := s.trials[0].workload
	s.Logger.Info("preparing", "workload", first.Name, "tables", s.dataset.Tables, "rows", s.dataset.Rows)
	if err := s.tables.load(ctx, s.dataset); err != nil {
		return err
	}
	for _, m := range s.mirrors {
		if err := s.writeSettings(m); err != nil {
			return err
		}
	}
	if first.Group != workload.Copy {
		if err := s.fillMirrors(ctx); err != nil {
			return err
		}
	}
	var wal int64
	if s.churn.Changes() > 0 {
		if wal, err = s.change(ctx); err != nil {
			return err
		}
	}
	for _, t := range s.trials {
		if err := t.prepare(ctx, wal); err != nil {
			return err
		}
	}
	return s.checkpoint(ctx)
}

// fillMirrors makes the lakes and the slots that every run starts from.
func (s *scene) fillMirrors(ctx context.Context) error {
	if s.churn.Changes() > 0 {
		if err := s.space.Publish(ctx); err != nil {
			return err
		}
	}
	for _, m := range s.mirrors {
		if m.role == emptyRole {
			continue
		}
		if err := m.lake.Restore(ctx); err != nil {
			return err
		}
		if _, _, err := m.maker.sync(ctx, m); err != nil {
			return err
		}
		if s.churn.Aged() && m.role != freshRole {
			if err := m.maker.age(ctx); err != nil {
				return err
			}
		}
		if err := s.save(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// change makes the changes that are timed, and returns the size of their WAL.
func (s *scene) change(ctx context.Context) (wal int64, err error) {
	s.Logger.Info("changing", "workload", s.trials[0].workload.Name, "changes", s.churn.Changes())
	if err := s.checkpoint(ctx); err != nil {
		return 0, err
	}
	start, err := s.space.Position(ctx)
	if err != nil {
		return 0, err
	}
	if err := s.tables.change(ctx, s.churn.Sample()); err != nil {
		return 0, err
	}
	for _, t := range s.trials {
		if t.needsSample() {
			if t.sampleEnd, err = s.tables.observe(ctx, t.workload.Shape); err != nil {
				return 0, err
			}
		}
	}
	if err := s.tables.change(ctx, s.churn.Rest()); err != nil {
		return 0, err
	}
	end, err := s.space.Position(ctx)
	return end - start, err
}

func (s *scene) checkpoint(ctx context.Context) error {
	if !s.Checkpoint {
		return nil
	}
	return s.space.Exec(ctx, "CHECKPOINT")
}
