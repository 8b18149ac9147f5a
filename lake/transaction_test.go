package lake

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
)

func stateOf(t *testing.T, l *Lake, pipeline string) *State {
	t.Helper()
	state, err := l.ReadState(t.Context(), pipeline)
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func commitHead(t *testing.T, l *Lake, state *State, head string, apply func(*Tx) error) {
	t.Helper()
	if err := l.Commit(t.Context(), state, Update{Head: []byte(head)}, apply); err != nil {
		t.Fatal(err)
	}
}

func onlyState(*Tx) error { return nil }

// filledTable commits a table with the first rows of numbered.
func filledTable(t *testing.T, l *Lake, state *State, name string, rows int) Table {
	t.Helper()
	table := numberedTable(t, l, name)
	file, err := l.WriteFiles(t.Context(), table, firstRows(t, rows))
	if err != nil {
		t.Fatal(err)
	}
	commitHead(t, l, state, "filled", func(tx *Tx) error {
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
	state := stateOf(t, l, "p")
	table := filledTable(t, l, state, "t", 10)
	files, snapshot, staged := parquetFiles(t, table), state.Snapshot, stageRows(t, l, 5)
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
		err := l.Commit(ctx, state, Update{Head: []byte("next"), Records: map[int64][]byte{1: {1}}}, func(tx *Tx) error {
			if err := tx.Merge(ctx, table, Merge{Truncate: true, Inserts: staged}); err != nil {
				t.Error(err)
			}
			return c.end(tx)
		})
		if err == nil {
			t.Errorf("%s: the commit reports success", c.name)
		}
		for _, s := range []*State{state, stateOf(t, l, "p")} {
			if string(s.Head) != "filled" || len(s.Records) > 0 || s.Snapshot != snapshot {
				t.Errorf("%s: the state is %+v", c.name, s)
			}
		}
		wantCount(t, l, "SELECT count(*) FROM lake.main.t", 10)
		if now := parquetFiles(t, table); !slices.Equal(now, files) {
			t.Errorf("%s: the files went from %v to %v", c.name, files, now)
		}
	}
	commitHead(t, l, state, "next", onlyState)
}

func TestTheFenceLetsOneOfTwoRunsThrough(t *testing.T) {
	first, second := twoOpenings(t)
	// In the first race there is no state yet, and two inserts into an empty table would both commit.
	for race := range 4 {
		lakes, errs := []*Lake{first, second}, make([]error, 2)
		states := []*State{stateOf(t, first, "p"), stateOf(t, second, "p")}
		var racers sync.WaitGroup
		for i, l := range lakes {
			table := numberedTable(t, l, fmt.Sprint("t", race, "_", i))
			racers.Go(func() {
				errs[i] = l.Commit(t.Context(), states[i], Update{Head: []byte{byte(i)}}, func(tx *Tx) error { return tx.Create(t.Context(), table) })
			})
		}
		racers.Wait()
		winner := slices.Index(errs, nil)
		if winner < 0 {
			t.Fatalf("both failed: %v", errs)
		}
		wantFault(t, errs[1-winner], fault.Busy, "pipeline_busy")
		if head := stateOf(t, first, "p").Head; !slices.Equal(head, []byte{byte(winner)}) {
			t.Errorf("run %d won, and the head is %v", winner, head)
		}
		wantCount(t, first, "SELECT count(*) FROM duckdb_tables() WHERE database_name = 'lake' AND schema_name = 'main'", int64(race+1))
	}
}

// DuckLake's own retry would let a run past the fence once the snapshot that it conflicts with has expired.
func TestTheFenceHoldsAfterSnapshotsExpire(t *testing.T) {
	first, second := twoOpenings(t)
	state := stateOf(t, first, "p")
	commitHead(t, first, state, "1", onlyState)
	stale := stateOf(t, second, "p")
	commitHead(t, first, state, "2", onlyState)
	commitHead(t, first, stateOf(t, first, "other"), "1", onlyState)
	if err := exec(t.Context(), first.db, "CALL ducklake_expire_snapshots('lake', older_than => now())"); err != nil {
		t.Fatal(err)
	}
	wantFault(t, second.Commit(t.Context(), stale, Update{Head: []byte("3")}, onlyState), fault.Busy, "pipeline_busy")
}

// DuckLake's own retry would date the deletes back into the other writer's snapshot.
func TestACommitIsReplayedAfterAForeignWrite(t *testing.T) {
	l, foreign := twoOpenings(t)
	state := stateOf(t, l, "p")
	table, keys := filledTable(t, l, state, "t", 10), stageRows(t, l, 3)
	deleting := func(tx *Tx) error { return tx.Merge(t.Context(), table, Merge{Key: []int{0}, Deletes: keys}) }
	commitHead(t, l, state, "first deletes", deleting)
	attempts := 0
	commitHead(t, l, state, "more deletes", func(tx *Tx) error {
		if attempts++; attempts == 1 {
			if err := exec(t.Context(), foreign.db, "CREATE TABLE lake.main.theirs AS SELECT 1 AS n"); err != nil {
				t.Error(err)
			}
		}
		return tx.Remove(t.Context(), table, Region{{Columns: []int{0}, Operator: ">", Values: []string{"8"}}})
	})
	if attempts != 2 {
		t.Errorf("the commit took %d attempts", attempts)
	}
	wantCount(t, l, fmt.Sprintf("SELECT count(*) FROM lake.main.theirs AT (VERSION => %d)", state.Snapshot-1), 1)
	wantCount(t, l, fmt.Sprintf("SELECT count(*) FROM lake.main.t AT (VERSION => %d)", state.Snapshot-1), 7)
	wantCount(t, l, "SELECT count(*) FROM lake.main.t", 5)
	wantCount(t, l, "SELECT count(*) FROM "+metadata+".ducklake_inlined_data_tables", 0)

	if err := l.Commit(t.Context(), state, Update{Head: []byte("again")}, deleting); !errors.Is(err, ErrDiverged) {
		t.Errorf("deleting rows that are gone gives %v", err)
	}
}

func TestStateKeepsAnyBytes(t *testing.T) {
	l := freshLake(t)
	state, odd := stateOf(t, l, "p"), "{DATA_PATH} {SNAPSHOT_ID} '\x00\xff"
	for _, records := range []map[int64][]byte{{1: []byte("a"), 2: []byte("b")}, {1: nil, 2: []byte(odd), 3: nil}} {
		if err := l.Commit(t.Context(), state, Update{Head: []byte(odd), Records: records}, onlyState); err != nil {
			t.Fatal(err)
		}
	}
	for _, s := range []*State{state, stateOf(t, l, "p")} {
		if string(s.Head) != odd || len(s.Records) != 1 || string(s.Records[2].Value) != odd || s.Records[2].Snapshot != state.Snapshot {
			t.Errorf("the state is %+v", s)
		}
	}
}

func TestStateThatCannotBeTrustedIsRefused(t *testing.T) {
	l := freshLake(t)
	for i, c := range []struct{ change, code string }{
		{"UPDATE %[1]s SET format = format + 1; ALTER TABLE %[1]s DROP COLUMN token", "state_newer"},
		{"INSERT INTO %[1]s FROM %[1]s", "state_damaged"},
		{"DELETE FROM %s", "state_damaged"},
	} {
		pipeline := fmt.Sprint("p", i)
		state := stateOf(t, l, pipeline)
		commitHead(t, l, state, "1", onlyState)
		if err := l.Exec(t.Context(), fmt.Sprintf(c.change, state.head().SQL())); err != nil {
			t.Fatal(err)
		}
		_, err := l.ReadState(t.Context(), pipeline)
		wantFault(t, err, fault.Act, fault.Code(c.code))
	}
}

// Read as a hive partition, the folder would overwrite column id; read as a pattern, it would match no file. An odd
// table name would get a random folder, outside which a path is stored whole and breaks when the lake is moved.
func TestAddedFilesSurviveOddFoldersAndNames(t *testing.T) {
	l := openLake(t, Options{Location: filepath.Join(t.TempDir(), "id=7", "[a]'s"), Create: true})
	filledTable(t, l, stateOf(t, l, "p"), "two words", 4)
	wantCount(t, l, `SELECT sum(id)::BIGINT FROM lake.main."two words"`, 10)
	wantCount(t, l, "SELECT count(*) FROM "+metadata+".ducklake_data_file WHERE NOT path_is_relative::BOOLEAN", 0)
}

func TestSweepRemovesOnlyTheOwnersUncommittedFiles(t *testing.T) {
	l, other := twoOpenings(t)
	if err := errors.Join(l.Claim(t.Context(), fmt.Sprint("a", os.Getpid())), other.Claim(t.Context(), fmt.Sprint("b", os.Getpid()))); err != nil {
		t.Fatal(err)
	}
	table := filledTable(t, l, stateOf(t, l, "p"), "t", 10)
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
