package loader

import (
	"fmt"
	"testing"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

var softEverywhere = TableSettings{Match: []string{"*"}, SoftDelete: new(true)}

// The first cluster is new too, so that the two give out the same oids, and to other tables.
func TestARestoreMovesNoKeptRow(t *testing.T) {
	r := newRig(t, "SELECT", softEverywhere, TableSettings{Match: []string{"wages"}, Omit: []string{"pin"}})
	first := testenv.StartPostgres(t, pgserver.Options{})
	testenv.Exec(t, first.URL("postgres"), "CREATE DATABASE shop")
	r.cfg.Source = first.URL("shop")
	r.cfg.History = new(true)
	r.cfg.Tables = []string{"!keys"}
	r.cfg.OnSchemaChange = SchemaChangeStop
	r.sync(`CREATE TABLE closed (id int, was text); CREATE TABLE wages (id int, gone int, pin text, said text, more text);
		CREATE TABLE goods (id int, said text); CREATE TABLE keys (k text); ALTER TABLE wages DROP gone;
		ALTER TABLE closed ADD PRIMARY KEY (id); ALTER TABLE wages ADD PRIMARY KEY (id); ALTER TABLE goods ADD PRIMARY KEY (id);
		INSERT INTO closed VALUES (1, 'only here'); INSERT INTO keys VALUES ('CLASSIFIED');
		INSERT INTO wages VALUES (1, 'CLASSIFIED', 'w1', 'm'), (2, 'CLASSIFIED', 'w2', 'm'); INSERT INTO goods VALUES (1, 'g1'), (2, 'g2');;
		SELECT pg_switch_wal();; UPDATE goods SET id = id;; SELECT pg_switch_wal()`)
	r.sync("DROP TABLE closed; DELETE FROM wages WHERE id = 1; DELETE FROM goods WHERE id = 2; ALTER TABLE keys RENAME TO locks")
	r.restore()
	r.exec("UPDATE goods SET said = 'g3'")
	r.resync()
	r.wantWarning("positions are lower")
	r.sync("UPDATE goods SET said = 'g4'")
	r.wantAction("goods", Merged)
	r.resync()
	r.sync("UPDATE goods SET said = 'g5'")
	r.want("SELECT id, was FROM @closed", "1,only here")
	r.want("SELECT id, said, more, _deleted_at IS NULL FROM @wages", "1,w1,m,false 2,w2,m,true")
	r.want("SELECT id, said, _deleted_at IS NULL FROM @goods", "1,g5,true 2,g2,false")
	r.want("SELECT said, more FROM @wages__history", "w1,m w2,m")
	r.want("SELECT string_agg(said, '<' ORDER BY _valid_from_lsn), bool_and(_valid_to_lsn > _valid_from_lsn) FROM @goods__history WHERE id = 1", "g1<g3<g4<g5,true")
	r.wantNoSecret()
	mustVerifyEqual(t, r.cfg)
}

func TestHistoriesGoOnRisingAfterADestroyAndARestore(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1);; SELECT pg_switch_wal();; UPDATE t SET n = 1;; SELECT pg_switch_wal()")
	r.cfg.History = new(true)
	r.sync()
	if _, err := Destroy(t.Context(), DestroyConfig{Config: r.cfg}); err != nil {
		t.Fatal(err)
	}
	r.restore()
	r.cfg.OnLostSlot = LostSlotResync
	r.sync("UPDATE t SET n = 2")
	r.sync("UPDATE t SET n = 3; TRUNCATE t")
	r.want("SELECT string_agg(n::VARCHAR, '<' ORDER BY _valid_from_lsn), bool_and(_valid_to_lsn > _valid_from_lsn) FROM @t__history", "1<2,true")
}

func newArchive(t *testing.T, statements string, settings ...TableSettings) *rig {
	r := newRig(t, statements, settings...)
	r.cfg.Append = []string{"log"}
	r.sync()
	return r
}

