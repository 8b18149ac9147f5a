package bench

import (
	"context"

	"github.com/lakeferry/lakeferry/bench/internal/checksum"
	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
)

// tables is what the scratch schema holds. It spares a workload the generating and the summing that an earlier one has done.
type tables struct {
	space *scratch.Space
	db    *engine.Engine
	// untouched is the dataset that they are, until a row changes.
	untouched *workload.Dataset
	// sums holds those of the present rows, by their view.
	sums map[string]*checksum.Sums
}

// load leaves the schema with just the dataset, and the server with no slot or publication of the benchmark's.
func (t *tables) load(ctx context.Context, dataset *workload.Dataset) error {
	if t.untouched == dataset {
		return t.space.Release(ctx)
	}
	if err := t.space.Clear(ctx); err != nil {
		return err
	}
	if err := t.change(ctx, dataset.Setup); err != nil {
		return err
	}
	t.untouched = dataset
	return nil
}

func (t *tables) change(ctx context.Context, statements []string) error {
	t.noteChange()
	return t.space.Exec(ctx, statements...)
}

func (t *tables) noteChange() {
	t.untouched = nil
	t.sums = map[string]*checksum.Sums{}
}

// moment is the source at one position.
type moment struct {
	position int64
	sums     *checksum.Sums
}

// observe sums the rows that a lake of some shape must have. That also brings them into the server's cache.
func (t *tables) observe(ctx context.Context, shape workload.Shape) (m moment, err error) {
	if t.sums[shape.Source] == nil {
		if t.sums[shape.Source], err = checksum.OfSource(ctx, t.db, t.space, shape.Source); err != nil {
			return m, err
		}
	}
	m.sums = t.sums[shape.Source]
	m.position, err = t.space.Position(ctx)
	return m, err
}
