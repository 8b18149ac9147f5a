package arrowconv

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// sample is one value in Postgres's words. Its forms are nil for a NULL.
type sample struct {
	binary, text []byte
	expected     string
}

func TestDecodersAgreeWithPostgres(t *testing.T) {
	url := testenv.Database(t)
	testenv.Exec(t, url, `CREATE TYPE tone AS ENUM ('low', 'a,b', 'NULL', '')`)
	conn := testenv.Connect(t, url)
	if _, err := conn.Exec(t.Context(), "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET jit = off"); err != nil {
		t.Fatal(err)
	}
	for _, source := range sourceTypes() {
		described := describe(t, conn, source.name)
		expect := fmt.Sprintf("CASE WHEN x IS NULL THEN 'NULL' ELSE %s END", source.expect)
		t.Run(source.name, func(t *testing.T) {
			checkType(t, conn, Map(described), source.literals, source.name, expect)
		})
		list := Map(described)
		list.List, list.Delimiter = true, described.Delimiter
		t.Run(source.name+"[]", func(t *testing.T) {
			checkType(t, conn, list, arrays(source.literals, described.Delimiter), source.name+"[]", fmt.Sprintf(`
				(SELECT CASE WHEN x IS NULL THEN 'NULL'
					WHEN array_ndims(x) > 1 OR array_lower(x, 1) <> 1 OR 'unfit' = ANY(shown) THEN 'unfit'
					ELSE '[' || array_to_string(shown, '|') || ']' END
				FROM (SELECT array(SELECT %s FROM unnest(x) AS elements(x))) AS list(shown))`, expect))
		})
	}
}

func describe(t *testing.T, conn *pgx.Conn, name string) Postgres {
	t.Helper()
	statement, err := conn.Prepare(t.Context(), "", "SELECT NULL::"+name)
	if err != nil {
		t.Fatal(err)
	}
	p := Postgres{OID: statement.Fields[0].DataTypeOID, Modifier: statement.Fields[0].TypeModifier, MoneyScale: 2}
	err = conn.QueryRow(t.Context(), "SELECT typtype = 'e', typdelim FROM pg_type WHERE oid = $1", p.OID).Scan(&p.Textual, &p.Delimiter)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func checkType(t *testing.T, conn *pgx.Conn, lakeType Type, literals *rapid.Generator[string], name, expect string) {
	t.Helper()
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.OneOf(rapid.Ptr(literals, false), rapid.Ptr(literals, true)), 1, 20).Draw(t, "values")
		rows, err := conn.Query(t.Context(),
			fmt.Sprintf("SELECT x, x, %s FROM (SELECT unnest($1::text[])::%s) AS source(x)", expect, name),
			pgx.QueryResultFormats{pgx.BinaryFormatCode, pgx.TextFormatCode, pgx.TextFormatCode}, values)
		if err != nil {
			t.Fatal(err)
		}
		samples, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (sample, error) {
			raw := row.RawValues()
			return sample{slices.Clone(raw[0]), slices.Clone(raw[1]), string(raw[2])}, nil
		})
		if err != nil || len(samples) != len(values) {
			t.Fatalf("%d samples of %d values: %v", len(samples), len(values), err)
		}
		opts := rapid.SampledFrom([]Options{{}, checkedUTF8}).Draw(t, "options")
		checkSamples(t, Column{Type: lakeType}, samples, opts)
		if lakeType.Native() {
			checkSamples(t, Column{Type: lakeType, Binary: true}, samples, opts)
		}
	})
}

func checkSamples(t *rapid.T, c Column, samples []sample, opts Options) {
	byValue, byRow := NewBuilder([]Column{c}, opts), NewBuilder([]Column{c}, opts)
	defer byValue.Release()
	defer byRow.Release()
	var want []string
	for _, s := range samples {
		value := s.text
		if c.Binary {
			value = s.binary
		}
		errs := []error{byRow.appendRow(copyRow(value))}
		if value == nil {
			byValue.AppendNull(0)
		} else {
			errs = append(errs, byValue.Append(0, value))
			if printed, err := Print(c, value, opts); err != nil || printed != string(s.text) {
				t.Fatalf("%+v: printed %.200q (%v), but Postgres prints %.200q", c, printed, err, s.text)
			}
		}
		for _, err := range errs {
			if _, isUnfit := errors.AsType[*UnfitError](err); isUnfit != (s.expected == "unfit") || err != nil && !isUnfit {
				t.Fatalf("%+v: %.200q gave the error %v, want %s", c, s.text, err, s.expected)
			}
		}
		if s.expected == "unfit" {
			s.expected = "NULL"
		}
		want = append(want, s.expected)
	}
	if byRow.bytes != byValue.bytes {
		t.Fatalf("%+v: %d bytes by row, but %d by value", c, byRow.bytes, byValue.bytes)
	}
	for _, b := range []*Builder{byValue, byRow} {
		if got := drain(t, b)[0]; !slices.Equal(got, want) {
			t.Fatalf("%+v:\n got %q\nwant %q", c, got, want)
		}
	}
}