func TestAnAppendTableOutlastsEveryCopy(t *testing.T) {
	for _, format := range []string{"parquet", "vortex"} {
		t.Run(format, func(t *testing.T) {
			settings := TableSettings{Match: []string{"log"}, Format: format}
			r := newArchive(t, "CREATE TABLE log (n int, who text, v numeric); INSERT INTO log VALUES (1, 'a', 1.5), (2, 'b', 2), (2, 'b', 2), (3, 'c', 3.50)", settings)
			r.reader.Setup = []string{"LOAD " + duck.Literal(extension.Path(r.cfg.ExtensionDir, extension.Vortex))}
			r.exec("DELETE FROM log WHERE n = 1 OR ctid = '(0,2)';; INSERT INTO log VALUES (3, 'c', 3.5), (4, 'd', 4);; DELETE FROM log WHERE n = 4")
			for range 2 {
				r.resync()
				r.want("SELECT n FROM @log", "1 2 2 3 3 4")
			}
			if copied := tableNamed(t, r.report, "log").Copied; copied != 3 {
				t.Errorf("the report counts %d copied rows", copied)
			}
			r.sync("INSERT INTO log VALUES (5, 'e', 1e-20)")
			r.want("SELECT n, v, v__text FROM @log", "1,1.5,1.5 2,2.0,2 2,2.0,2 3,3.5,3.5 3,3.5,3.50 4,4.0,4 5,1e-20,0.00000000000000000001")
			r.sync("ALTER TABLE log ALTER v TYPE int")
			r.want("SELECT n, v, v__text__1 FROM @log", "1,-,1.5 2,2,- 2,2,- 3,4,3.5 3,4,3.50 4,4,- 5,0,0.00000000000000000001")
			settings.Masks = map[string]string{"who": "hmac"}
			r.cfg.TableSettings = []TableSettings{settings}
			r.sync("ALTER TABLE log ADD late int DEFAULT 9")
			r.want("SELECT n, late FROM @log WHERE who = '"+arrowconv.HMAC(testMaskKey, "b")+"'", "2,- 2,9")
			r.sync("ALTER TABLE log ADD v__1 text;; INSERT INTO log (n, v__1) VALUES (6, 'mine')")
			r.want("SELECT n, v__1, v__1__1 FROM @log WHERE n IN (1, 6)", "1,-,1.5 6,mine,-")
			r.exec("TRUNCATE log; INSERT INTO log VALUES (7)")
			r.resync()
			r.want("SELECT n FROM @log", "7")
		})
	}
}

func TestAnAppendTableWithAKeyKeepsRowsAsTheyWereInserted(t *testing.T) {
	r := newArchive(t, "CREATE TABLE log (id int PRIMARY KEY, said text, pin text); INSERT INTO log VALUES (1, 'a', 'p'), (2, 'b', 'q'), (3, 'c', 'r')",
		TableSettings{Match: []string{"log"}, Omit: []string{"pin"}})
	r.sync("UPDATE log SET said = 'later'; DELETE FROM log WHERE id > 1; INSERT INTO log VALUES (2, 'again', 's')")
	r.cfg.TableSettings = []TableSettings{{Match: []string{"log"}, Masks: map[string]string{"pin": "none", "id": "hmac"}}}
	r.sync()
	r.want("SELECT said, pin, id = '"+arrowconv.HMAC(testMaskKey, "2")+"' FROM @log", "a,p,false again,s,true b,-,true c,-,false")
	r.cfg.TableSettings[0].Filter = new("said <> 'c'")
	r.sync()
	r.want("SELECT said FROM @log", "a again b")
}

