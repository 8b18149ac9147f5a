package loader

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// verifySteps holds, for each type, values in Postgres's SQL and the nearest others in DuckDB's.
var verifySteps = []struct {
	pgType string
	steps  [][2]string
}{
	{"boolean", [][2]string{{"true", "false"}, {"false", "NULL"}}},
	{"smallint", [][2]string{{"-32768", "-32767"}, {"0", "NULL"}, {"NULL", "0"}}},
	{"integer", [][2]string{{"2147483647", "2147483646"}}},
	{"bigint", [][2]string{{"9223372036854775807", "9223372036854775806"}}},
	{"oid", [][2]string{{"4294967295", "4294967294"}}},
	{"real", [][2]string{{"0.1", "nextafter(0.1::FLOAT, 1::FLOAT)"}, {"'-0'", "1e-45"}, {"'NaN'", "'inf'"}, {"'-Infinity'", "'inf'"}}},
	{"float8", [][2]string{{"0.1", "nextafter(0.1::DOUBLE, 1)"}, {"'-0'", "5e-324"}, {"'-NaN'", "NULL"}, {"5e-324", "-5e-324"}}},
	{"numeric", [][2]string{{"1.50", "'1.500000001'"}, {"100", "10"}, {"1.000000000000", "NULL"}, {"0.000", "NULL"}, {"-1e-9", "0"}, {"1e28", "'10000000000000000000000000000.000000001'"}}},
	{"numeric(38,0)", [][2]string{{"repeat('9', 38)::numeric", "repeat('9', 37) || '8'"}, {"100", "1"}}},
	{"numeric(38,38)", [][2]string{{"-1e-38", "0"}, {"0", "'0.' || repeat('0', 37) || '1'"}, {"0.5", "-0.5"}}},
	{"numeric(2,2)", [][2]string{{"0.1", "0.01"}}},
	{"numeric(5,1)", [][2]string{{"'NaN'", "NULL"}, {"0.1", "nextafter(0.1::DOUBLE, 1)"}}}, // is widened
	{"numeric(900,500)", [][2]string{ // is widened too
		{"1e399", "1.7976931348623157e308"}, {"-1e-400", "-5e-324"}, {"3e-324", "0"}, {"1.797693134862315807e308", "'inf'"},
	}},
	{"numeric(6,1)[]", [][2]string{{"'{NaN,NULL,0.1}'", "['nan'::DOUBLE, NULL, 0.2]"}}},
	{"money", [][2]string{{"'-92233720368547758.08'", "-92233720368547758.07"}, {"0", "NULL"}, {"100", "1"}}},
	{"money[]", [][2]string{{"'{1234.5,NULL}'", "[1234.51, NULL]"}}},
	{"date", [][2]string{
		{"'2000-01-01'", "'1999-12-31'"}, {"'0001-12-31 BC'", "'0001-12-31'"}, {"'4713-01-01 BC'", "'4713-01-02 (BC)'"},
		{"'infinity'", "'-infinity'"}, {"'-infinity'", "NULL"}, {"'5874897-12-31'", "'5874897-12-30'"},
	}},
	{"time", [][2]string{{"'24:00'", "'00:00'"}, {"'12:00:00.5'", "'12:00:00.500001'"}, {"'00:00:00.000010'", "'00:00:00.000001'"}}},
	{"timestamp", [][2]string{
		{"'1969-12-31 23:59:59.999999'", "'1970-01-01'"}, {"'4713-01-01 BC'", "'4713-01-01 (BC) 00:00:00.000001'"},
		{"'294247-01-10 04:00:54.775806'", "'infinity'"}, {"'infinity'", "'-infinity'"}, {"'-infinity'", "NULL"},
	}},
	{"timestamptz", [][2]string{
		{"'2024-06-01 12:00+02'", "'2024-06-01 10:00:00.000001+00'"}, {"'0005-02-28 12:00+00 BC'", "'0005-02-28 12:00:00+00'"},
		{"'287395-12-31 23:59:59.999999+00'", "'infinity'"}, {"'infinity'", "'-infinity'"}, {"'-infinity'", "NULL"},
	}},
	{"uuid", [][2]string{{"'80000000-0000-0000-0000-00000000000a'", "'00000000-0000-0000-0000-00000000000a'"}}},
	{"bytea", [][2]string{{`'\x00ff'`, `'\x00\xFE'`}, {"''", "NULL"}, {"NULL", "''"}}},
	{"text", [][2]string{{"''", "NULL"}, {"NULL", "''"}, {"'é'", "'e' || chr(769)"}, {`'a"'`, `'a""'`}, {"'a '", "'a'"}, {"'{DATA_PATH}'", "'a'"}}},
	{`text COLLATE loose`, [][2]string{{"'a'", "'A'"}}},
	{"varchar(3)", [][2]string{{"'a '", "'a'"}, {"''", "NULL"}}},
	{"char(3)", [][2]string{{"'a'", "'a'"}}},
	{"name", [][2]string{{"'a'", "'b'"}}},
	{"citext", [][2]string{{"'a'", "'A'"}}},
	{"tone", [][2]string{{"''", "NULL"}, {"'NULL'", "NULL"}}},
	{"json", [][2]string{{`'{"a":  "\ud800"}'`, `'{"a": "\ud800"}'`}}},
	{"jsonb", [][2]string{{`'{"a": 1.50}'`, `'{"a": 1.5}'`}, {"'null'", "NULL"}}},
	{"interval", [][2]string{{"'1 year'", "31557600"}, {"'-1 month +0.000001 s'", "-2592000"}, {"'0'", "NULL"}}},
	{"interval[]", [][2]string{{"'{1 day,NULL}'", "[86400.000001, NULL]"}}},
	{"timetz", [][2]string{{"'12:00+01'", "'11:00:00+00'"}}},
	{"inet", [][2]string{{"'192.0.2.1'", "'192.0.2.1/32'"}}},
	{`"char"`, [][2]string{{"''", "NULL"}}},
	{"spot", [][2]string{{"ROW(NULL, NULL)", "NULL"}}},
	{"fee", [][2]string{{"1.5", "1.51"}}},
	{"flag", [][2]string{{"true", "false"}}},
	{"ints", [][2]string{{"'{1,NULL}'", "[NULL, 1]"}}},
	{"ints[]", [][2]string{{`'{"{1,2}","{3}"}'`, "['{1}', '{2,3}']"}}},
	{"integer[]", [][2]string{{"'{}'", "NULL"}, {"'{}'", "[NULL]"}, {"'{NULL}'", "[]"}, {"NULL", "[]"}, {"'{1,2}'", "[2, 1]"}, {"'{1,23}'", "[12, 3]"}}},
	{"bigint[]", [][2]string{{"'{{1},{2}}'", "'{1,2}'"}, {"'[0:0]={1}'", "'{1}'"}}}, // falls back to text
	{"text[]", [][2]string{{`'{""}'`, "[NULL]"}, {"'{NULL}'", "['NULL']"}, {`ARRAY['a","b', 'c']`, `['a', 'b","c']`}}},
	{"char(2)[]", [][2]string{{"'{a}'", "['a']"}}},
	{"smallint[]", [][2]string{{"'{-1,256}'", "[-1, 1]"}}},
	{"oid[]", [][2]string{{"'{4294967295}'", "[4294967294]"}}},
	{"real[]", [][2]string{{"'{0.1,-NaN}'", "[0.1::FLOAT, NULL]"}}},
	{"time[]", [][2]string{{"'{24:00}'", "['00:00']"}}},
	{"uuid[]", [][2]string{{"'{80000000-0000-0000-0000-00000000000a}'", "['00000000-0000-0000-0000-00000000000a']"}}},
	{"tone[]", [][2]string{{`'{"","NULL"}'`, "['', NULL]"}}},
	{"flag[]", [][2]string{{"'{t}'", "[false]"}}},
	{"boolean[]", [][2]string{{"'{t,NULL}'", "[true, false]"}}},
	{"float8[]", [][2]string{{"'{NaN,-0,NULL}'", "['nan'::DOUBLE, 5e-324, NULL]"}}},
	{"fee[]", [][2]string{{"'{1.50,NULL}'", "[1.51, NULL]"}}},
	{"date[]", [][2]string{{"'{infinity,NULL}'", "['-infinity'::DATE, NULL]"}}},
	{"timestamptz[]", [][2]string{{"'{-infinity,NULL,2000-01-01 00:00+00}'", "['-infinity', NULL, '2000-01-01 00:00:00.000001+00']"}}},
	{"bytea[]", [][2]string{{`'{""}'`, "[NULL]"}}},
	{"jsonb[]", [][2]string{{`ARRAY['null'::jsonb, '"a"']`, `[NULL, '"a"']`}}},
	{"spot[]", [][2]string{{"ARRAY[ROW(NULL, NULL)::spot]", "[NULL]"}}},
	{"box[]", [][2]string{{"'{(1,1),(0,0);(3,3),(2,2)}'", "'{(1,1),(0,0)}'"}}},
}

