package source

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakeferry/lakeferry/arrowconv"
)

// pgType is a row of pg_type.
type pgType struct {
	OID       uint32
	Base      uint32 // of a domain
	Modifier  int32  // of a domain
	Element   uint32 // of an array
	Textual   bool
	Delimiter string
	Inner     []uint32 // the types that its values are made of
	Facts     []string
	Fields    []uint32 // of a composite, in their order
	Bound     uint32   // of a range or multirange
	// MoneyScale and FiniteIntervals are as in arrowconv.Postgres.
	MoneyScale      uint8
	FiniteIntervals bool
	// Extension is set only for a base type that Postgres can send in binary.
	Extension, Name string
}

type typeCatalog map[uint32]pgType

// typesQuery counts as arrays only the types that print as such, which int2vector and oidvector do not.
const typesQuery = `
	SELECT t.oid, typbasetype, typtypmod, CASE WHEN typtype = 'b' AND typoutput = 'array_out'::regproc THEN typelem ELSE 0 END,
		typtype = 'e' OR typtype = 'b' AND typname = 'citext' AND typsend::oid <> 0, typdelim::text,
		ARRAY[typbasetype, typelem]
			|| ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
			|| ARRAY(SELECT rngsubtype FROM pg_range WHERE typtype IN ('r', 'm') AND t.oid IN (rngtypid, rngmultitypid)),
		ARRAY(SELECT format('e%s:%s:%s', e.oid, e.xmin, enumlabel) FROM pg_enum e WHERE enumtypid = t.oid)
			|| ARRAY(SELECT format('c%s:%s', t.oid, string_agg(atttypid::text, ',' ORDER BY attnum))
				FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 HAVING typtype = 'c'),
		ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
		coalesce((SELECT rngsubtype FROM pg_range WHERE typtype IN ('r', 'm') AND t.oid IN (rngtypid, rngmultitypid)), 0),
		scale(0::money::numeric), current_setting('server_version_num')::int < 170000,
		coalesce((SELECT extname::text FROM pg_depend d JOIN pg_extension x ON x.oid = refobjid WHERE typtype = 'b' AND typsend::oid <> 0
			AND d.classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e'), ''), typname::text
	FROM pg_type t WHERE t.oid` + amongOIDs

// readTypes reads the types, and all types that they are made of.
func readTypes(ctx context.Context, conn *pgx.Conn, oids []uint32) (typeCatalog, error) {
	types := typeCatalog{0: {}}
	for len(oids) > 0 {
		rows, _ := conn.Query(ctx, typesQuery, oids)
		found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[pgType])
		if err != nil {
			return nil, err
		}
		var inner []uint32
		for _, t := range found {
			types[t.OID] = t
			inner = append(inner, t.Inner...)
		}
		oids = slices.DeleteFunc(inner, func(oid uint32) bool { _, known := types[oid]; return known })
	}
	return types, nil
}

func (c typeCatalog) lakeType(oid uint32, modifier int32) arrowconv.Type {
	oid, modifier = c.underDomains(oid, modifier)
	p := arrowconv.Postgres{}
	if element := c[oid].Element; element != 0 {
		p.Array = true
		p.Delimiter = c[element].Delimiter[0]
		// An element that is a domain over an array has an oid that arrowconv does not know, and so is printed.
		oid, modifier = c.underDomains(element, modifier)
	}
	p.OID = oid
	p.Modifier = modifier
	p.Textual = c[oid].Textual
	p.MoneyScale = c[oid].MoneyScale
	p.FiniteIntervals = c[oid].FiniteIntervals
	p.Extension = c[oid].Extension
	p.Name = c[oid].Name
	return arrowconv.Map(p)
}

// isJSONDomain reports whether the type is a domain over json.
func (c typeCatalog) isJSONDomain(oid uint32) bool {
	base, _ := c.underDomains(oid, -1)
	return base != oid && base == pgtype.JSONOID
}

func (c typeCatalog) underDomains(oid uint32, modifier int32) (uint32, int32) {
	for c[oid].Base != 0 {
		modifier = c[oid].Modifier
		oid = c[oid].Base
	}
	return oid, modifier
}

// facts collects what the type's values are printed with. Postgres lets no type contain itself.
func (c typeCatalog) facts(oid uint32) []string {
	var facts []string
	facts = append(facts, c[oid].Facts...)
	for _, inner := range c[oid].Inner {
		facts = append(facts, c.facts(inner)...)
	}
	slices.Sort(facts)
	return slices.Compact(facts)
}

// IsLabel tells the TypeFacts of enum labels from those of composite types.
func IsLabel(fact string) bool { return strings.HasPrefix(fact, "e") }

// EnumLabel returns the label in one of the TypeFacts of an enum column.
func EnumLabel(fact string) string {
	_, rest, _ := strings.Cut(fact, ":")
	_, label, _ := strings.Cut(rest, ":")
	return label
}
