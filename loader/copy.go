package loader

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// copyTables copies what the plan says, under the snapshot at the finish line. A table with a value that does not fit
// is planned anew and copied again under the same snapshot.
func (r *round) copyTables(ctx context.Context) error {
	defer r.journal.time("copy")()
	if err := r.dropAbandoned(ctx); err != nil {
		return err
	}
	if err := r.commitSchemas(ctx); err != nil {
		return err
	}
	if err := r.sweep(ctx); err != nil {
		return err
	}
	for q := (&queue{until: r.copyUntil(), owed: r.cfg.Workers}); ; {
		copies, err := r.splitCopies(ctx)
		if err != nil || len(copies) == 0 {
			return err
		}
		if err := r.runCopies(ctx, copies, q); err != nil {
			return err
		}
		copies = slices.DeleteFunc(copies, func(c *tableCopy) bool { return !c.givenUp() })
		if len(copies) == 0 {
			return nil
		}
		for _, c := range copies {
			r.fallBack(c.table, c.misfits)
			r.lake.Discard(c.result.files)
			r.lake.Discard(c.result.vortex)
			*c.result = pending{}
		}
		if err := r.replan(ctx); err != nil {
			return err
		}
		if err := r.dropAbandoned(ctx); err != nil {
			return err
		}
	}
}

// commitSchemas makes the schemas of new tables ahead of them, because DuckLake chooses the folder that their files go in.
func (r *round) commitSchemas(ctx context.Context) error {
	schemas := missingSchemas(r.current)
	if len(schemas) == 0 {
		return nil
	}
	err := r.state.Commit(ctx, r.lake, r.headAt(r.state.Head.Position), nil, "make schemas for pipeline "+r.cfg.Name, func(tx *lake.Tx) error {
		return createSchemas(ctx, tx, schemas)
	})
	if err != nil {
		return err
	}
	return r.replan(ctx)
}

func missingSchemas(p *plan.Plan) (schemas []string) {
	for _, t := range p.Tables {
		if t.Folder == "" && !slices.Contains(schemas, t.LakeSchema) {
			schemas = append(schemas, t.LakeSchema)
		}
	}
	return schemas
}

func createSchemas(ctx context.Context, tx *lake.Tx, schemas []string) error {
	for _, schema := range schemas {
		if err := tx.CreateSchema(ctx, schema); err != nil {
			return err
		}
	}
	return nil
}

// sweep removes the files that an unfinished copy has left in the folders of the tables to copy.
func (r *round) sweep(ctx context.Context) error {
	var tables []lake.Table
	for _, t := range r.current.Tables {
		if t.Folder != "" && len(t.ToCopy()) > 0 {
			tables = append(tables, lake.Table{Folder: t.Folder})
		}
	}
	return r.lake.Sweep(ctx, tables)
}

// splitCopies cuts the tables that are still to be copied into ranges.
func (r *round) splitCopies(ctx context.Context) ([]*tableCopy, error) {
	var copies []*tableCopy
	var relations []source.Relation
	for _, t := range r.current.Tables {
		if p := r.pendingOf(t); !p.copied && (t.Copies() || len(t.NewLeaves) > 0) {
			copies, relations = append(copies, &tableCopy{table: t, result: p}), append(relations, t.ToCopy()...)
		}
	}
	if len(copies) == 0 {
		return nil, nil
	}
	sizes, err := source.Sizes(ctx, r.control, relations)
	if err != nil {
		return nil, err
	}
	for _, c := range copies {
		leaves := c.table.ToCopy()
		var total, left int64
		for i, leaf := range leaves {
			if first := c.table.CopiedBlocks(leaf.OID); first != state.AllBlocks {
				c.ranges = append(c.ranges, source.Split(leaf, sizes[i], first, r.cfg.Workers, r.cfg.rangeBytes)...)
			}
			total += sizes[i].Bytes
		}
		if c.resumable, err = r.mayResume(ctx, c, sizes[:len(leaves)]); err != nil {
			return nil, err
		}
		sizes, c.outputs, c.done = sizes[len(leaves):], make([]output, len(c.ranges)), make([]bool, len(c.ranges))
		c.left.Store(int64(len(c.ranges)))
		if c.progress = r.journal.begin(TaskCopy, c.table.Source.String(), total); c.table.Phase == plan.Resuming {
			for _, part := range c.ranges {
				left += part.Bytes
			}
			c.progress.add(total-left, 0)
		}
	}
	// Large tables go first, so that the small ones fill the gaps at the end. But what is begun is finished before them.
	rank := func(c *tableCopy) int {
		if c.table.Phase == plan.Resuming {
			return math.MaxInt
		}
		return len(c.ranges)
	}
	slices.SortStableFunc(copies, func(a, b *tableCopy) int { return cmp.Compare(rank(b), rank(a)) })
	return copies, nil
}

// runCopies has lanes take ranges from one queue, while one goroutine commits.
func (r *round) runCopies(ctx context.Context, copies []*tableCopy, q *queue) error {
	finished := make(chan *tableCopy, len(copies))
	for _, c := range copies {
		for i := range c.ranges {
			q.units = append(q.units, unit{c, i})
		}
		if len(c.ranges) == 0 {
			finished <- c
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	var lanes sync.WaitGroup
	for number := range min(r.cfg.Workers, len(q.units)) {
		l := &lane{round: r, id: r.state.Head.ID, number: number}
		lanes.Add(1)
		group.Go(func() error {
			defer lanes.Done()
			return l.work(groupCtx, q, finished)
		})
	}
	group.Go(func() error {
		lanes.Wait()
		close(finished)
		return nil
	})
	// What has finished is worth committing even if a lane fails, so this is not stopped with the lanes.
	var collectErr error
	group.Go(func() error {
		collectErr = r.collect(ctx, copies, finished)
		return collectErr
	})
	err := group.Wait()
	if collectErr == nil {
		// A copy that fails this early has too little to be worth a scratch table, and a slot that stays.
		worthKeeping := slices.DeleteFunc(slices.Clone(copies), func(c *tableCopy) bool { return err != nil && c.table.Phase != plan.Resuming })
		err = cmp.Or(err, r.keep(ctx, worthKeeping))
	}
	for _, c := range copies {
		c.result.deferred = c.left.Load() > 0
		for _, out := range c.outputs[c.taken:] { // only a copy that has failed has any, and they are thrown away
			c.result.take(out)
		}
	}
	return err
}
