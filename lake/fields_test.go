package lake

import (
	"errors"
	"testing"

	"github.com/lakeferry/lakeferry/internal/duck"
)

func TestAFileGetsTheIDsThatItsColumnsHaveAtTheCommit(t *testing.T) {
	t.Parallel()
	for _, inS3 := range []bool{false, true} {
		ctx := t.Context()
		options, _ := proxiedLake(t, inS3)
		l := openLake(t, options)
		table := Table{Name: Name{"main", "t"}, Folder: l.DataPath() + "main/t/", Columns: []Column{{"ids", "BIGINT[]"}, {"note", "VARCHAR"}}}
		transact(t, l, func(tx *Tx) error { return tx.Create(ctx, table) })
		files, err := l.WriteQuery(ctx, table, "SELECT [7::BIGINT] AS ids, 'kept' AS note")
		if err != nil {
			t.Fatal(err)
		}
		numbers := "SELECT string_agg(name || field_id, ' ') FROM parquet_schema(" + duck.Literal(table.Folder+"*.parquet") + ")"
		wantAnswer(t, l, numbers, "ids1 element2 note3")

		anew := Alteration{Drop: []string{"ids"}, Add: []NewColumn{{Column: table.Columns[0]}}}
		transact(t, l, func(tx *Tx) error {
			return errors.Join(tx.Alter(ctx, table.Name, anew), tx.AddFiles(ctx, table, files))
		})
		wantAnswer(t, l, numbers, "ids4 element5 note3")
		wantAnswer(t, l, "SELECT note || ids[1] FROM "+table.Name.SQL(), "kept7")
	}
}
