package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// Filter is a user's condition on rows. Postgres evaluates it for the copy and for the changes alike, so the two agree.
type Filter struct {
	// Names holds every name in it, and Calls those that are followed by a parenthesis.
	Names, Calls []string
}

var filterToken = regexp.MustCompile(`^(?s:[eE]'(?:[^'\\]|''|\\.)*'|'(?:[^']|'')*'|"(?:[^"]|"")+"|[\pL_][\pL\pN_$]*|--|/\*|.)`)

// changing holds the words whose value is not the same in every query.
var changing = strings.Fields(`current_date current_time current_timestamp localtime localtimestamp current_user current_role
	session_user user current_schema age current_setting 'now' 'today' 'tomorrow' 'yesterday' ctid xmin xmax tableoid`)

// ParseFilter makes sure that a text is one expression, which cannot reach out of its parentheses or read other rows.
// The error continues the words "a filter that".
func ParseFilter(text string) (Filter, error) { return parseExpression(text, changing) }

// parseExpression also refuses some words.
func parseExpression(text string, refused []string) (Filter, error) {
	var f Filter
	depth := 0
	name := ""
	for rest := text; rest != ""; {
		token := filterToken.FindString(rest)
		rest = rest[len(token):]
		word := strings.Map(lowerASCII, token)
		switch {
		case strings.TrimSpace(token) == "":
			continue
		case slices.Contains([]string{";", "--", "/*", "$", "'", `"`, "\x00"}, token):
			return f, fmt.Errorf("has a stray %q", token)
		case word == "select" || word == "table" || word == "values":
			return f, errors.New("has a subquery")
		case slices.Contains(refused, word) && (word != "age" || strings.HasPrefix(strings.TrimSpace(rest), "(")):
			return f, fmt.Errorf("uses %s, so that a row could leave it without a change", word)
		case token == "(":
			depth++
			if name != "" {
				f.Calls = append(f.Calls, name)
			}
		case token == ")":
			depth--
			if depth < 0 {
				return f, errors.New("closes a parenthesis that it has not opened")
			}
		}
		name = ""
		switch {
		case token[0] == '"':
			name = strings.ReplaceAll(token[1:len(token)-1], `""`, `"`)
		case !strings.Contains(token, "'") && (len(token) > 1 || word >= "a" && word <= "z" || word == "_"):
			name = word
		}
		if name != "" {
			f.Names = append(f.Names, name)
		}
	}
	if depth > 0 {
		return f, errors.New("leaves a parenthesis open")
	}
	return f, nil
}

