package loader

import (
	"fmt"
	"testing"
)

// Each change is a batch of its own here, and the transaction that they share keeps them in one commit.
func TestBatchesLandAsOne(t *testing.T) {
	r := newRig(t, `
		CREATE TABLE keyed (id int PRIMARY KEY, n int, body text); ALTER TABLE keyed ALTER body SET STORAGE EXTERNAL;
		INSERT INTO keyed SELECT i, 0, repeat(i::text, 3000) FROM generate_series(1, 9) i;
		CREATE TABLE bag (id int, kind int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag VALUES (1, 0), (1, 1), (2, 0), (3, 0)`,
		TableSettings{Match: []string{"bag"}, Filter: new("kind = 0"), Omit: []string{"kind"}})
	r.cfg.History = new(true)
	r.cfg.NoCompact = true
	r.cfg.limits.batchBytes = 1
	r.sync()
	r.sync(`
		UPDATE keyed SET body = repeat('x', 3000) WHERE id = 1; UPDATE keyed SET id = 10 WHERE id = 1; UPDATE keyed SET id = 20 WHERE id = 2;
		DELETE FROM keyed WHERE id = 3; INSERT INTO keyed VALUES (3, 0, 'new'), (11, 0, 'brief'); DELETE FROM keyed WHERE id = 11;
		DO $$ BEGIN FOR i IN 1..50 LOOP UPDATE keyed SET n = n + 1 WHERE id >= 10; END LOOP; END $$;
		DELETE FROM bag WHERE kind = 1; INSERT INTO bag VALUES (2, 0), (4, 0), (5, 0); DELETE FROM bag WHERE id IN (2, 4)`)
	r.want("SELECT id, n, left(body, 3), length(body) FROM @keyed WHERE id NOT BETWEEN 4 AND 9", "10,50,xxx,3000 20,50,222,3000 3,0,new,3")
	r.want("SELECT id, n, left(body, 1), _end_op IS NULL FROM @keyed__history WHERE id NOT BETWEEN 4 AND 9",
		"1,0,1,false 10,50,x,true 2,0,2,false 20,50,2,true 3,0,3,false 3,0,n,true")
	r.want("FROM @bag", "1 3 5")
	// The row outside the filter ends no version of the row that looks like it.
	r.want("SELECT id, _end_op FROM @bag__history", "1,- 2,delete 3,- 5,-")

	// Beside the copy's file there is one for whole rows, and one for those with the lake's values. Only the first loses rows.
	const files = `SELECT count(data_file), count(delete_file) FROM ducklake_list_files('lake', '%s', schema => 'public')`
	r.want(fmt.Sprintf(files, "keyed"), "3,1")
	r.want(fmt.Sprintf(files, "bag"), "2,1")
}
