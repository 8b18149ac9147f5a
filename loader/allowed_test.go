package loader

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnAllowListLeavesOutWhatIsAddedLater(t *testing.T) {
	list := TableSettings{Match: []string{"people"}, Columns: []string{"id", "town"}, History: new(true)}
	r := newRig(t, makePeople, list)
	r.sync()
	r.sync("ALTER TABLE people ADD ssn text DEFAULT 'CLASSIFIED', ADD age int;; INSERT INTO people VALUES (2, '', '', 'Bern', 'CLASSIFIED', 30)")
	r.wantAction("people", Merged)
	r.want("FROM @people", "1,Turku 2,Bern")
	if len(r.report.Warnings) > 0 {
		t.Errorf("the run warns: %q", r.report.Warnings)
	}
	r.cfg.TableSettings = []TableSettings{{Match: list.Match, History: list.History}}
	r.sync("ALTER TABLE people ADD card float DEFAULT random(), ADD note text DEFAULT 'CLASSIFIED';; UPDATE people SET town = 'Riga' WHERE id = 2")
	r.wantAction("people", Merged)
	r.wantWarning("leaves out mail, pin, ssn, age, card, note")
	list.Columns = []string{"id", "town", "age"}
	r.cfg.TableSettings = []TableSettings{list}
	r.sync()
	r.want("FROM @people", "1,Turku,- 2,Riga,30")
	r.wantNoSecret()
	mustVerifyEqual(t, r.cfg)
}

func TestAnAllowListClearsHistoriesAndRetiredTables(t *testing.T) {
	history := TableSettings{Match: []string{"people"}, History: new(true)}
	r := newRig(t, makePeople+"CREATE TABLE gone (id int PRIMARY KEY, said text); INSERT INTO gone VALUES (1, 'CLASSIFIED')", history)
	r.sync()
	r.sync("ALTER TABLE people DROP pin, DROP town; DROP TABLE gone")
	r.cfg.TableSettings = []TableSettings{history, {Match: []string{"*"}, Columns: []string{"id", "town"}}}
	r.sync()
	r.want("SELECT DISTINCT id, town FROM @people__history WHERE town IS NOT NULL", "1,Turku")
	r.want("FROM @gone", "1")
	r.forget()
}

func TestANewTableWaitsForItsName(t *testing.T) {
	r := newRig(t, "CREATE TABLE log (id int PRIMARY KEY) PARTITION BY RANGE (id)")
	r.cfg.NewTables = NewTablesSkip
	r.sync()
	r.cfg.NewTables = ""
	r.sync(makePeople + "CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (0) TO (10); INSERT INTO log VALUES (1)")
	r.wantAction("people", Skipped)
	r.wantWarning("public.people is skipped, because it is new")
	waitFor(t, r.cfg.Source, "SELECT array_agg(tablename::text) = '{log_1}' FROM pg_publication_tables")
	r.resync()
	r.wantTables("log")
	r.want("FROM @log", "1")
	r.wantNoSecret()
	r.cfg.Tables = []string{"public.*", "public.people"}
	r.sync()
	r.wantTables("log people")
}

func TestADetachedPartitionThatIsLetInLaterHidesWhatItsTableDoes(t *testing.T) {
	r := newRig(t, makeCards+"CREATE TABLE notes (id int PRIMARY KEY, city text, pin text)",
		TableSettings{Match: []string{"cards"}, Columns: []string{"id", "year", "number"}, Masks: map[string]string{"number": "null"}},
		TableSettings{Match: []string{"notes"}, Columns: []string{"id", "city"}})
	r.sync()
	// A resync takes skip from its caller, although no sync has stored it.
	r.cfg.NewTables = NewTablesSkip
	r.exec("ALTER TABLE cards DETACH PARTITION old")
	r.resync()
	r.sync("ALTER TABLE old RENAME number TO nr; ALTER TABLE old RENAME TO attic; DROP TABLE notes; CREATE TABLE notes (id int PRIMARY KEY, town text)")
	r.wantWarning("public.attic is skipped, because it is new")
	r.wantWarning("without the listed city, and its list of columns leaves out the new town")
	r.cfg.Tables = []string{"+attic"}
	r.sync()
	r.want("FROM @attic", "1,1 2,1")
	r.wantNoSecret()
}

func TestVerifyAndResyncLetInNothingThatTheirSettingsKeepOut(t *testing.T) {
	r := newRig(t, "CREATE TABLE users (id int PRIMARY KEY, town text); CREATE TABLE notes (id int PRIMARY KEY)")
	r.sync()
	r.exec("ALTER TABLE users ADD ssn text; INSERT INTO users VALUES (1, 'Turku', 'CLASSIFIED');" + makePeople)
	users := []string{"users"}
	wantRefusal := func(cfg Config, text string) {
		t.Helper()
		_, verifyErr := Verify(t.Context(), VerifyConfig{Config: cfg})
		_, resyncErr := Resync(t.Context(), ResyncConfig{Config: cfg})
		for _, err := range []error{verifyErr, resyncErr} {
			wantErrorCode(t, err, "sync_needed")
			if !strings.Contains(fmt.Sprint(err), text) {
				t.Errorf("got %v, want %q", err, text)
			}
		}
	}
	for _, entry := range []TableSettings{
		{Match: users, Columns: []string{"id", "town"}},
		{Match: users, Omit: []string{"ssn"}},
		{Match: users, Masks: map[string]string{"town": "null"}},
		{Match: users, Filter: new("ssn IS NULL")},
	} {
		cfg := r.cfg
		cfg.TableSettings = []TableSettings{entry}
		wantRefusal(cfg, "more of public.users")
	}
	for list, table := range map[string]string{"users,notes": "people", "!people": "people", "*,!notes": "notes"} {
		cfg := r.cfg
		cfg.Tables = []string{list}
		wantRefusal(cfg, "leave out public."+table)
	}

	// The remedy works without a slot too.
	r.exec(loseSlot)
	r.cfg.Tables = []string{"!people"}
	r.cfg.TableSettings = []TableSettings{{Match: users, Omit: []string{"ssn"}}}
	_, err := Resync(t.Context(), ResyncConfig{Config: r.cfg})
	wantErrorCode(t, err, "sync_needed")
	r.cfg.OnLostSlot = LostSlotResync
	r.sync()

	// Settings that show more, or only lack a mirrored table, neither stop a resync nor change anything.
	r.cfg.Tables = []string{"users", "people"}
	r.cfg.TableSettings = []TableSettings{{Match: users, Masks: map[string]string{"ssn": "none"}}}
	r.resync()
	r.wantTables("notes users")
	r.want("FROM @users", "1,Turku")
	r.wantNoSecret()
}

func TestWarningsOfSecretsAreFew(t *testing.T) {
	tables := make([]TablePlan, 2000)
	for i := range tables {
		tables[i] = TablePlan{SourceSchema: "public", SourceTable: fmt.Sprint("t", i)}
		for column := range i % 2 * 12 {
			tables[i].SecretColumns = append(tables[i].SecretColumns, fmt.Sprint("token", column))
		}
	}
	j := Config{}.newJournal()
	warnOfSecrets(j, tables)
	got := j.Summary().Warnings
	if len(got) != 11 || !strings.Contains(got[0], "token9 and 2 more") || !strings.HasPrefix(got[10], "990 more tables") {
		t.Errorf("the warnings are %q", got)
	}
}
