package loader

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// extensionSetup keeps the extensions off the search path, and makes a type that only has the name of one of theirs.
const extensionSetup = `
	CREATE SCHEMA ext; CREATE EXTENSION vector SCHEMA ext; CREATE EXTENSION postgis SCHEMA ext;
	CREATE DOMAIN embedding AS ext.vector; CREATE DOMAIN place AS ext.geometry;
	CREATE FUNCTION noise(n int) RETURNS ext.vector RETURN ARRAY(SELECT (random() - 0.5) * 10 ^ (i % 60 - 30) FROM generate_series(1, n) i);
	CREATE TYPE vector;
	CREATE FUNCTION own_in(cstring) RETURNS vector LANGUAGE internal STRICT AS 'textin';
	CREATE FUNCTION own_out(vector) RETURNS cstring LANGUAGE internal STRICT AS 'textout';
	CREATE FUNCTION own_send(vector) RETURNS bytea LANGUAGE internal STRICT AS 'textsend';
	CREATE TYPE vector (INPUT = own_in, OUTPUT = own_out, SEND = own_send, LIKE = text)`

func TestExtensionTypes(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t, pgserver.Options{Extended: true})
	testenv.Exec(t, server.URL("template1"), extensionSetup)
	for name, test := range map[string]func(*rig){"mirrored": mirrorExtensionTypes, "upgraded": upgradeExtensionTypes} {
		testenv.Exec(t, server.URL("postgres"), "CREATE DATABASE "+name+" STRATEGY FILE_COPY")
		t.Run(name, func(t *testing.T) {
			r := &rig{T: t}
			r.cfg, r.reader = backend{catalog: "sqlite"}.open(t, server.URL(name))
			r.cfg.MaskKey = testMaskKey
			test(r)
		})
	}
}

// bytesOf holds the expressions by which Postgres and DuckDB each spell the bytes of a value $ in hex.
type bytesOf struct{ source, lake string }

var (
	ofVector = bytesOf{
		"(SELECT string_agg(encode(float4send(e), 'hex'), '/' ORDER BY n) FROM unnest($::real[]) WITH ORDINALITY u (e, n))",
		"array_to_string(list_transform($, lambda e: lower(hex(e::BIT::BLOB))), '/')",
	}
	ofGeometry   = bytesOf{"encode(ext.ST_AsEWKB($::ext.geometry), 'hex')", "lower(hex($))"}
	ofGeometries = bytesOf{
		"(SELECT string_agg(coalesce(encode(ext.ST_AsEWKB(e), 'hex'), '-'), '/' ORDER BY n) FROM unnest($) WITH ORDINALITY u (e, n))",
		"nullif(array_to_string(list_transform($, lambda e: coalesce(lower(hex(e)), '-')), '/'), '')",
	}
	ofText = bytesOf{"nullif(concat($), '')", "$"}
)

// wantBytes compares some columns of a lake table with those of a relation at the source.
func (r *rig) wantBytes(table, relation string, columns map[string]bytesOf) {
	r.Helper()
	var source, lake []string
	for name, of := range columns {
		source = append(source, "coalesce("+strings.ReplaceAll(of.source, "$", name)+", '-')")
		lake = append(lake, strings.ReplaceAll(of.lake, "$", name))
	}
	want := scalar[string](r.T, r.cfg.Source, fmt.Sprintf(
		`SELECT string_agg(line, ' ' ORDER BY line COLLATE "C") FROM (SELECT concat_ws(',', %s) FROM %s) lines (line)`, strings.Join(source, ", "), relation))
	r.want("SELECT "+strings.Join(lake, ", ")+" FROM @"+table, want)
}

func (r *rig) wantTypes(table, want string) {
	r.Helper()
	if got := strings.Join(r.texts("SELECT column_name || ':' || column_type FROM (DESCRIBE @"+table+")"), " "); got != want {
		r.Fatalf("%s has the columns %s, want %s", table, got, want)
	}
}

