package loader

import (
	"slices"
	"testing"
)

func (r *rig) drop(table string, wantDropped ...string) DropReport {
	r.Helper()
	report, err := Drop(r.Context(), DropConfig{Config: r.cfg, Table: table})
	if err != nil || !slices.Equal(report.DroppedTables, wantDropped) {
		r.Fatalf("drop %s gives %+v and %v, want %q dropped", table, report, err, wantDropped)
	}
	return report
}

func TestDropRemovesAllThatIsStillThePipelines(t *testing.T) {
	r := newRig(t, `CREATE TABLE stays (id int PRIMARY KEY, d numeric(5,2)); INSERT INTO stays VALUES (1, 'NaN');
		CREATE TABLE "{DATA_PATH}" (LIKE stays INCLUDING ALL); INSERT INTO "{DATA_PATH}" VALUES (1, 'NaN'), (2, 'NaN');
		CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (1); CREATE TABLE packed AS SELECT 1 AS n;
		CREATE TABLE swapped (id int PRIMARY KEY)`,
		TableSettings{Match: []string{"notes"}, SoftDelete: new(true)},
		TableSettings{Match: []string{"notes", "swapped"}, History: new(true)},
		TableSettings{Match: []string{"packed"}, Format: "vortex"})
	r.cfg.Unfit = UnfitNull
	r.sync()
	r.cfg.TableSettings = r.cfg.TableSettings[1:]
	r.sync("DELETE FROM notes")
	r.sync(`DROP TABLE "{DATA_PATH}", notes, packed, swapped`)
	asStockWriter(t, r.cfg, r.report, "DROP TABLE lake.public.swapped; CREATE TABLE lake.public.swapped (mine int)")

	r.drop("public.notes", "public.notes", "public.notes__kept", "public.notes__history")
	r.drop("PACKED", "public.packed")
	r.drop("swapped", "public.swapped__history")
	report, err := Drop(t.Context(), DropConfig{Config: r.cfg, Table: `"{DATA_PATH}"`})
	if err != nil || report.DeletedOriginals != 2 || report.Remembered {
		t.Errorf("drop gives %+v and %v", report, err)
	}
	r.wantTables("stays swapped")
	r.want("SELECT source_table FROM lake._lakeferry.unfit_default", "stays")
	r.want("SELECT count(*) FROM lake._lakeferry.tables_default", "1")
}

func TestDropForgetsNothingThatWasHidden(t *testing.T) {
	const columns = " (id int PRIMARY KEY, mail text, pin text)"
	const rows = " VALUES (1, 'CLASSIFIED', 'CLASSIFIED'), (100, 'CLASSIFIED', 'CLASSIFIED')"
	r := newRig(t, "CREATE TABLE users"+columns+"; CREATE TABLE paused (id int PRIMARY KEY, pin text); INSERT INTO paused VALUES (1, 'CLASSIFIED')",
		TableSettings{Match: []string{"users"}, Omit: []string{"pin"}, Masks: map[string]string{"mail": "null"}, Filter: new("id < 100")},
		TableSettings{Match: []string{"paused"}, Omit: []string{"pin"}, History: new(true), SoftDelete: new(true)})
	r.sync()
	// From here on no setting hides anything under the tables' names, so only their records know of it.
	r.cfg.TableSettings = []TableSettings{{Match: []string{"resting"}, History: new(true), SoftDelete: new(true)}}
	r.sync("ALTER TABLE users RENAME TO people; ALTER TABLE paused RENAME TO resting")
	r.cfg.Tables = []string{"anchor"}
	r.sync("DROP TABLE people; CREATE TABLE anchor (n int)")
	if !r.drop("people", "public.people").Remembered {
		t.Error("the report does not say that the table is remembered")
	}
	r.drop("resting", "public.resting", "public.resting__history")
	_, err := Drop(t.Context(), DropConfig{Config: r.cfg, Table: "people"})
	wantErrorCode(t, err, "table_unknown")
	r.want("SELECT source_table FROM "+freshness, "anchor")

	r.cfg.Tables = []string{"*"}
	r.sync("CREATE TABLE backup" + columns + "; INSERT INTO backup" + rows)
	r.wantAction("backup", Skipped)
	r.wantColumns("resting", "id _deleted_at")
	if _, err := Destroy(t.Context(), DestroyConfig{Config: r.cfg}); err != nil {
		t.Fatal(err)
	}
	r.sync("CREATE TABLE people" + columns + "; INSERT INTO people" + rows)
	r.want("FROM @people", "1,-")
	r.want("SELECT source_table, state FROM "+freshness, "anchor,current people,current resting,current")
	r.wantNoSecret()
}

func TestAFollowerOutlastsADrop(t *testing.T) {
	t.Parallel()
	r := rigAt(t, backend{catalog: "postgres"})
	r.exec("CREATE TABLE live (id int PRIMARY KEY); CREATE TABLE dead (id int PRIMARY KEY)")
	r.sync()
	r.exec("DROP TABLE dead")
	r.cfg.RetryFor = -1
	f := startFollower(t, r.cfg)
	f.caughtUp()
	// The follower commits while the question is open, and again after the drop.
	_, err := Drop(t.Context(), DropConfig{Config: r.cfg, Table: "dead", Confirm: func(DropReport) error {
		r.exec("INSERT INTO live VALUES (1)")
		f.caughtUp()
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	r.exec("INSERT INTO live VALUES (2)")
	f.caughtUp()
	f.stop()
	if len(f.failures) > 0 {
		t.Errorf("the follower has reported %q", f.failures)
	}
	r.want("FROM @live", "1 2")
	r.want("SELECT source_table FROM "+freshness, "live")
}

func TestDropSparesATableThatComesBackMeanwhile(t *testing.T) {
	r := newRig(t, "CREATE TABLE back (id int PRIMARY KEY); INSERT INTO back VALUES (1)")
	r.sync()
	if _, err := Destroy(t.Context(), DestroyConfig{Config: r.cfg}); err != nil {
		t.Fatal(err)
	}
	_, err := Drop(t.Context(), DropConfig{Config: r.cfg, Table: "back", Confirm: func(DropReport) error {
		r.sync()
		return nil
	}})
	wantErrorCode(t, err, "pipeline_busy")
	r.want("FROM @back", "1")
}
