package maintain

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake"
)

// twoFiles makes a table whose row 7 lies in the first of two small files.
func twoFiles(t *testing.T, l *lake.Lake, table string) CompactOptions {
	laketest.Exec(t, l, "CREATE TABLE lake."+table+" AS FROM range(100) r(n)", "INSERT INTO lake."+table+" FROM range(100, 200)")
	return CompactOptions{Tables: []lake.Name{{Schema: "main", Table: table}}, Thorough: true}
}

// wantRowErased keeps nothing but the current snapshot, and then looks for row 7 in all of a table's files.
func wantRowErased(t *testing.T, l *lake.Lake, table string) {
	t.Helper()
	_, err := Clean(t.Context(), l, CleanOptions{Keep: new(time.Duration(0))})
	laketest.Must(t, err)
	files := fmt.Sprintf("read_parquet('%smain/%s/*.parquet', union_by_name = true)", l.DataPath(), table)
	laketest.WantAnswer(t, l, "SELECT count(*) FROM "+files+" WHERE n = 7", "0")
	laketest.WantAnswer(t, l, "SELECT (SELECT count(n) FROM "+files+") - count(*) FROM lake."+table, "0")
}

// A compaction has copied a row that is then deleted and purged. Its swap must not bring that back as a stale row.
func TestACompactionGivesWayToAPurge(t *testing.T) {
	l := laketest.Fresh(t)
	for i, meanwhile := range []func(table string, opts CompactOptions){
		func(table string, opts CompactOptions) {
			laketest.Exec(t, l, "DELETE FROM lake."+table+" WHERE n = 7")
			tainted, err := taintedFiles(t.Context(), l, opts.Tables)
			laketest.Must(t, err)
			for name := range tainted {
				_, err = Compact(t.Context(), l, CompactOptions{Tables: opts.Tables, Outdated: map[string]bool{name: true}})
				laketest.Must(t, err)
			}
		},
		func(table string, _ CompactOptions) {
			laketest.Exec(t, l, "DELETE FROM lake."+table+" WHERE n < 100")
			_, err := Clean(t.Context(), l, CleanOptions{Keep: new(time.Duration(0))})
			laketest.Must(t, err)
		},
		func(table string, _ CompactOptions) {
			orphans, err := FindOrphans(t.Context(), l, nil)
			laketest.Must(t, err)
			_, err = RemoveOrphans(t.Context(), l, orphans, false)
			laketest.Must(t, err)
			laketest.Exec(t, l, "DELETE FROM lake."+table+" WHERE n < 100")
		},
	} {
		table := fmt.Sprint("t", i)
		opts := twoFiles(t, l, table)
		opts.Await = func(context.Context) { meanwhile(table, opts) }
		_, err := Compact(t.Context(), l, opts)
		laketest.Must(t, err)
		wantRowErased(t, l, table)
	}
}

// Another compaction swaps first, with a copy that has the deleted row.
func TestAPurgeFollowsADeletedRowIntoAnotherCopy(t *testing.T) {
	l := laketest.Fresh(t)
	other := twoFiles(t, l, "t")
	purge := other
	copied := make(chan struct{})
	mayLand := make(chan struct{})
	other.Await = func(context.Context) {
		close(copied)
		<-mayLand
	}
	landed := Start(t.Context(), l, other)
	<-copied
	laketest.Exec(t, l, "DELETE FROM lake.t WHERE n = 7")
	var once sync.Once
	purge.Await = func(context.Context) {
		once.Do(func() {
			close(mayLand)
			laketest.Must(t, (<-landed).Err)
		})
	}
	_, err := Purge(t.Context(), l, purge)
	laketest.Must(t, err)
	wantRowErased(t, l, "t")
}
