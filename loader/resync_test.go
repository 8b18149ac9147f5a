package loader

import (
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestOthersDuringAResync(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2)")
	first := mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, "INSERT INTO a VALUES (4)")
	report, err := Resync(t.Context(), ResyncConfig{Config: duringCopy(t, cfg, func() {
		if got := lakeText(t, cfg, first, "SELECT sum(id)::VARCHAR FROM lake.public.a"); got != "3" {
			t.Errorf("a reader gets the sum %q, want the old one", got)
		}
		status, err := Status(t.Context(), StatusConfig{Config: cfg})
		if err != nil || !status.Running || !status.Slot.InUse || status.Tables[0].Rows != 2 || *status.LagBytes == 0 {
			t.Errorf("status: %+v, %v", status, err)
		}
		if _, err := Check(t.Context(), cfg); err != nil {
			t.Errorf("check: %v", err)
		}
		for _, destroy := range []DestroyConfig{{Config: cfg, DropData: true}, {Config: cfg, Slot: status.Slot.Name}} {
			_, err = Destroy(t.Context(), destroy)
			wantErrorCode(t, err, "pipeline_busy")
		}
	})})
	if err != nil || report.Tables[0].Copied != 3 {
		t.Fatalf("got %+v, %v", report, err)
	}
	checkMirror(t, cfg, report)
}

func TestResyncAfterTheSlotIsInvalidated(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t, pgserver.Options{Settings: map[string]string{"max_slot_wal_keep_size": "32MB"}})
	cfg := configFor(t, server.URL("postgres"))
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id serial PRIMARY KEY)")
	mustSync(t, cfg)
	status := StatusConfig{Config: cfg}
	const segment = "INSERT INTO a DEFAULT VALUES; SELECT pg_switch_wal()"
	for spent := 0; ; spent++ {
		testenv.Exec(t, cfg.Source, segment)
		report, err := Status(t.Context(), status)
		if err != nil || spent == 40 {
			t.Fatalf("no warning came: %+v, %v", report, err)
		}
		if len(report.Warnings) > 0 {
			break
		}
	}
	testenv.Exec(t, cfg.Source, segment)
	testenv.Exec(t, cfg.Source, segment)
	testenv.Exec(t, cfg.Source, "CHECKPOINT")
	report, err := Status(t.Context(), status)
	wantErrorCode(t, err, "slot_lost")
	if report.Slot.State != "lost" {
		t.Errorf("the slot is %+v", report.Slot)
	}
	_, err = Check(t.Context(), cfg)
	wantErrorCode(t, err, "slot_lost")

	if _, err := Resync(t.Context(), ResyncConfig{Config: cfg}); err != nil {
		t.Fatal(err)
	}
	testenv.Exec(t, cfg.Source, "DELETE FROM a WHERE id = 1")
	checkMirror(t, cfg, mustSync(t, cfg))
	status.MaxLag = time.Hour
	if report, err := Status(t.Context(), status); err != nil || report.LastRun == nil || report.LastRun.Status != "ok" {
		t.Errorf("got %+v, %v", report, err)
	}
}
