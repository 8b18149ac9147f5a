package lake

import "testing"

func TestRemoveGoesFileByFile(t *testing.T) {
	l := freshLake(t)
	l.engine.Memory = 10 * l.engine.Memory / l.engine.DeletableRows()
	for _, column := range []string{"n", "filename"} {
		table := Table{Name: Name{"main", column}, Columns: []Column{{column, "BIGINT"}}, Folder: l.DataPath()}
		insert := "INSERT INTO lake." + column + " FROM range(8)"
		inLake(t, l, "CREATE TABLE lake."+column+" ("+column+" BIGINT)", insert, insert)
		err := l.transact(t.Context(), func(tx *Tx) error {
			if err := tx.Exec(t.Context(), insert); err != nil {
				return err
			}
			if parts, err := splitByFile(t.Context(), tx.session, table.Has, "FROM "+table.Name.SQL()+" t WHERE true", 10); len(parts) != 3 {
				t.Errorf("%s: got %q, %v", column, parts, err)
			}
			return tx.Remove(t.Context(), table, Region{{Columns: []int{0}, Operator: ">", Values: []string{"1"}}})
		})
		if err != nil {
			t.Fatal(err)
		}
		wantAnswer(t, l, "SELECT list(v ORDER BY v) FROM lake."+column+" t(v)", "[0, 0, 0, 1, 1, 1]")
	}
}
