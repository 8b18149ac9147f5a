package loader

import (
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestAPipelineUnderANewNameTakesOverADestroyedOne(t *testing.T) {
	r := newRig(t, `CREATE TABLE people (id int PRIMARY KEY, mail text, pin text); CREATE TABLE keys (k text PRIMARY KEY);
		INSERT INTO people VALUES (1, 'CLASSIFIED', 'CLASSIFIED'), (2, 'CLASSIFIED', 'CLASSIFIED');
		INSERT INTO keys VALUES ('CLASSIFIED')`,
		TableSettings{Match: []string{"people"}, History: new(true), SoftDelete: new(true), Omit: []string{"pin"}, Masks: map[string]string{"mail": "null"}})
	r.cfg.Name = "shop"
	r.cfg.Tables = []string{"!keys"}
	r.sync()
	r.sync("DELETE FROM people WHERE id = 1")
	old := r.cfg

	// The new name comes without the settings, as from a file that has lost them.
	r.cfg.Name = "store"
	r.cfg.Tables = []string{}
	r.cfg.TableSettings = []TableSettings{{Match: []string{"people"}, History: new(true), SoftDelete: new(true)}}
	_, err := Sync(t.Context(), r.cfg)
	wantErrorCode(t, err, "table_foreign")
	if _, err := Destroy(t.Context(), DestroyConfig{Config: old}); err != nil {
		t.Fatal(err)
	}

	stranger := r.cfg
	stranger.Source = testenv.Database(t)
	testenv.Exec(t, stranger.Source, "CREATE TABLE people (id int PRIMARY KEY)")
	_, err = Sync(t.Context(), stranger)
	wantErrorCode(t, err, "table_foreign")

	apart := old
	apart.Name = "apart"
	apart.TargetSchemas = []string{"apart"}
	mustSync(t, apart)
	if _, err := Destroy(t.Context(), DestroyConfig{Config: apart, DropData: true}); err != nil {
		t.Fatal(err)
	}

	if _, err := Check(t.Context(), r.cfg); err != nil {
		t.Errorf("check: %v", err)
	}
	r.sync("INSERT INTO people VALUES (3, 'CLASSIFIED', 'CLASSIFIED')")
	r.wantWarning("takes over the tables and settings of pipeline shop")
	r.wantTables("people people__history")
	r.want("SELECT id, mail, _deleted_at IS NOT NULL FROM @people", "1,-,true 2,-,false 3,-,false")
	r.want("SELECT DISTINCT id FROM @people__history", "1 2 3")
	r.want("SELECT table_name FROM information_schema.tables WHERE table_schema = '_lakeferry'", "freshness runs_store state_store tables_store")
	r.want("SELECT count(*) FROM lake._lakeferry.runs_store", "3")
	r.wantNoSecret()
	r.sync("DELETE FROM people WHERE id = 2")
	r.wantAction("people", Merged)

	if _, err := Destroy(t.Context(), DestroyConfig{Config: r.cfg}); err != nil {
		t.Fatal(err)
	}
	admin := testenv.Postgres(t).URL("postgres")
	name := scalar[string](t, old.Source, "SELECT current_database()::text")
	testenv.Exec(t, admin, "DROP DATABASE "+name+" WITH (FORCE)")
	testenv.Exec(t, admin, "CREATE DATABASE "+name)
	namesake := r.cfg
	namesake.Name = "namesake"
	namesake.OnLostSlot = LostSlotResync
	testenv.Exec(t, namesake.Source, "CREATE TABLE people (id int PRIMARY KEY, mail text, pin text)")
	_, err = Sync(t.Context(), namesake)
	wantErrorCode(t, err, "table_foreign")
}
