package lake

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/scalar"

	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// WritePrepended is a faster WriteQuery for the rows of another table's files, with constants before their values. The
// constants must have the types of t's first columns. It is false, and has written nothing, unless the other table has all of
// t's further columns and no more, and WriteFiles has made its files, in a local folder, as t wants its own.
func (tx *Tx) WritePrepended(ctx context.Context, t Table, constants []scalar.Scalar, other Table, files []File) (_ []File, ok bool, err error) {
	w := tx.writer(t)
	alike := t.Layout.Compression == other.Layout.Compression && t.Layout.FileBytes == other.Layout.FileBytes
	ordered := len(t.Layout.Partition)+len(t.Layout.Sort) > 0
	if !alike || ordered || !w.wantsPlain() || tx.lake.store.Remote() || !slices.Equal(t.Columns[len(constants):], other.Whole().Columns) {
		return nil, false, nil
	}
	var whole []File
	var ids series
	for _, source := range Paths(files) {
		w.id = ids.nextID()
		file, err := w.makeParquet(ctx, func(path string) (int64, error) { return w.prepend(ctx, constants, source, path) })
		if err = cmp.Or(err, ctx.Err()); err != nil {
			w.abandon(append(whole, file...), err)
			if errors.Is(err, parquet.ErrForeign) {
				err = nil
			}
			return nil, false, err
		}
		whole = append(whole, file...)
	}
	tx.written = append(tx.written, whole...)
	return whole, true, nil
}

func (w writer) prepend(ctx context.Context, constants []scalar.Scalar, source, path string) (int64, error) {
	from, err := os.Open(source)
	if err != nil {
		return 0, engine.Explain(err)
	}
	defer from.Close()
	to, err := create(path)
	if err != nil {
		return 0, err
	}
	names := make([]string, len(w.table.Columns))
	for i, c := range w.table.Columns {
		names[i] = c.Name
	}
	rows, err := parquet.Prepend(ctx, to, from, names, constants, w.codec())
	return rows, engine.Explain(errors.Join(err, to.Close()))
}
