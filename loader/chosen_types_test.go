package loader

import (
	"fmt"
	"testing"
)

func TestChosenTypes(t *testing.T) {
	settings := TableSettings{Match: []string{"t"}, History: new(true), SoftDelete: new(true)}
	r := newRig(t, `CREATE DOMAIN document AS json;
		CREATE TABLE t (id int PRIMARY KEY, body document, weight numeric, price numeric);
		INSERT INTO t VALUES (1, '{"a":  "\ud83d\ude00"}', 0.1, 12.5), (2, '"\ud800"', 123456789012345678, 0.125), (3, '3', 3, 3)`, settings)
	r.cfg.OnSchemaChange = SchemaChangeStop // a choice is no DDL
	r.sync()

	settings.Types = map[string]string{"body": "json", "weight": " Double", "price": "decimal( 6, 2 )"}
	r.cfg.TableSettings = []TableSettings{settings}
	r.exec("DELETE FROM t WHERE id = 2")
	r.sync()
	r.wantAction("t", Copied)
	r.sync(`INSERT INTO t VALUES (4, '"\\ud800"', 1 / 3.0, 9999.99), (5, NULL, 'NaN', NULL), (6, '1e999', 1e-400, -1)`)
	r.wantAction("t", Merged)
	r.wantTypes("t", "id:INTEGER body:JSON weight:DOUBLE price:DECIMAL(6,2) body__1:VARCHAR weight__1:DECIMAL(38,9) price__1:DECIMAL(38,9) _deleted_at:TIMESTAMP WITH TIME ZONE")
	const rows = `1,{"a":  "\ud83d\ude00"},0.1,12.50,-,-,- 2,-,-,-,"\ud800",123456789012345678.000000000,0.125000000 3,3,3.0,3.00,-,-,- ` +
		`4,"\\ud800",0.3333333333333333,9999.99,-,-,- 5,-,nan,-,-,-,- 6,1e999,0.0,-1.00,-,-,-`
	r.want("SELECT * EXCLUDE _deleted_at FROM @t", rows)
	r.want("SELECT id, body, weight, price, price__1 FROM @t__history WHERE id < 3",
		`1,{"a":  "\ud83d\ude00"},0.1,12.50,12.500000000 2,-,1.2345678901234568e+17,-,0.125000000`)
	mustVerifyEqual(t, r.cfg)

	r.exec("UPDATE t SET price = 0.125 WHERE id = 3")
	wantFailure(t, r.cfg, 3, "value_unfit", "column price of public.t", "DECIMAL(6,2)", "(id)=(3)", "types")
	r.cfg.Unfit = UnfitNull
	r.exec(`UPDATE t SET price = 3, body = '"\udc00"' WHERE id = 3`)
	wantFailure(t, r.cfg, 3, "value_unfit", "column body of public.t", "surrogate")
	r.want("SELECT * EXCLUDE _deleted_at FROM @t", rows)
}

func TestAResyncGivesAnIcebergTableTypesThatSparkReads(t *testing.T) {
	const insert = "INSERT INTO t VALUES (%s, '24:00', '{1,NULL,4294967295}', '{01:02:03.5,NULL}')"
	r := newRig(t, "CREATE TABLE t (id oid PRIMARY KEY, opens time, ids oid[], times time[]);"+fmt.Sprintf(insert, "4294967295"),
		TableSettings{Match: []string{"t"}, History: new(true)})
	r.sync()
	r.cfg.TableSettings[0].Iceberg = new(true)
	// A resync goes by the settings that the lake remembers, even from a run that could not publish the table.
	wantFailure(t, r.cfg, 3, "iceberg_unfit", "column id of public.t", "UINTEGER", "Resync")
	r.resync()
	r.sync(fmt.Sprintf(insert, "1") + "; ALTER TABLE t ADD owner oid DEFAULT 4000000000")
	r.wantAction("t", Merged)
	r.wantTypes("t", "id:BIGINT opens:VARCHAR ids:BIGINT[] times:VARCHAR[] owner:BIGINT")
	const values = ",24:00:00,[1, NULL, 4294967295],01:02:03.5,4000000000"
	for _, table := range []string{"t", "t__history"} {
		r.want("SELECT id, opens, ids, times[1], owner FROM @"+table, "1"+values+" 4294967295"+values)
	}
	r.want("SELECT column_name FROM (DESCRIBE @t__history) WHERE regexp_matches(column_type, '^(UINTEGER|TIME)\\b')", "")
	mustVerifyEqual(t, r.cfg)
}
