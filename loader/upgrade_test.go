package loader

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
	"github.com/lakeferry/lakeferry/internal/term"
)

// syncAsReleased has the command of an earlier release sync with a file. `make setup` builds it.
func (r *rig) syncAsReleased(commit, settings string) ([]byte, error) {
	file := filepath.Join(r.TempDir(), "lakeferry.yaml")
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		r.Fatal(err)
	}
	command := exec.CommandContext(r.Context(), checkout.Path(".cache", "release-"+commit, "lakeferry"),
		"sync", r.cfg.Source, r.cfg.Lake, "--config", file, "--extension-dir", r.cfg.ExtensionDir, "--json")
	command.Env = []string{"LAKEFERRY_MASK_KEY=" + testMaskKey}
	return command.CombinedOutput()
}

func TestALakeOfFormat1OpensWhole(t *testing.T) {
	const settings = `table_settings:
  - {match: people, history: true, soft_delete: true, mask_hmac: [mail], omit: [pin], filter: id < 100}
  - {match: log, mode: append}
  - {match: vault, exclude: true}`
	r := newRig(t, "SELECT")
	for _, statements := range []string{
		`CREATE TABLE people (id int PRIMARY KEY, mail text, pin text, ssn text, took interval, due money, share numeric);
		INSERT INTO people SELECT i, 'CLASSIFIED', 'CLASSIFIED', 'CLASSIFIED', i * interval '1 mon 1.5 s', i * -1000.25, i / 3.0 FROM generate_series(1, 3) i;
		CREATE TABLE log (n int, took interval); INSERT INTO log VALUES (1, '1 day'), (2, '2 days');
		CREATE TABLE closed (id int PRIMARY KEY); INSERT INTO closed VALUES (1); CREATE TABLE vault (k text); INSERT INTO vault VALUES ('CLASSIFIED')`,
		"DELETE FROM people WHERE id = 1; DELETE FROM log WHERE n = 1; DROP TABLE closed",
		"ALTER TABLE people ALTER ssn TYPE int USING 0",
	} {
		r.exec(statements)
		if output, err := r.syncAsReleased("70d0651", settings); err != nil {
			t.Fatalf("the released command, which `make setup` builds: %v\n%s", err, output)
		}
	}
	r.sync("UPDATE people SET took = '5 days' WHERE id = 2; INSERT INTO log VALUES (3, '3 days')")
	wantActions(t, r.report, Merged, Merged)
	r.wantWarning(term.Resync.String())
	r.want("SELECT id, took, due, _deleted_at IS NULL FROM @people", "1,1 mon 00:00:01.5,-$1,000.25,false 2,5 days,-$2,000.50,true 3,3 mons 00:00:04.5,-$3,000.75,true")
	mustVerifyEqual(t, r.cfg)

	r.resync()
	r.want("SELECT took, took__text, due, share, share__text FROM @people WHERE id = 1", "2592001.500000,1 mon 00:00:01.5,-1000.25,0.3333333333333333,0.33333333333333333333")
	r.want("SELECT id, took__text FROM @people__history WHERE id = 2", "2,2 mons 00:00:03 2,2 mons 00:00:03 2,5 days")
	r.want("FROM @log", "1,86400.000000,1 day 2,172800.000000,2 days 3,259200.000000,3 days")
	r.want("FROM @closed", "1")

	r.cfg.TableSettings = []TableSettings{{Match: []string{"people"}, History: new(true), SoftDelete: new(true), Omit: []string{"ssn"}}}
	r.cfg.Tables = []string{}
	r.sync()
	r.forget()
	mustVerifyEqual(t, r.cfg)
	if output, _ := r.syncAsReleased("70d0651", settings); !bytes.Contains(output, []byte("state_newer")) {
		t.Errorf("the released command does not refuse the lake now:\n%s", output)
	}
}