func mirrorExtensionTypes(r *rig) {
	const near = "v OPERATOR(ext.<->) '[0,0]' < 1e9 AND NOT ext.ST_IsEmpty(masked_g)"
	r.cfg.TableSettings = []TableSettings{
		{Match: []string{"things"}, Filter: new(near), Masks: map[string]string{"masked_v": "hmac", "masked_h": "hmac", "masked_g": "hmac"}},
	}
	r.cfg.Refresh = []string{"seen"}
	// The vector in big is stored out of line, so an update does not send it.
	const insert = `
		INSERT INTO things (id, v, h, g, y, gs) VALUES
			(%[1]d, '[0.1,-1e6]', '[0.1,65504,6e-8]', 'SRID=3857;CIRCULARSTRING(0 0,1 1,2 0)', 'POINT(13.4 52.5)', '{POINT(1 2):NULL}'),
			(%[1]d + 1, '[1e-45,0]', NULL, 'POINT ZM (1 2 3 4)', 'POINT EMPTY', '{}'), (%[1]d + 2, '[1e10,0]', '[1]', NULL, NULL, NULL);
		INSERT INTO keyed VALUES ('[%[1]d,0.1]', 'POINT(%[1]d 1)', 0), ('[%[1]d,0.2]', 'POINT(%[1]d 1)', 0);
		INSERT INTO bag SELECT v, g FROM keyed; INSERT INTO seen SELECT v, g FROM keyed ON CONFLICT DO NOTHING;`
	const change = `
		UPDATE things SET h = '[%[1]d]' WHERE id = 1; UPDATE keyed SET n = n + 1; DELETE FROM keyed WHERE v = '[%[1]d,0.1]';
		DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag); DELETE FROM seen WHERE v = '[%[1]d,0.2]'`
	play := func(id, earlier int) string {
		return "SET search_path = public, ext;" + fmt.Sprintf(insert, id) + fmt.Sprintf(change, earlier)
	}
	things := map[string]bytesOf{"v": ofVector, "h": ofVector, "big": ofVector, "g": ofGeometry, "y": ofGeometry, "gs": ofGeometries}
	check := func() {
		r.Helper()
		r.wantBytes("things", "things WHERE "+near, things)
		for _, table := range []string{"keyed", "bag", "seen"} {
			r.wantBytes(table, table, map[string]bytesOf{"v": ofVector, "g": ofGeometry})
		}
	}

	r.sync(`CREATE TABLE things (id int PRIMARY KEY, v ext.vector(2), h ext.halfvec, g place, y ext.geography, gs ext.geometry[],
			big embedding DEFAULT noise(1000), masked_v ext.vector DEFAULT noise(60), masked_h ext.halfvec DEFAULT '[0.1,6e-8]',
			masked_g ext.geometry DEFAULT 'SRID=4326;POINT(0.1 2)');
		CREATE TABLE keyed (v ext.vector, g ext.geometry, n int, PRIMARY KEY (v, g));
		CREATE TABLE bag (v ext.halfvec, g ext.geometry); ALTER TABLE bag REPLICA IDENTITY FULL;
		CREATE TABLE seen (v ext.vector PRIMARY KEY, g ext.geometry);` + fmt.Sprintf(insert, 1))
	r.wantTypes("things", "id:INTEGER v:FLOAT[] h:FLOAT[] g:BLOB y:BLOB gs:BLOB[] big:FLOAT[] masked_v:VARCHAR masked_h:VARCHAR masked_g:VARCHAR")
	r.want("SELECT ST_GeomFromWKB(y) FROM @things WHERE id = 1", "POINT (13.4 52.5)")
	r.sync(play(10, 1))
	r.wantAction("things", Merged)
	check()

	// A column with a default, or one without a decoder, has all changes sent as text.
	r.sync(`CREATE TABLE odd (id int PRIMARY KEY, own public.vector, several ext.vector[], sparse ext.sparsevec);
		INSERT INTO odd VALUES (1, 'abc', '{"[1,2]"}', '{1:1}/2');
		ALTER TABLE things ADD v2 ext.halfvec DEFAULT '[0.1,2]', ADD g2 ext.geography DEFAULT 'POINT(1 2)',
			ADD gs2 ext.geometry[] DEFAULT '{NULL:POINT(3 4)}';` + play(20, 10))
	r.wantAction("things", Merged)
	things["v2"] = ofVector
	things["g2"] = ofGeometry
	things["gs2"] = ofGeometries
	check()
	r.wantTypes("odd", "id:INTEGER own:VARCHAR several:VARCHAR[] sparse:VARCHAR")
	mustVerifyEqual(r.T, r.cfg)
}

func upgradeExtensionTypes(r *rig) {
	const settings = "table_settings: [{match: t, history: true, soft_delete: true}]"
	r.exec(`CREATE TABLE t (id int PRIMARY KEY, v ext.vector, g ext.geometry, gs ext.geometry[]);
		INSERT INTO t VALUES (1, '[0.1,-1e-05,3]', 'SRID=4326;POINT(1 2)', '{POINT(1 2):NULL}'), (2, '[1]', 'POINT(3 4)', '{}'), (3, NULL, NULL, NULL);
		CREATE SCHEMA aside; CREATE TABLE aside.ever AS TABLE t`)
	r.cfg.Tables = []string{"t"}
	if output, err := r.syncAsReleased("70d0651", "tables: [t]\n"+settings); err != nil {
		r.Fatalf("the released command, which `make setup` builds: %v\n%s", err, output)
	}
	texts := map[string]bytesOf{"v": ofText, "g": ofText, "gs": ofText}
	r.cfg.OnSchemaChange = SchemaChangeStop
	r.sync("DELETE FROM t WHERE id <> 2")
	r.wantAction("t", Merged)
	r.wantBytes("t", "aside.ever", texts)

	r.resync()
	r.wantTypes("t", "id:INTEGER v:FLOAT[] g:BLOB gs:BLOB[] _deleted_at:TIMESTAMP WITH TIME ZONE")
	for _, table := range []string{"t", "t__history"} {
		r.wantBytes(table, "aside.ever", map[string]bytesOf{"v": ofVector, "g": ofGeometry, "gs": ofGeometries})
	}

	r.cfg.TableSettings = []TableSettings{{
		Match: []string{"t"}, SoftDelete: new(true), Types: map[string]string{"v": "VARCHAR", "g": "VARCHAR", "gs": "VARCHAR"},
	}}
	r.sync()
	r.wantBytes("t", "aside.ever", texts)
}