func TestAWidenedAppendTableKeepsAValueThatWasUpdatedSince(t *testing.T) {
	for unfit, want := range map[UnfitPolicy]string{UnfitWiden: "1,1.5,1.50 2,2.0,2 3,1e-10,0.0000000001", UnfitText: "1,1.50 2,2 3,0.0000000001"} {
		t.Run(string(unfit), func(t *testing.T) {
			r := newArchive(t, "CREATE TABLE log (id int PRIMARY KEY, v numeric); INSERT INTO log VALUES (1, 1.50), (2, 2)")
			r.cfg.Unfit = unfit
			r.sync("INSERT INTO log VALUES (3, 1e-10);; UPDATE log SET v = 9 WHERE id > 1")
			r.want("FROM @log", want)
		})
	}
}

func TestRenamedLabelsDoubleNoAppendedRow(t *testing.T) {
	r := newArchive(t, "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE log (n int, m mood); INSERT INTO log VALUES (1, 'sad'), (2, 'sad')")
	r.sync("DELETE FROM log WHERE n = 1; ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'; INSERT INTO log VALUES (3, 'blue')")
	r.want("FROM @log", "1,sad 2,blue 3,blue")
}

func TestOnlyATruncateRemovesAppendedRowsAndOnlyItsOwn(t *testing.T) {
	r := newArchive(t, `CREATE TABLE log (n int, day text) PARTITION BY LIST (day); CREATE TABLE mon PARTITION OF log FOR VALUES IN ('mon');
		CREATE TABLE tue PARTITION OF log FOR VALUES IN ('tue'); CREATE TABLE rest PARTITION OF log DEFAULT;
		INSERT INTO log VALUES (1, 'mon'), (2, 'tue'), (3, 'wed'), (4, NULL), (5, 'thu')`)
	r.sync("INSERT INTO log VALUES (6, 'mon');; DROP TABLE mon")
	r.wantAction("log", Merged)
	r.sync("ALTER TABLE log DETACH PARTITION tue;; ALTER TABLE log ATTACH PARTITION tue FOR VALUES IN ('tue')")
	r.sync(`CREATE TABLE wed (LIKE log); INSERT INTO wed VALUES (3, 'wed'), (7, 'wed'); DELETE FROM rest WHERE n = 3;
		ALTER TABLE log ATTACH PARTITION wed FOR VALUES IN ('wed')`)
	r.wantAction("log", Merged)
	r.want("SELECT n FROM @log", "1 2 3 4 5 6 7")
	r.sync("DELETE FROM log WHERE n = 2; INSERT INTO log VALUES (8, 'fri');; TRUNCATE rest;; INSERT INTO log VALUES (9, 'fri')")
	r.want("SELECT n FROM @log", "1 2 3 6 7 9")
	r.sync("DROP TABLE rest, wed")
	r.sync("TRUNCATE tue")
	r.want("SELECT n FROM @log", "1 3 6 7 9")
	r.sync("CREATE TABLE sat PARTITION OF log FOR VALUES IN ('sat')")
	r.sync("TRUNCATE log;; INSERT INTO log VALUES (10, 'sat')")
	r.want("SELECT n FROM @log", "10")
}

func TestATruncatedHashPartitionTakesItsDeletedRowsAlong(t *testing.T) {
	r := newArchive(t, `CREATE TABLE log (n int, at timestamptz) PARTITION BY HASH (at, n); CREATE TABLE even PARTITION OF log FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE odd PARTITION OF log FOR VALUES WITH (MODULUS 2, REMAINDER 1); INSERT INTO log SELECT i, to_timestamp(i / 7.0) FROM generate_series(1, 50) i`)
	want := scalar[string](t, r.cfg.Source, "SELECT count(*) || ',' || sum(n) FROM odd")
	r.sync("DELETE FROM log WHERE n < 25;; TRUNCATE even")
	r.want("SELECT count(*), sum(n) FROM @log", want)
}

