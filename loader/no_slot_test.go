package loader

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestAPipelineChangesBetweenTheTwoWays(t *testing.T) {
	t.Parallel()
	server := testenv.StartWithoutSlots(t, pgserver.Options{Settings: map[string]string{"wal_level": "logical"}})
	r := &rig{T: t, primary: server.URL("postgres")}
	r.cfg, r.reader = folderLake(t, r.primary)
	r.cfg.History = new(true)
	r.cfg.TableSettings = []TableSettings{{Match: []string{"parted"}, SoftDelete: new(true)}}
	reader := r.cfg
	reader.Source = testenv.AsReader(r.primary)
	r.exec(makeItemsAndLog + `; CREATE TABLE parted (id int, n numeric(3, 1)) PARTITION BY RANGE (id);
		CREATE TABLE part PARTITION OF parted (PRIMARY KEY (id)) DEFAULT`)
	wantFailure(t, reader, 3, "missing_right", "NoSlot")
	r.sync()
	items := r.places("items")

	reader.NoSlot = new(true)
	wantFailure(t, reader, 3, "missing_right", "may not drop slot")
	appending := r.cfg
	appending.NoSlot = new(true)
	appending.Append = []string{"log"}
	wantFailure(t, appending, 2, "config_invalid", "append mode")
	failing := r.cfg
	failing.NoSlot = new(true)
	failing.Unfit = UnfitStop
	r.exec("INSERT INTO parted VALUES (1, 'NaN')")
	wantFailure(t, failing, 3, "value_unfit")
	failing.NoSlot = nil
	failing.Unfit = UnfitNull
	mustSync(t, failing)
	r.exec("DELETE FROM parted")
	wantAtSource(t, r.primary, 1, 2)

	for i, step := range []struct {
		noSlot *bool
		action Action
		slots  int
	}{{new(true), Refreshed, 0}, {nil, Refreshed, 0}, {new(false), Copied, 1}, {nil, Merged, 1}} {
		r.cfg.NoSlot = step.noSlot
		r.sync(fmt.Sprintf("UPDATE items SET n = 1 WHERE id = %d", i+1))
		r.want("SELECT sum(n) FROM @items", fmt.Sprint(i+1))
		r.wantAction("items", step.action)
		r.wantMoved("items", items, i+1)
		wantAtSource(t, r.primary, step.slots, 2*step.slots)
	}
	r.want("SELECT count(*), count(_valid_to) FROM @items__history", "1004,4")
}

func TestAFollowerWithoutASlot(t *testing.T) {
	r := newScanRig(t, nil, makeItemsAndLog)
	streaming := r.cfg
	streaming.NoSlot = nil
	wantFailure(t, streaming, 3, "wal_level", "NoSlot")
	if report, err := Check(t.Context(), r.cfg); err != nil || len(report.Warnings) > 0 {
		t.Fatalf("check warns of %q, and fails with %v", report.Warnings, err)
	}
	f := startFollower(t, r.cfg)
	idle := f.caughtUp().Lake.Snapshot
	if later := f.caughtUp().Lake.Snapshot; later != idle {
		t.Errorf("a scan that found nothing has made snapshot %d", later)
	}
	r.exec("DELETE FROM items WHERE id = 1; INSERT INTO log VALUES (1); ALTER TABLE log ADD note text DEFAULT 'a'")
	checkMirror(t, r.cfg, f.caughtUp())
	wantFailure(t, r.cfg, 4, "pipeline_busy")
	wantVerdicts(t, VerifyConfig{Config: streaming}, 0, "items equal 999", "log equal 1001")
	status, err := Status(t.Context(), StatusConfig{Config: streaming, MaxLag: time.Minute})
	if err != nil || !status.NoSlot || status.Slot != nil || !status.Running || len(status.Warnings) > 0 {
		t.Errorf("status reports %+v and %v", status, err)
	}
	r.exec("DELETE FROM items WHERE id = 2")
	checkMirror(t, r.cfg, f.stop())
	if _, err := Destroy(t.Context(), DestroyConfig{Config: streaming}); err != nil {
		t.Error(err)
	}
}

func TestAFirstCopyWithoutASlotGoesOnUnderNewSnapshots(t *testing.T) {
	r := newScanRig(t, nil, "CREATE TABLE items (id int PRIMARY KEY, n int, pad text, body text);"+fmt.Sprintf(fillShuffled, "items"))
	r.cfg.Workers = 1
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	rounds := 0
	inParts(&r.cfg, 128<<10, func() {
		rounds++
		if rounds <= 2 {
			shuffle(t, r.primary, "items", rounds)
		}
		if rounds == 2 {
			stop()
		}
	})
	first, err := Sync(ctx, r.cfg)
	if items := tableNamed(t, first, "items"); err == nil || items.Action != Skipped || items.Copied == 0 {
		t.Fatalf("the run that was stopped reports %+v and %v", first, err)
	}
	r.sync()
	checkMirror(t, r.cfg, r.report)
	if items := tableNamed(t, r.report, "items"); items.Copied >= 600 || rounds < 3 || len(r.report.Warnings) > 0 {
		t.Errorf("after %d snapshots the next run reports %+v, and warns of %q", rounds, items, r.report.Warnings)
	}
	r.wantTables("items")
	r.refresh("UPDATE items SET n = 0 WHERE id = 300", "items=1")
}