func TestVerifyCatchesOneStepInEachType(t *testing.T) {
	t.Parallel()
	setup := `
		CREATE EXTENSION citext; CREATE TYPE tone AS ENUM ('', 'NULL'); CREATE TYPE spot AS (x int, label text);
		CREATE DOMAIN amount AS numeric(8, 2); CREATE DOMAIN fee AS amount; CREATE DOMAIN flag AS boolean; CREATE DOMAIN ints AS int[];
		DO $$ BEGIN CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		EXCEPTION WHEN feature_not_supported THEN CREATE COLLATION loose FROM "C"; END $$; -- some builds lack ICU
		CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(0, 5);`
	var columns, updates [6][]string
	for _, c := range verifySteps {
		name := strings.ReplaceAll(c.pgType, `"`, "'")
		setup += fmt.Sprintf(`ALTER TABLE t ADD "%s" %s;`, name, c.pgType)
		for row, step := range c.steps {
			setup += fmt.Sprintf(`UPDATE t SET "%s" = %s WHERE id = %d;`, name, step[0], row)
			columns[row] = append(columns[row], name)
			updates[row] = append(updates[row], fmt.Sprintf(`"%s" = %s`, name, step[1]))
		}
	}
	cfg := syncedForVerify(t, setup)
	wantVerdicts(t, cfg, 0, "t equal 6")

	spoil := ""
	want := []string{"t differs 6 ~6 +0 -0"}
	for row := range columns {
		spoil += fmt.Sprintf("UPDATE t SET %s WHERE id = %d;", strings.Join(updates[row], ", "), row)
		want = append(want, fmt.Sprintf("changed (id)=(%d) %s", row, strings.Join(columns[row], ",")))
	}
	spoilLake(t, cfg.Config, spoil)
	wantVerdicts(t, cfg, 5, want...)
}

