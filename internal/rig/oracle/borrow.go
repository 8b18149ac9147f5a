package oracle

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// engine is a DuckDB that Borrow lends.
type engine struct {
	db *sql.DB
	// attached is the stateOf the lake that it has attached, or "" if it has none.
	attached string
}

// idle holds the engines that are not lent, the least recently used first. Loading their extensions takes longer than
// most checks, and so does DuckLake's first look at a catalog.
var idle struct {
	sync.Mutex
	engines []engine
}

// Borrow lends use a DuckDB like that from Open, which has attached the lake since it last changed. Unless the lake is
// writable, use runs in one transaction, which spares each query two of its own. TestMain must pass Setup to testenv.Main.
func Borrow(t testenv.T, lake Lake, use func(db *sql.DB)) {
	t.Helper()
	state := stateOf(lake)
	e := takeIdle(state)
	if e.db == nil {
		e.db = start(t)
	}
	reusable := false
	defer func() {
		if !reusable {
			_ = e.db.Close() // It has only read, so an error loses nothing.
		}
	}()
	exec := func(statement string) {
		t.Helper()
		if _, err := e.db.ExecContext(context.Background(), statement); err != nil {
			t.Fatalf("%s on %s: %v", statement, lake.Attach, err)
		}
	}
	if state == "" || state != e.attached {
		if e.attached != "" {
			exec("DETACH lake")
		}
		if err := attach(e.db, lake); err != nil {
			t.Fatalf("attach %s: %v", lake.Attach, err)
		}
	}
	if lake.Writable {
		use(e.db)
	} else {
		exec("BEGIN")
		use(e.db)
		exec("ROLLBACK")
	}
	if state == "" {
		exec("DETACH lake")
	}
	e.attached = state
	reusable = true
	idle.Lock()
	defer idle.Unlock()
	idle.engines = append(idle.engines, e)
}

// stateOf returns a text that changes whenever a lake's catalog does, or "" if the lake must not stay attached. Only a
// reader of a SQLite catalog holds nothing open between its transactions.
func stateOf(lake Lake) string {
	path, inSQLite := strings.CutPrefix(lake.Attach, "ducklake:sqlite:")
	if !inSQLite || lake.Writable {
		return ""
	}
	catalog, err := os.Stat(path)
	if err != nil {
		return ""
	}
	state := fmt.Sprint(lake, catalog.Size(), catalog.ModTime())
	if log, err := os.Stat(path + "-wal"); err == nil && log.Size() > 0 {
		state += fmt.Sprint(log.Size(), log.ModTime())
	}
	return state
}

// takeIdle prefers the engine that has a lake attached in some state. It returns none if all are lent.
func takeIdle(state string) engine {
	idle.Lock()
	defer idle.Unlock()
	if len(idle.engines) == 0 {
		return engine{}
	}
	i := max(slices.IndexFunc(idle.engines, func(e engine) bool { return e.attached == state }), 0)
	e := idle.engines[i]
	idle.engines = slices.Delete(idle.engines, i, i+1)
	return e
}

// Query is Rows in a borrowed DuckDB.
func Query(t testenv.T, lake Lake, query string) (rows [][]sql.NullString, err error) {
	t.Helper()
	Borrow(t, lake, func(db *sql.DB) { rows, err = Rows(db, query) })
	return rows, err
}

// Setup has the DuckDBs of Borrow closed when all tests have ended.
func Setup(t testenv.T) {
	t.Cleanup(func() {
		for _, e := range idle.engines {
			_ = e.db.Close() // It has only read, so an error loses nothing.
		}
	})
}