func lowerASCII(r rune) rune {
	if r >= 'A' && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// Predicate evaluates a filter on values that are not in the table, or no longer.
type Predicate struct {
	query string
	// encoding is that of the texts, or "" for the database's.
	encoding string
}

// InUTF8 returns the predicate for texts in UTF-8, whatever the database's encoding.
func (p Predicate) InUTF8() Predicate { return Predicate{p.query, "UTF8"} }

// baseType is the type of a row of pg_attribute without its domains. Their checks may need the application's search path,
// and need not hold for an old value.
const baseType = `(
	WITH RECURSIVE under (type, modifier, depth) AS (
		SELECT atttypid, atttypmod, 0
		UNION ALL SELECT typbasetype, typtypmod, depth + 1 FROM under JOIN pg_type t ON t.oid = type AND typtype = 'd')
	SELECT format_type(type, modifier) FROM under ORDER BY depth DESC LIMIT 1)`

// NewPredicate prepares a filter that has passed ParseFilter and reads these columns of a relation. If the filter is at
// fault, it says why instead, in words that continue "a filter that".
func NewPredicate(ctx context.Context, conn *pgx.Conn, r Relation, text string, inputs []int16) (predicate Predicate, problem string, err error) {
	filter, _ := ParseFilter(text)
	types, unsteady, err := lookUp(ctx, conn, r, inputs, filter.Calls)
	if unsteady != "" {
		return predicate, "calls " + pg.Show(unsteady) + ", which is not immutable, so that a row could leave it without a change", err
	}
	if err != nil {
		return predicate, "", err
	}
	predicate.query = fmt.Sprintf(`SELECT "lakeferry n" FROM %s WHERE (%s)`, rowsOfTexts(r.Names(inputs), types), text)
	_, err = predicate.Passing(ctx, conn, 0, make([][][]byte, len(inputs)))
	problem, err = refusal(err)
	return predicate, problem, err
}

// lookUp returns the types of some columns with their collations, and the name of one of some functions that is not
// immutable, or "".
func lookUp(ctx context.Context, conn *pgx.Conn, r Relation, nums []int16, calls []string) (types []string, unsteady string, err error) {
	var name pgtype.Text
	// The stable functions of pg_catalog that take arguments depend only on settings, which every session pins.
	err = conn.QueryRow(ctx, `
		SELECT (SELECT min(proname::text) FROM (SELECT proname FROM pg_proc WHERE proname = ANY($3) GROUP BY proname
				HAVING bool_and(provolatile = 'v' OR provolatile = 's' AND (pronargs = 0 OR pronamespace <> 'pg_catalog'::regnamespace))) p),
			ARRAY(SELECT `+baseType+` || CASE WHEN attcollation <> 0 THEN ' COLLATE ' || attcollation::regcollation ELSE '' END
				FROM unnest($2::int2[]) WITH ORDINALITY u (num, n) JOIN pg_attribute ON attrelid = $1 AND attnum = num AND NOT attisdropped
				ORDER BY n)`,
		r.OID, nums, calls).Scan(&name, &types)
	if err == nil && len(types) < len(nums) {
		return nil, "", fmt.Errorf("%s %w", r, ErrChanged)
	}
	return types, name.String, pg.Explain(err, "look at the columns of "+r.String())
}

// rowsOfTexts returns a FROM list with columns of these names and types, and the rows' numbers as "lakeferry n". It takes
// the arguments that textArguments gives. An expression sees the columns and no other name that it could know, so it
// cannot take the row as a whole.
func rowsOfTexts(names, types []string) string {
	arrays := []string{"generate_series(0, $1::int - 1)"}
	fields := []string{`"lakeferry n"`}
	var values []string
	for i, name := range names {
		field := fmt.Sprintf(`"lakeferry %d"`, i)
		arrays = append(arrays, fmt.Sprintf("unnest($%d::bytea[])", i+3))
		fields = append(fields, field)
		values = append(values, fmt.Sprintf(`convert_from(%s, "lakeferry encoding")::%s AS %s`, field, types[i], pg.Ident(name)))
	}
	// In a select list the functions yield their rows one by one. In FROM each would store them all first.
	return fmt.Sprintf(`(SELECT $2::name) AS "lakeferry source" ("lakeferry encoding"),
		(SELECT %s) AS "lakeferry texts" (%s), LATERAL (SELECT %s) "lakeferry row"`,
		strings.Join(arrays, ", "), strings.Join(fields, ", "), strings.Join(values, ", "))
}

// textArguments returns the number of rows, the texts' encoding, and then an array of texts for each column.
func textArguments(conn *pgx.Conn, rows int, encoding string, columns [][][]byte) []any {
	args := []any{rows, cmp.Or(encoding, conn.PgConn().ParameterStatus("server_encoding"))}
	for _, column := range columns {
		args = append(args, pgtype.FlatArray[[]byte](column))
	}
	return args
}

// refusal tells an error with which Postgres rejects an expression from any other.
func refusal(err error) (problem string, other error) {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && !fault.Transient(err) {
		return "Postgres refuses: " + server.Message, nil
	}
	return "", err
}

// Passing takes the texts of some rows' inputs, by column and in the database's encoding, and returns the numbers of
// the rows that meet the filter.
func (p Predicate) Passing(ctx context.Context, conn *pgx.Conn, rows int, columns [][][]byte) ([]int32, error) {
	args := append([]any{pgx.QueryExecModeDescribeExec}, textArguments(conn, rows, p.encoding, columns)...)
	result, _ := conn.Query(ctx, p.query, args...)
	passing, err := pgx.CollectRows(result, pgx.RowTo[int32])
	return passing, pg.Explain(err, "apply the filter")
}
