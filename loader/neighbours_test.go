package loader

import (
	"database/sql"
	"testing"

	"github.com/lakeferry/lakeferry/internal/oracle"
	"github.com/lakeferry/lakeferry/internal/testenv"
)

// stockWriter attaches a lake as another program would. A DuckDB catalog admits no sync until it is closed.
func stockWriter(t *testing.T, cfg Config, report Report) *sql.DB {
	t.Helper()
	lake := lakeOf(cfg, report)
	lake.Writable = true
	db := oracle.Open(t, lake)
	db.SetMaxOpenConns(1)
	return db
}

func mustExec(t *testing.T, db *sql.DB, statements string) {
	t.Helper()
	if _, err := db.ExecContext(t.Context(), statements); err != nil {
		t.Fatalf("%v\nin: %s", err, statements)
	}
}

func TestAnOpenDeleteOfAnotherProgramDoublesNoRow(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqlite", "postgres"} {
		cfg := onCatalog(t, kind)
		cfg.NoCompact = true
		testenv.Exec(t, cfg.Source, "CREATE TABLE seats (n int PRIMARY KEY); INSERT INTO seats SELECT generate_series(1, 500)")
		mustSync(t, cfg)
		testenv.Exec(t, cfg.Source, "DELETE FROM seats WHERE n = 10")
		other := stockWriter(t, cfg, mustSync(t, cfg))
		mustExec(t, other, "BEGIN; DELETE FROM lake.public.seats WHERE n > 400")
		testenv.Exec(t, cfg.Source, "DELETE FROM seats WHERE n = 20")
		report := mustSync(t, cfg)
		if _, err := other.ExecContext(t.Context(), "COMMIT"); err == nil {
			t.Errorf("%s: both deletes have landed", kind)
		}
		checkMirror(t, cfg, report)
	}
}
