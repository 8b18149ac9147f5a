package arrowconv

import (
	"encoding/json"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestMap(t *testing.T) {
	numeric := func(precision, scale int32) Postgres {
		return Postgres{OID: 1700, Modifier: (precision<<16 | scale&0x7ff) + 4}
	}
	const wide = `{"kind":"decimal","precision":38,"scale":9}`
	// Lakes hold the JSON, so it must never change.
	for _, c := range []struct {
		source     Postgres
		sql, state string
	}{
		{Postgres{OID: 16}, "BOOLEAN", `{"kind":"bool"}`},
		{Postgres{OID: 21}, "SMALLINT", `{"kind":"int16"}`},
		{Postgres{OID: 23}, "INTEGER", `{"kind":"int32"}`},
		{Postgres{OID: 20}, "BIGINT", `{"kind":"int64"}`},
		{Postgres{OID: 26}, "UINTEGER", `{"kind":"oid"}`},
		{Postgres{OID: 700}, "FLOAT", `{"kind":"float32"}`},
		{Postgres{OID: 701}, "DOUBLE", `{"kind":"float64"}`},
		{Postgres{OID: 1082}, "DATE", `{"kind":"date"}`},
		{Postgres{OID: 1083}, "TIME", `{"kind":"time"}`},
		{Postgres{OID: 1114, Modifier: 3}, "TIMESTAMP", `{"kind":"timestamp"}`},
		{Postgres{OID: 1184}, "TIMESTAMPTZ", `{"kind":"timestamptz"}`},
		{Postgres{OID: 2950}, "UUID", `{"kind":"uuid"}`},
		{Postgres{OID: 17}, "BLOB", `{"kind":"bytes"}`},
		{Postgres{OID: 3802}, "JSON", `{"kind":"jsonb"}`},
		{Postgres{OID: 114}, "VARCHAR", `{"kind":"text"}`},
		{Postgres{OID: 1043, Modifier: 14, Delimiter: ','}, "VARCHAR", `{"kind":"text"}`},
		{Postgres{OID: 70000, Textual: true}, "VARCHAR", `{"kind":"text"}`},
		{Postgres{OID: 18}, "VARCHAR", `{"kind":"printed"}`},
		{Postgres{OID: 23, Array: true}, "INTEGER[]", `{"kind":"int32","list":true,"delimiter":44}`},
		{Postgres{OID: 603, Array: true, Delimiter: ';'}, "VARCHAR", `{"kind":"printed"}`},
		{Postgres{OID: 790, MoneyScale: 3}, "DECIMAL(19,3)", `{"kind":"money","precision":19,"scale":3}`},
		{Postgres{OID: 1186}, "DECIMAL(22,6)", `{"kind":"interval","precision":22,"scale":6}`},
		{Postgres{OID: 1186, FiniteIntervals: true}, "DECIMAL(22,6)", `{"kind":"interval","precision":22,"scale":6,"finite":true}`},
		{Postgres{OID: 1266, Array: true, Delimiter: ','}, "VARCHAR[]", `{"kind":"printed","list":true,"delimiter":44}`},
		{Postgres{Extension: "vector", Name: "vector"}, "FLOAT[]", `{"kind":"vector"}`},
		{Postgres{Extension: "vector", Name: "halfvec"}, "FLOAT[]", `{"kind":"halfvec"}`},
		{Postgres{Extension: "vector", Name: "vector", Array: true}, "VARCHAR[]", `{"kind":"printed","list":true,"delimiter":44}`},
		{Postgres{Extension: "other", Name: "vector"}, "VARCHAR", `{"kind":"printed"}`},
		{Postgres{Extension: "postgis", Name: "geography"}, "BLOB", `{"kind":"geometry"}`},
		{Postgres{Extension: "postgis", Name: "geometry", Array: true, Delimiter: ':'}, "BLOB[]", `{"kind":"geometry","list":true,"delimiter":58}`},
		{numeric(15, 2), "DECIMAL(15,2)", `{"kind":"decimal","precision":15,"scale":2}`},
		{numeric(1, 0), "DECIMAL(1,0)", `{"kind":"decimal","precision":1}`},
		{numeric(38, 38), "DECIMAL(38,38)", `{"kind":"decimal","precision":38,"scale":38}`},
		{numeric(39, 0), "DECIMAL(38,9)", wide},
		{numeric(5, -2), "DECIMAL(38,9)", wide},
		{numeric(2, 5), "DECIMAL(38,9)", wide},
		{Postgres{OID: 1700, Modifier: -1}, "DECIMAL(38,9)", wide},
	} {
		got := Map(c.source)
		state, err := json.Marshal(got)
		if err != nil || got.SQL() != c.sql || string(state) != c.state {
			t.Errorf("%+v is %s and %s (%v), want %s and %s", c.source, got.SQL(), state, err, c.sql, c.state)
		}
		var restored Type
		if err := json.Unmarshal(state, &restored); err != nil || restored != got {
			t.Errorf("%s is read as %+v (%v)", state, restored, err)
		}
	}
}

func TestExtensionTypesAreMarkedInsideListsToo(t *testing.T) {
	for kind, want := range map[Kind]string{UUID: "arrow.uuid", JSONB: "arrow.json", JSON: "arrow.json"} {
		schema := NewBuilder([]Column{{Type: Type{Kind: kind}}, {Type: Type{Kind: kind, List: true}}}, Options{}).schema
		list, ok := schema.Field(1).Type.(*arrow.ListType)
		if !ok {
			t.Fatalf("not a list: %v", schema.Field(1))
		}
		for _, field := range []arrow.Field{schema.Field(0), list.ElemField()} {
			if got, _ := field.Metadata.GetValue("ARROW:extension:name"); got != want {
				t.Errorf("%v is marked %q, want %q", field, got, want)
			}
		}
	}
}