func TestVerifyComparesCompanions(t *testing.T) {
	t.Parallel()
	cfg := syncedForVerify(t, `
		CREATE TABLE t (id int PRIMARY KEY, n numeric, i interval); INSERT INTO t VALUES (1, 1.50, '1 month'), (2, 1 / 3.0, NULL);
		CREATE TABLE keyless (i interval); ALTER TABLE keyless REPLICA IDENTITY FULL; INSERT INTO keyless VALUES ('1 day')`)
	wantVerdicts(t, cfg, 0, "keyless equal 1", "t equal 2")
	spoilLake(t, cfg.Config, "UPDATE t SET n__text = '1.5', i__text = '30 days' WHERE id = 1; UPDATE keyless SET i__text = '24:00:00'")
	wantVerdicts(t, cfg, 5, "keyless differs 1 ~0 +1 -1", "extra (i)=(86400.000000)", "missing (i)=(1 day)",
		"t differs 2 ~1 +0 -0", "changed (id)=(1) n__text,i__text")
}

func TestVerifyTakesNullOnlyForUnfitValues(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.Unfit = UnfitNull
	// Rows 1 and 2 are just unfit, and row 3 just fits.
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE t (id int PRIMARY KEY, n numeric, c numeric(4,2), ts timestamp, tz timestamptz, l int[], ln numeric[]);
		INSERT INTO t VALUES
			(1, 1e29, 'NaN', '294247-01-10 04:00:54.775807', '287396-01-01 00:00+00', '{{1}}', '{1,NaN}'),
			(2, 1e-10, NULL, NULL, NULL, '[2:2]={1}', '{-Infinity}'),
			(3, 1e29 - 0.0000000010, -99.99, '294247-01-10 04:00:54.775806', 'infinity', '{}', '{1,NULL}')`)
	mustSync(t, cfg)
	// The catch-up must go on with the pipeline's policy.
	cfg.Unfit = ""
	testenv.Exec(t, cfg.Source, "INSERT INTO t (id, c) VALUES (4, 'NaN')")
	if report := wantVerdicts(t, VerifyConfig{Config: cfg}, 0, "t equal 4"); report.Tables[0].Action != Merged {
		t.Errorf("got %+v, want a merge", report.Tables[0])
	}

	spoilLake(t, cfg, `
		UPDATE t SET n = 0, l = [1] WHERE id = 2; UPDATE t SET n = NULL, c = NULL, ts = NULL, tz = NULL, l = NULL, ln = NULL WHERE id = 3`)
	const row2, row3 = "changed (id)=(2) n,l", "changed (id)=(3) n,c,ts,tz,l,ln"
	wantVerdicts(t, VerifyConfig{Config: cfg}, 5, "t differs 4 ~2 +0 -0", row2, row3)

	// A NULL without its original is a lost value.
	spoilLake(t, cfg, "DROP TABLE _lakeferry.unfit_default")
	wantVerdicts(t, VerifyConfig{Config: cfg}, 5,
		"t differs 4 ~4 +0 -0", "changed (id)=(1) n,c,ts,tz,l,ln", row2+",ln", row3, "changed (id)=(4) c")
}

func TestVerifyEncodings(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		encoding, valid, invalid string
		unfit                    UnfitPolicy
	}{
		{"WIN1252", `\x80`, `\x81`, ""},
		{"WIN1252", `\x80`, `\x81`, UnfitNull},
		{"SQL_ASCII", `\xe2\x82\xac`, `\xe9`, ""},
		{"EUC_JP", `\xa4\xa2`, `\xa9\xa1`, ""},
	} {
		t.Run(c.encoding+" "+string(cmp.Or(c.unfit, UnfitWiden)), func(t *testing.T) {
			cfg := configFor(t, testenv.DatabaseWith(t, "TEMPLATE template0 LOCALE 'C' ENCODING '"+c.encoding+"'"))
			cfg.Unfit = c.unfit
			testenv.Exec(t, cfg.Source, fmt.Sprintf(`
				CREATE TABLE good (k text PRIMARY KEY, v text, l text[]); CREATE TABLE poor (LIKE good INCLUDING ALL);
				INSERT INTO good VALUES ('a', E'%[1]s"', ARRAY[E'%[1]s']), (E'%[1]s', '\xe9 \x5c \x41', NULL);
				INSERT INTO poor TABLE good; INSERT INTO poor VALUES ('b', E'%[1]s%[2]s', ARRAY['a', E'%[2]s'])`, c.valid, c.invalid))
			mustSync(t, cfg)
			wantVerdicts(t, VerifyConfig{Config: cfg}, 0, "good equal 2", "poor equal 3")
			spoilLake(t, cfg, "UPDATE good SET v = NULL WHERE k <> 'a'; UPDATE poor SET v = '?' WHERE k = 'b'")
			key := "€"
			if c.encoding == "EUC_JP" {
				key = "あ"
			}
			wantVerdicts(t, VerifyConfig{Config: cfg}, 5,
				"good differs 2 ~1 +0 -0", "changed (k)=("+key+") v", "poor differs 3 ~1 +0 -0", "changed (k)=(b) v")
		})
	}
}

func TestVerifyWideTablesAndLargeValues(t *testing.T) {
	t.Parallel()
	columns := make([]string, 1599)
	for i := range columns {
		columns[i] = fmt.Sprintf("v%d %s", i, []string{"smallint", "text", "date", "real"}[i%4])
	}
	cfg := syncedForVerify(t, `
		CREATE TABLE wide (id int PRIMARY KEY, `+strings.Join(columns, ", ")+`);
		INSERT INTO wide VALUES (1, `+strings.Join(slices.Repeat([]string{"1, 'a', '2000-01-01', 0.5"}, 399), ", ")+`);
		CREATE TABLE large (id int PRIMARY KEY, t text, b bytea);
		INSERT INTO large VALUES (1, repeat('é', 2500000) || 'a', repeat('b', 5000000)::bytea)`)
	wantVerdicts(t, cfg, 0, "large equal 1", "wide equal 1")
	spoilLake(t, cfg.Config, `UPDATE wide SET v1597 = ''; UPDATE large SET t = replace(t, 'a', 'b'), b = b || '\x00'::BLOB`)
	wantVerdicts(t, cfg, 5, "large differs 1 ~1 +0 -0", "changed (id)=(1) t,b", "wide differs 1 ~1 +0 -0", "changed (id)=(1) v1597")
}
