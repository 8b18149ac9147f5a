package lake

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// transact commits, and returns the snapshot.
func transact(t *testing.T, l *Lake, statements func(*Tx) error) int64 {
	t.Helper()
	snapshot, err := l.Transact(t.Context(), "test", statements)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// filledTable commits a table with the first rows of numbered.
func filledTable(t *testing.T, l *Lake, name string, rows int) Table {
	t.Helper()
	table := numberedTable(t, l, name)
	file, err := l.WriteFiles(t.Context(), table, firstRows(t, rows))
	if err != nil {
		t.Fatal(err)
	}
	transact(t, l, func(tx *Tx) error {
		return errors.Join(tx.Create(t.Context(), table), tx.AddFiles(t.Context(), table, file))
	})
	return table
}

func wantFault(t *testing.T, err error, exit fault.Exit, code fault.Code) {
	t.Helper()
	if failure, ok := errors.AsType[*fault.Error](err); !ok || failure.Exit != exit || failure.Code != code || failure.Hint == "" {
		t.Errorf("got %T %[1]q, want exit code %d and %s", err, exit, code)
	}
}

// twoOpenings opens one lake twice, as two processes would.
func twoOpenings(t *testing.T) (first, second *Lake) {
	options := Options{Location: filepath.Join(t.TempDir(), "lake"), Create: true}
	return openLake(t, options), openLake(t, options)
}

// After a failed statement, or with its context ended, COMMIT would not say truly what has happened.
func TestAFailedCommitChangesNothing(t *testing.T) {
	l := freshLake(t)
	table := filledTable(t, l, "t", 10)
	files := parquetFiles(t, table)
	staged := stageRows(t, l, 5)
	const latest = "SELECT max(snapshot_id) FROM ducklake_snapshots('lake')"
	snapshot, err := l.Count(t.Context(), latest)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		name string
		end  func(*Tx) error
	}{
		{"a statement fails", func(tx *Tx) error { return tx.Exec(ctx, "SELECT error('no')") }},
		{"its error is dropped", func(tx *Tx) error {
			_ = tx.Exec(ctx, "SELECT error('no')")
			return nil
		}},
		{"the table exists", func(tx *Tx) error { return tx.Create(ctx, table) }},
		{"the context ends", func(*Tx) error {
			cancel()
			return nil
		}},
	} {
		_, err := l.Transact(ctx, "next", func(tx *Tx) error {
			if err := errors.Join(tx.Remove(ctx, table, nil), tx.Merge(ctx, table, Merge{Inserts: staged})); err != nil {
				t.Error(err)
			}
			return c.end(tx)
		})
		if err == nil {
			t.Errorf("%s: the commit reports success", c.name)
		}
		wantCount(t, l, latest, snapshot)
		wantCount(t, l, "SELECT count(*) FROM lake.main.t", 10)
		if now := parquetFiles(t, table); !slices.Equal(now, files) {
			t.Errorf("%s: the files went from %v to %v", c.name, files, now)
		}
	}
	transact(t, l, func(tx *Tx) error { return tx.Merge(t.Context(), table, Merge{Inserts: staged}) })
}

// DuckLake's own retry would date the deletes back into the other writer's snapshot.
func TestACommitIsReplayedAfterAForeignWrite(t *testing.T) {
	l, foreign := twoOpenings(t)
	table, keys := filledTable(t, l, "t", 10), stageRows(t, l, 3)
	deleting := func(tx *Tx) error { return tx.Merge(t.Context(), table, Merge{Key: []int{0}, Deletes: keys}) }
	transact(t, l, deleting)
	attempts := 0
	snapshot := transact(t, l, func(tx *Tx) error {
		err := tx.Remove(t.Context(), table, Region{{Columns: []int{0}, Operator: ">", Values: []string{"8"}}})
		attempts++
		if attempts == 1 {
			if err := foreign.Exec(t.Context(), "CREATE TABLE lake.main.theirs AS SELECT 1 AS n"); err != nil {
				t.Error(err)
			}
		}
		return err
	})
	if attempts != 2 {
		t.Errorf("the commit took %d attempts", attempts)
	}
	wantCount(t, l, fmt.Sprintf("SELECT count(*) FROM lake.main.theirs AT (VERSION => %d)", snapshot-1), 1)
	wantCount(t, l, fmt.Sprintf("SELECT count(*) FROM lake.main.t AT (VERSION => %d)", snapshot-1), 7)
	wantCount(t, l, "SELECT count(*) FROM lake.main.t", 5)
	wantCount(t, l, "SELECT count(*) FROM "+meta.Schema+".ducklake_inlined_data_tables", 0)

	if _, err := l.Transact(t.Context(), "again", deleting); !errors.Is(err, ErrDiverged) {
		t.Errorf("deleting rows that are gone gives %v", err)
	}
}