func TestKeptRowsThatATableCannotTakeOverStayBesideIt(t *testing.T) {
	r := newArchive(t, `CREATE TABLE log (id int PRIMARY KEY, pin text); CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);
		INSERT INTO log VALUES (1, 'CLASSIFIED'), (2, 'CLASSIFIED')`, TableSettings{Match: []string{"t"}, SoftDelete: new(true)})
	r.sync("DELETE FROM log WHERE id = 1; DELETE FROM t WHERE id = 1")
	runInLake(t, r.cfg, "ALTER TABLE t ADD mine int")
	r.cfg.Append = []string{}
	r.report = mustSync(t, r.cfg)
	r.wantWarning("stays as public.log__kept")
	r.want("SELECT id FROM @log", "2")
	r.want("SELECT id FROM @t__kept WHERE _deleted_at IS NOT NULL", "1")
	r.cfg.TableSettings = append(r.cfg.TableSettings, TableSettings{Match: []string{"log"}, Omit: []string{"pin"}})
	r.sync()
	r.forget()
	r.want("FROM @log__kept", "1 2")
}

func TestATableThatLeavesAppendModeHidesItsKeptRowsInTheSameRun(t *testing.T) {
	for _, format := range []string{"parquet", "vortex"} {
		t.Run(format, func(t *testing.T) {
			r := newArchive(t, "CREATE TABLE log (id int PRIMARY KEY, pin text); INSERT INTO log VALUES (1, 'CLASSIFIED'), (2, 'CLASSIFIED')",
				TableSettings{Match: []string{"log"}, Format: format})
			r.cfg.Append = []string{}
			r.cfg.TableSettings = []TableSettings{{Match: []string{"log"}, Omit: []string{"pin"}}}
			r.sync("DELETE FROM log WHERE id = 1")
			mustMaintain(t, keepNothing(r.cfg))
			r.wantNoSecret()
			r.want("SELECT 'kept', * FROM @log__kept UNION ALL SELECT 'live', * FROM @log", "kept,1 kept,2 live,2")
		})
	}
}

func TestATypeChangeAltersNoKeptValue(t *testing.T) {
	changes := []struct{ from, value, to, want string }{
		{"numeric(10, 2)", "2.75", "int", "-,2.75"},
		{"numeric(10, 2)", "2.00", "int", "2"},
		{"numeric", "0.1", "float8", "0.1"},
		{"int", "7", "bigint", "7"},
		{"bigint", "9007199254740993", "float8", "-,9007199254740993"},
		{"bigint", "70000", "smallint", "-,70000"},
		{"float8", "0.1", "real", "-,0.1"},
		{"float8", "1.25", "numeric(4, 2)", "1.25"},
		{"int", "2", "bool", "-,2"},
		{"text", "n/a", "int", "-,n/a"},
		{"text", "007", "int", "-,007"},
		{"text", "12", "int", "12"},
		{"text", "2030-01-02", "date", "2030-01-02"},
		{"text", "{", "jsonb", "-,{"},
		{"text", "-1 mons +2 days 00:00:01.5", "interval", "-2419198.500000"},
		{"text", "{1,NULL}", "int[]", "[1, NULL]"},
		{"timestamp", "2030-01-02 03:04:05", "date", "-,2030-01-02 03:04:05"},
		{"date", "0044-03-15 BC", "text", "0044-03-15 BC"},
		{"timestamptz", "2030-01-02 03:04:05+00", "timestamp", "2030-01-02 03:04:05"},
		{"uuid", "00000000-0000-0000-0000-000000000001", "int", "-,00000000-0000-0000-0000-000000000001"},
		{"numeric[]", "{1.5,2}", "int[]", "-,[1.500000000, 2.000000000]"},
		{"int[]", "{1,NULL}", "bigint[]", "[1, NULL]"},
		{"text[]", `{"a b",NULL,"null",c}`, "text", `{"a b",NULL,"null",c}`},
		{"int", "1", "int[]", "-,1"},
		{"interval", "1 day", "text", "1 day"},
		{"jsonb", "12", "int", "12"},
		{"bytea", "a", "uuid", "-,a"},
	}
	create := "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)"
	retype := ""
	for i, c := range changes {
		create += fmt.Sprintf("; ALTER TABLE t ADD v%d_ %s; UPDATE t SET v%[1]d_ = '%[3]s' WHERE id = 1", i, c.from, c.value)
		retype += fmt.Sprintf("ALTER TABLE t ALTER v%d_ TYPE %s USING NULL;", i, c.to)
	}
	r := newRig(t, create, softEverywhere)
	r.cfg.History = new(true)
	r.sync()
	r.sync("DELETE FROM t WHERE id = 1")
	r.sync(retype)
	r.sync("UPDATE t SET id = 3")
	r.resync()
	for i, c := range changes {
		r.want(fmt.Sprintf("SELECT COLUMNS('^v%d_(__1)?$') FROM @t WHERE id = 1", i), c.want)
		r.want(fmt.Sprintf("SELECT (SELECT v%d_ FROM @t WHERE id = 1) IS NOT DISTINCT FROM v%[1]d_, v%[1]d___1 IS NULL FROM @t__history WHERE id = 1", i), "true,false")
	}
	mustVerifyEqual(t, r.cfg)
}

