package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/lake/internal/arrange"
)

// orderOf is false if package arrange cannot lay out records of a schema as DuckDB would.
func (y Layout) orderOf(schema *arrow.Schema) (order arrange.Order, ok bool) {
	fields, err := columnsFor(schema)
	ok = err == nil
	resolve := func(terms []Term) (resolved []arrange.Term) {
		for _, t := range terms {
			field := indexOf(fields, t.Name)
			ok = ok && field >= 0 && fields[field].Type == t.Type && schema.Field(field).Type.ID() != arrow.LIST
			resolved = append(resolved, arrange.Term{Field: field, Unit: t.Unit, Descending: t.Descending})
		}
		return resolved
	}
	order = arrange.Order{Partition: resolve(y.Partition), Sort: resolve(y.Sort)}
	return order, ok
}

// sortRecords writes plain records in an order. It stops early if they are more than can be merged.
func (w writer) sortRecords(ctx context.Context, records array.RecordReader, order arrange.Order) ([]File, error) {
	// A lot is held twice while it is sorted.
	sorted, err := arrange.Sort(ctx, w.lake.engine, records, order, w.lake.engine.RowGroupBytes()/2)
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	names, err := w.namePartitions(ctx, sorted.Partitions())
	if err != nil {
		return nil, err
	}
	return w.writeSorted(ctx, sorted, names)
}

// filesUnderWay limits the files of one write that wait for the disk or the store.
const filesUnderWay = 4

func (w writer) writeSorted(ctx context.Context, sorted *arrange.Sorted, names map[int]string) (whole []File, err error) {
	var mu sync.Mutex
	var ids series
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(filesUnderWay)
	for groupCtx.Err() == nil {
		piece, partition := sorted.Next()
		if piece == nil {
			break
		}
		w := w
		w.partition = names[partition]
		w.id = ids.nextID()
		// The next piece is read while this one's file is synced or uploaded.
		read := make(chan bool, 1)
		group.Go(func() error {
			defer close(read)
			file, err := w.makeParquet(groupCtx, func(path string) (int64, error) {
				rows, err := w.writePlain(groupCtx, piece, path)
				read <- err == nil
				return rows, err
			})
			mu.Lock()
			defer mu.Unlock()
			whole = append(whole, file...)
			return err
		})
		ok := <-read
		piece.Release()
		if !ok {
			break
		}
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		w.abandon(whole, err)
		return nil, err
	}
	// The ids are in the order of the pieces.
	slices.SortFunc(whole, func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
	return whole, nil
}

// namePartitions takes a row of each, in order. DuckDB names them, so that its files and ours can be merged.
func (w writer) namePartitions(ctx context.Context, samples []arrow.RecordBatch) (_ map[int]string, err error) {
	names := map[int]string{}
	if len(samples) == 0 {
		return names, nil
	}
	records, err := array.NewRecordReader(samples[0].Schema(), samples)
	if err != nil {
		return nil, err
	}
	defer records.Release()
	staged, err := w.lake.Stage(ctx, records)
	if err != nil {
		return nil, err
	}
	var y Layout
	for i, t := range w.table.Layout.Partition {
		t.Name = StagedColumn(i)
		y.Partition = append(y.Partition, t)
	}
	var name string
	query := fmt.Sprintf("SELECT %s FROM %s %s", partitionName(y.keys()), staged.SQL(), y.orderBy())
	err = w.lake.Each(ctx, query, []any{&name}, func() { names[len(names)] = name })
	return names, errors.Join(err, staged.Drop(ctx))
}