// Read as a hive partition, the folder would overwrite column id; read as a pattern, it would match no file. An odd
// table name would get a random folder, outside which a path is stored whole and breaks when the lake is moved.
func TestAddedFilesSurviveOddFoldersAndNames(t *testing.T) {
	l := openLake(t, Options{Location: filepath.Join(t.TempDir(), "id=7", "[a]'s"), Create: true})
	filledTable(t, l, "two words", 4)
	wantCount(t, l, `SELECT sum(id)::BIGINT FROM lake.main."two words"`, 10)
	wantCount(t, l, "SELECT count(*) FROM "+meta.Schema+".ducklake_data_file WHERE NOT path_is_relative::BOOLEAN", 0)
}

func TestSweepRemovesOnlyTheOwnersUncommittedFiles(t *testing.T) {
	l, other := twoOpenings(t)
	if err := errors.Join(l.Claim(t.Context(), fmt.Sprint("a", os.Getpid())), other.Claim(t.Context(), fmt.Sprint("b", os.Getpid()))); err != nil {
		t.Fatal(err)
	}
	table := filledTable(t, l, "t", 10)
	if _, err := other.WriteFiles(t.Context(), table, firstRows(t, 1)); err != nil {
		t.Fatal(err)
	}
	kept := parquetFiles(t, table)
	if _, err := l.WriteFiles(t.Context(), table, firstRows(t, 1)); err != nil {
		t.Fatal(err)
	}
	if err := l.Sweep(t.Context(), []Table{table}); err != nil {
		t.Fatal(err)
	}
	if now := parquetFiles(t, table); len(kept) != 2 || !slices.Equal(now, kept) {
		t.Errorf("left %v, want %v", now, kept)
	}
}

func TestADeleteIsPlannedOnce(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	l := openLake(t, Options{Location: t.TempDir(), Create: true})
	table := filledTable(t, l, "t", 10)
	if err := l.Exec(ctx, "CALL enable_logging('DuckLakeMetadata')"); err != nil {
		t.Fatal(err)
	}
	transact(t, l, func(tx *Tx) error {
		if _, err := tx.Delete(ctx, "DELETE FROM nowhere"); engine.Dissect(err).Kind != "Catalog" {
			t.Errorf("a missing table gives %v", err)
		}
		deleted, err := tx.Delete(ctx, "DELETE FROM "+table.Name.SQL()+" WHERE id % 2 = 0")
		return errors.Join(err, ExpectRows(deleted, 5))
	})
	wantCount(t, l, "SELECT count(*) FROM duckdb_logs WHERE contains(message, 'del.delete_file_id')", 1)
}

func TestOnlyATransactionOfManyNewTablesIsPlannedRoughly(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	l := openLake(t, Options{Location: t.TempDir(), Create: true})
	const rough = "SELECT count(*) WHERE contains(current_setting('disabled_optimizers'), 'expression_rewriter')"
	transact(t, l, func(tx *Tx) error {
		for i := range manyTables {
			wantCount(t, l, rough, 0)
			if err := tx.Create(ctx, Table{Name: Name{"main", fmt.Sprint("t", i)}, Columns: []Column{{"id", "BIGINT"}}}); err != nil {
				return err
			}
		}
		wantCount(t, l, rough, 1)
		return nil
	})
	wantCount(t, l, "SELECT count(*) WHERE current_setting('disabled_optimizers') = 'join_filter_pushdown'", 1)
}

func TestATableWithAnOddNameLeavesItsPlainNamesakeAlone(t *testing.T) {
	t.Parallel()
	l := freshLake(t)
	inLake(t, l, "CREATE TABLE lake.main.A_b AS SELECT 1 AS theirs")
	odd := Table{Name: Name{"main", "a b"}, Columns: []Column{{"id", "BIGINT"}}, Folder: l.DataPath() + "main/a_b/"}
	transact(t, l, func(tx *Tx) error {
		return errors.Join(tx.Create(t.Context(), odd), tx.Exec(t.Context(), "INSERT INTO "+odd.Name.SQL()+" VALUES (7)"))
	})
	wantCount(t, l, "SELECT sum(id) FROM "+odd.Name.SQL(), 7)
	wantCount(t, l, "SELECT sum(theirs) FROM lake.main.a_b", 1)
	wantAnswer(t, l, "SELECT list(scope_entry) FROM ducklake_options('lake') WHERE option_name = 'auto_compact'", "[main.a b]")
}