func TestDeletedKeysOutlastATypeChangeAndAMask(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id text PRIMARY KEY, n int); INSERT INTO t VALUES ('1', 1), ('2', 2), ('x', 3), ('y', 4)", softEverywhere)
	r.sync()
	r.sync("DELETE FROM t WHERE n > 1")
	r.sync("ALTER TABLE t ALTER id TYPE int USING id::int")
	r.sync("INSERT INTO t VALUES (5, 5)")
	r.resync()
	r.want("SELECT id, id__1, n, _deleted_at IS NULL FROM @t", "-,x,3,false -,y,4,false 1,-,1,true 2,-,2,false 5,-,5,true")
	r.cfg.TableSettings = []TableSettings{softEverywhere, {Match: []string{"t"}, Masks: map[string]string{"id": "hmac"}}}
	r.sync()
	r.wantColumns("t", "id n _deleted_at")
	r.want("SELECT n, id = '"+arrowconv.HMAC(testMaskKey, "2")+"', _deleted_at IS NULL FROM @t", "1,false,true 2,true,false 3,-,false 4,-,false 5,false,true")
}

func TestCompanionsStayLastAndKeepTheirValues(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, took interval); INSERT INTO t VALUES (1, '1 mon'), (2, '2 days')", softEverywhere)
	r.cfg.History = new(true)
	r.sync()
	r.sync("DELETE FROM t WHERE id = 2;; ALTER TABLE t ADD wait interval DEFAULT '3 days', ADD n int; ALTER TABLE t RENAME took TO ran;; INSERT INTO t VALUES (3, '1 s')")
	r.wantAction("t", Merged)
	r.wantColumns("t", "id ran _deleted_at wait n ran__text wait__text")
	r.want("SELECT id, ran__text, wait__text FROM @t", "1,1 mon,3 days 2,2 days,3 days 3,00:00:01,3 days")
	r.want("SELECT id, ran__text FROM @t__history", "1,1 mon 2,2 days 3,00:00:01")
	mustVerifyEqual(t, r.cfg)
}

func TestACopyPairsNoUnrelatedRows(t *testing.T) {
	for name, c := range map[string]struct{ columns, change, want string }{
		"a wider key":        {"n int PRIMARY KEY, k text", "INSERT INTO log VALUES (3, 'a');; ALTER TABLE log ALTER n TYPE bigint", "1,a 2,a 3,a 9,z"},
		"a wider column":     {"n int, k text", "INSERT INTO log VALUES (3, 'a');; ALTER TABLE log ALTER n TYPE bigint;; INSERT INTO log VALUES (4, 'z');; DELETE FROM log WHERE n = 4", "1,a 2,a 3,a 4,z 9,z"},
		"a harmless rewrite": {"n int, k text", "ALTER TABLE log ALTER n SET DEFAULT 0;; VACUUM FULL log;; INSERT INTO log VALUES (3, 'a')", "1,a 2,a 3,a 9,z"},
		"rewritten values":   {"n int, k text", "ALTER TABLE log ALTER k TYPE text USING upper(k)", "1,a 2,a 9,Z"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newArchive(t, "CREATE TABLE log ("+c.columns+"); INSERT INTO log VALUES (1, 'a'), (2, 'a'), (9, 'z')")
			r.sync("DELETE FROM log WHERE k = 'a';;" + c.change)
			r.want("FROM @log", c.want)
			r.resync()
			r.want("FROM @log", c.want)
		})
	}
}

