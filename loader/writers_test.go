package loader

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// Each batch adds 1,000 rows and stamps all earlier ones with its number, so a table's size says what it must hold.
func TestManyWritersShareALake(t *testing.T) {
	t.Parallel()
	first, reader := sharedLake(t, testenv.Database(t))
	second := first
	second.Source = testenv.Database(t)
	second.Name = "second"
	second.TargetSchemas = []string{"public=second"}
	reader.Attach = "ducklake:postgres:" + first.Lake
	const batch = "UPDATE %[1]s SET batch = %[2]d; INSERT INTO %[1]s SELECT i + 1000 * %[2]d, %[2]d FROM generate_series(1, 1000) g (i)"
	together := func(jobs ...func() error) {
		var group errgroup.Group
		for _, job := range jobs {
			group.Go(job)
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	pipeline := func(cfg Config, from, to int) func() error {
		source := testenv.Connect(t, cfg.Source)
		return func() error {
			for n := from; n <= to; n++ {
				if _, err := source.Exec(t.Context(), "CREATE TABLE IF NOT EXISTS t (id int PRIMARY KEY, batch int); "+fmt.Sprintf(batch, "t", n)); err != nil {
					return err
				}
				if _, err := Sync(t.Context(), cfg); err != nil {
					return err
				}
			}
			return nil
		}
	}
	together(pipeline(first, 1, 1), pipeline(second, 1, 1)) // they race to make the lake, too

	polling := oracle.Open(t, reader)
	reader.Writable = true
	foreign := oracle.Open(t, reader)
	if _, err := foreign.Exec("CREATE TABLE lake.main.t (id INTEGER, batch INTEGER)"); err != nil {
		t.Fatal(err)
	}
	look := func(schema, at string) (batches int, err error) {
		var rows, distinct, least int
		err = polling.QueryRow("SELECT count(*), count(DISTINCT id), coalesce(min(batch), 0), coalesce(max(batch), 0) FROM lake."+schema+".t"+at).
			Scan(&rows, &distinct, &least, &batches)
		if err == nil && (rows != 1000*batches || distinct != rows || least != batches) {
			err = fmt.Errorf("%s.t%s has %d rows with %d ids, of batches %d to %d", schema, at, rows, distinct, least, batches)
		}
		return batches, err
	}
	var writing atomic.Int64
	writer := func(job func() error) func() error {
		writing.Add(1)
		return func() error { defer writing.Add(-1); return job() }
	}
	schemas := []string{"public", "second"}
	together(writer(pipeline(first, 2, 5)), writer(pipeline(second, 2, 5)), writer(func() (err error) {
		for n := 1; n <= 5 && err == nil; n++ {
			time.Sleep(300 * time.Millisecond)
			_, err = foreign.Exec(fmt.Sprintf("INSERT INTO lake.main.t SELECT i + 1000 * %d, 0 FROM generate_series(1, 1000) g (i)", n))
		}
		return err
	}), func() (err error) {
		for i := 0; writing.Load() > 0 && err == nil; i++ {
			time.Sleep(200 * time.Millisecond)
			_, err = look(schemas[i%2], "")
		}
		return err
	})

	var made, last int
	err := polling.QueryRow("SELECT max(begin_snapshot), (SELECT max(snapshot_id) FROM lake.snapshots()) FROM __ducklake_metadata_lake.ducklake_table").Scan(&made, &last)
	if err != nil {
		t.Fatal(err)
	}
	for _, schema := range schemas {
		var history []int
		for snapshot := made; snapshot <= last; snapshot++ {
			batches, err := look(schema, fmt.Sprintf(" AT (VERSION => %d)", snapshot))
			history = append(history, batches)
			if err != nil {
				t.Error(err)
			}
		}
		if !slices.Equal(slices.Compact(history), []int{1, 2, 3, 4, 5}) {
			t.Errorf("%s.t went through the batches %v", schema, history)
		}
	}
	var history []int
	for snapshot := made; snapshot <= last; snapshot++ {
		var rows int
		if err := polling.QueryRow(fmt.Sprintf("SELECT count(DISTINCT id) FROM lake.main.t AT (VERSION => %d)", snapshot)).Scan(&rows); err != nil {
			t.Fatal(err)
		}
		history = append(history, rows)
	}
	if !slices.Equal(slices.Compact(history), []int{0, 1000, 2000, 3000, 4000, 5000}) {
		t.Errorf("the other writer's table had %v rows", history)
	}
}
