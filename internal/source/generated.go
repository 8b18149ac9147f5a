package source

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Generation describes a stored generated column that Postgres can compute from the texts of other columns, with the
// same result at any time: its expression and all types are built in, and every partition has the same expression.
type Generation struct {
	// Inputs holds the attnums that the expression reads.
	Inputs []int16
	// Complete is set if an update comes with all inputs, or with none and so leaves the value as it was.
	Complete bool
}

// firstUserOID is the lowest oid of an object that initdb has not made.
const firstUserOID = 16384

// generationsQuery digests an expression without its attnums, which differ between partitions, and lists those in order.
// The expression's dependencies are the column's in Postgres 14, and its default's after that. Postgres moves a value with
// main storage out of line only if its row would not fit a page otherwise.
const generationsQuery = `
	SELECT attrelid, attnum,
		encode(sha256(convert_to(regexp_replace(adbin::text, ':(location|varattno|varattnosyn) -?\d+', '', 'g'), 'UTF8')), 'hex'),
		ARRAY(SELECT m[1]::int2 FROM regexp_matches(adbin::text, ':varattno (-?\d+)', 'g') m),
		ARRAY(SELECT i.attnum FROM pg_attribute i WHERE i.attrelid = c.oid AND i.attstorage IN ('x', 'e') AND reltoastrelid <> 0)
	FROM pg_attribute a JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum JOIN pg_class c ON c.oid = attrelid
	WHERE attrelid = ANY($1) AND attgenerated = 's' AND NOT EXISTS (
		SELECT FROM pg_depend
		WHERE (classid = 'pg_attrdef'::regclass AND objid = d.oid OR classid = 'pg_class'::regclass AND objid = c.oid AND objsubid = attnum)
			AND refobjid >= $2 AND refclassid <> 'pg_collation'::regclass
			AND NOT (refclassid = 'pg_class'::regclass AND refobjid = c.oid AND refobjsubid > 0))`

// expression is one relation's built-in expression for a column.
type expression struct {
	digest string
	// reads holds an attnum for each mention of a column, and toastable those of the columns that an update may leave out.
	reads, toastable []int16
}

type columnID struct {
	relation uint32
	num      int16
}

// readGenerations fills in Lineage.Computable. It follows readNames.
func readGenerations(ctx context.Context, conn *pgx.Conn, tables []Table, types typeCatalog) error {
	var oids []uint32
	for _, t := range tables {
		if t.Lineage.Inputs == nil {
			continue
		}
		for _, r := range t.Relations() {
			oids = append(oids, r.OID)
		}
	}
	if len(oids) == 0 {
		return nil
	}
	expressions := map[columnID]expression{}
	var id columnID
	var e expression
	rows, _ := conn.Query(ctx, generationsQuery, oids, uint32(firstUserOID))
	_, err := pgx.ForEachRow(rows, []any{&id.relation, &id.num, &e.digest, &e.reads, &e.toastable}, func() error {
		// A negative attnum is tableoid.
		if !slices.ContainsFunc(e.reads, func(num int16) bool { return num <= 0 }) {
			expressions[id] = e
		}
		e = expression{}
		return nil
	})
	for i, t := range tables {
		computable := map[int16]Generation{}
		for at := range t.Attributes {
			if g, ok := t.generation(int16(at+1), expressions, types); ok {
				computable[int16(at+1)] = g
			}
		}
		tables[i].Lineage.Computable = computable
	}
	return err
}

func (t Table) generation(num int16, expressions map[columnID]expression, types typeCatalog) (Generation, bool) {
	own, ok := expressions[columnID{t.OID, num}]
	if !ok {
		return Generation{}, false
	}
	g := Generation{Inputs: slices.Compact(slices.Sorted(slices.Values(own.reads))), Complete: true}
	for _, column := range append([]int16{num}, g.Inputs...) {
		base, _ := types.underDomains(t.Attribute(column).TypeOID, -1)
		if base >= firstUserOID || t.ObjectNames.Columns[column] != nil {
			return Generation{}, false
		}
	}
	for _, leaf := range t.Leaves() {
		at := slices.IndexFunc(leaf.Attributes, func(a Attribute) bool { return a.Name == t.Attribute(num).Name })
		e := expressions[columnID{leaf.OID, int16(at + 1)}]
		if e.digest != own.digest || !slices.Equal(leaf.Names(e.reads), t.Names(own.reads)) {
			return Generation{}, false
		}
		mayLack := func(input int16) bool {
			return slices.Contains(e.toastable, input) && !slices.Contains(leaf.Key, input)
		}
		if len(g.Inputs) > 1 && leaf.Identity != IdentityFull && slices.ContainsFunc(e.reads, mayLack) {
			g.Complete = false
		}
	}
	return g, true
}