func TestAResyncLeavesAColumnAsWideAsItsKeptRowsNeed(t *testing.T) {
	r := newArchive(t, "CREATE TABLE log (a numeric, b numeric, c numeric); INSERT INTO log VALUES (100 / 3.0, 1, 1), (1.50, 1 / 3.0, 1), (2.50, 2, 1)")
	r.sync("DELETE FROM log WHERE a > 2.5; UPDATE log SET c = c")
	r.resync()
	r.wantColumns("log", "a b c a__text b__text")
	r.want("SELECT count(*), round(sum(a), 2) FROM @log", "3,37.33")
	r.cfg.Unfit = UnfitText
	r.sync("TRUNCATE log; INSERT INTO log VALUES (1, 1, 1.50), (1, 1, 2.50)")
	r.sync("INSERT INTO log VALUES (1, 1, 'NaN')")
	r.want("SELECT c FROM @log", "1.50 2.50 NaN")
}

func TestARestoredAppendTableSparesThePartitionsThatItLacks(t *testing.T) {
	r := newArchive(t, `CREATE TABLE log (n int, said text) PARTITION BY LIST (n); CREATE TABLE one PARTITION OF log FOR VALUES IN (1);
		CREATE TABLE rest PARTITION OF log DEFAULT; INSERT INTO log VALUES (1, 'a'), (2, 'b')`)
	r.exec("DROP TABLE one; ALTER TABLE log RENAME said TO told")
	r.restore()
	r.resync()
	r.sync("TRUNCATE rest")
	r.want("SELECT n FROM @log", "1")
	r.want("FROM @log__kept", "1,a 2,b")
}

func TestDeletedRowsOutlastOtherSettingsAndKeys(t *testing.T) {
	settings := TableSettings{Match: []string{"t"}, SoftDelete: new(true), Filter: new("id < 5")}
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, mail text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (7, 'a')", settings)
	r.sync()
	r.sync("DELETE FROM t WHERE id = 1")
	r.cfg.TableSettings[0].Filter = new("id NOT IN (1, 3)")
	r.sync("DELETE FROM t WHERE id = 2")
	const query = "SELECT id, _deleted_at IS NULL FROM @"
	r.want(query+"t", "1,false 2,false 4,true 7,true")
	r.sync("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (mail)")
	r.want(query+"t", "1,false 2,false 4,true 7,true")
	r.sync("UPDATE t SET id = 8 WHERE id = 7")
	r.want(query+"t__kept WHERE id = 1", "1,false")

	r.cfg.TableSettings = []TableSettings{}
	r.sync()
	r.want(query+"t__kept_2 WHERE id = 2", "2,false")
	r.cfg.TableSettings = []TableSettings{softEverywhere}
	r.sync("DELETE FROM t WHERE id = 4")
	r.cfg.TableSettings = []TableSettings{{Match: []string{"t"}, SoftDelete: new(false)}}
	r.sync()
	r.wantTables("t t__kept t__kept_2")
}

func TestASwapKeepsBothHistories(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE next (id int PRIMARY KEY); INSERT INTO t VALUES (1); INSERT INTO next VALUES (2)")
	r.cfg.History = new(true)
	r.sync()
	r.sync("DROP TABLE t; ALTER TABLE next RENAME TO t")
	r.sync("INSERT INTO t VALUES (3)")
	r.want("SELECT id FROM @t__history", "2 3")
	r.want("SELECT id FROM @t__history__kept", "1")
}
