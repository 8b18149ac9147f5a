package loader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

type copierFunc func(ctx context.Context, job []byte, progress func(bytes, rows int64)) ([]byte, error)

func (f copierFunc) Copy(ctx context.Context, job []byte, progress func(bytes, rows int64)) ([]byte, error) {
	return f(ctx, job, progress)
}

func TestAWorkerCopiesRanges(t *testing.T) {
	t.Parallel()
	cfg, reader := sharedLake(t, testenv.Database(t))
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE items (id int PRIMARY KEY, n numeric, pad text DEFAULT 'x', body text);`+fmt.Sprintf(fillShuffled, "items")+`
		ALTER TABLE items ADD note text DEFAULT 'row-secret-1'; UPDATE items SET n = 'NaN' WHERE id = 600`)
	cfg.MaskKey = testMaskKey
	cfg.limits.rangeBytes = 300 << 10
	worker, err := NewWorker(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer worker.Close()
	var jobs, declined atomic.Int64
	var rewrite atomic.Bool
	cfg.Copier = copierFunc(func(ctx context.Context, job []byte, progress func(bytes, rows int64)) ([]byte, error) {
		// A rewrite makes the table look empty to the snapshot, which only the run can tell.
		if rewrite.Swap(false) {
			testenv.Exec(t, cfg.Source, "ALTER TABLE items ALTER pad TYPE text USING pad || 'x'")
		}
		// The files of an attempt whose result is lost must not count.
		if _, err := worker.Copy(ctx, job, progress); err != nil {
			return nil, err
		}
		result, err := worker.Copy(ctx, job, progress)
		if passed := string(job) + string(result); strings.Contains(passed, "secret") || strings.Contains(passed, "cm93LXNlY3JldC0x") || strings.Contains(passed, testMaskKey) {
			t.Errorf("a secret or a value has passed: %s", passed)
		}
		if bytes.Contains(result, []byte("value_unfit")) {
			declined.Add(1)
		}
		jobs.Add(1)
		return result, err
	})
	report := syncAndCompare(t, cfg, reader)
	if jobs.Load() < 3 || declined.Load() == 0 || len(report.Warnings) != 1 {
		t.Errorf("of %d jobs, %d were handed back; the warnings are %q", jobs.Load(), declined.Load(), report.Warnings)
	}

	cfg.TableSettings = []TableSettings{{Match: []string{"items"}, Masks: map[string]string{"note": "hmac"}}}
	rewrite.Store(true)
	if items := tableNamed(t, mustSync(t, cfg), "items"); items.Copied != 600 {
		t.Errorf("through a rewrite, the run reports %+v", items)
	}
	if _, err := Verify(t.Context(), VerifyConfig{Config: cfg}); err != nil {
		t.Errorf("with a mask: %v", err)
	}
	if _, err := worker.Copy(t.Context(), []byte(`{"format": 1, "folder": "/etc/"}`), nil); err == nil || !strings.Contains(err.Error(), "no run would send") {
		t.Errorf("a job for a local folder gives %v", err)
	}
	cfg.MaskKey += "2"
	wantFailure(t, cfg, 2, "worker_mismatch", "another mask key")
	cfg.Name = "second"
	cfg.TargetSchemas = []string{"public=second"}
	cfg.TableSettings = nil
	wantFailure(t, cfg, 2, "worker_mismatch", "another lake")
}

func TestWorkersNeedALakeThatAllReach(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.Copier = copierFunc(nil)
	wantFailure(t, cfg, 2, "lake_not_shared", "its catalog is a file")
	cfg.Lake = testenv.Database(t)
	cfg.Data = t.TempDir()
	wantFailure(t, cfg, 2, "lake_not_shared", "its data is in a folder")
	_, err := NewWorker(cfg)
	if failure, ok := errors.AsType[*Error](err); !ok || failure.Code != "lake_not_shared" {
		t.Errorf("NewWorker returns %v", err)
	}
}