// Formula is a generated column's expression as Postgres has printed it. The state keeps it, because printing it takes a
// lock on the table. So its keys are part of the state format.
type Formula struct {
	Text string `json:"text"`
	// Names holds those that the inputs had at the time.
	Names []string `json:"names,omitempty"`
}

// ReadFormula prints the expression of a column that has these inputs.
func ReadFormula(ctx context.Context, conn *pgx.Conn, r Relation, num int16, inputs []int16) (Formula, error) {
	var text *string
	err := conn.QueryRow(ctx, "SELECT (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE oid = $1)", r.Attribute(num).Default).Scan(&text)
	if err != nil {
		return Formula{}, pg.Blocked(ctx, conn, err, "read the generated columns of "+r.String(), pg.HoldsLock, []uint32{r.OID})
	}
	// Postgres has printed the latest names, which are the fingerprint's only if no input has been altered since.
	var versions []uint32
	err = conn.QueryRow(ctx, "SELECT ARRAY(SELECT xmin::text::oid FROM pg_attribute WHERE attrelid = $1 AND attnum = ANY($2) ORDER BY attnum)",
		r.OID, inputs).Scan(&versions)
	if err != nil {
		return Formula{}, pg.Explain(err, "read the generated columns of "+r.String())
	}
	if text == nil || !slices.EqualFunc(inputs, versions, func(input int16, xmin uint32) bool { return r.Attribute(input).Xmin == xmin }) {
		return Formula{}, fmt.Errorf("%s %w", r, ErrChanged)
	}
	return Formula{Text: *text, Names: r.Names(inputs)}, nil
}

// Generator computes a generated column for rows that are not in the table, or no longer.
type Generator struct{ query string }

// NewGenerator prepares the formula of a column that has these inputs. If the formula is at fault, it says why instead,
// in words that continue "an expression that". One from the state is trusted no more than a filter.
func NewGenerator(ctx context.Context, conn *pgx.Conn, r Relation, num int16, inputs []int16, f Formula) (_ Generator, problem string, _ error) {
	parsed, err := parseExpression(f.Text, nil)
	if err != nil {
		return Generator{}, err.Error(), nil //nolint:nilerr // it is the formula's problem
	}
	if len(f.Names) != len(inputs) {
		return Generator{}, "has other inputs than the column", nil
	}
	types, unsteady, err := lookUp(ctx, conn, r, append([]int16{num}, inputs...), parsed.Calls)
	if unsteady != "" {
		return Generator{}, "calls " + pg.Show(unsteady) + ", which is not immutable", err
	}
	if err != nil {
		return Generator{}, "", err
	}
	// The cast does what storing the value does, such as to round it to the column's scale.
	g := Generator{fmt.Sprintf(`SELECT "lakeferry n", (%s)::%s FROM %s`, f.Text, types[0], rowsOfTexts(f.Names, types[1:]))}
	_, err = conn.Prepare(ctx, "", g.query)
	problem, err = refusal(pg.Explain(err, "prepare the generated columns of "+r.String()))
	return g, problem, err
}

// Values takes the texts of some rows' inputs as [Predicate.Passing] does. It returns the column's values as pgoutput
// would send them: in the database's encoding, in binary or as text, with nil for NULL.
func (g Generator) Values(ctx context.Context, conn *pgx.Conn, rows int, inputs [][][]byte, binary bool) ([][]byte, error) {
	formats := pgx.QueryResultFormats{pgx.BinaryFormatCode, pgx.TextFormatCode}
	if binary {
		formats[1] = pgx.BinaryFormatCode
	}
	args := append([]any{formats}, textArguments(conn, rows, "", inputs)...)
	values := make([][]byte, rows)
	// The query is UTF-8, so it is parsed before the session's encoding changes.
	_, err := conn.Prepare(ctx, g.query, g.query)
	if err == nil {
		begin := pgx.TxOptions{BeginQuery: "BEGIN READ ONLY; SELECT set_config('client_encoding', current_setting('server_encoding'), true)"}
		err = pgx.BeginTxFunc(ctx, conn, begin, func(tx pgx.Tx) error {
			var n int32
			result, _ := tx.Query(ctx, g.query, args...)
			_, err := pgx.ForEachRow(result, []any{&n, nil}, func() error {
				values[n] = slices.Clone(result.RawValues()[1])
				return nil
			})
			return err
		})
	}
	return values, pg.Explain(err, "compute a generated column")
}
