package source

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// A session's search path is pg_catalog alone, so that nobody can slip a function or an operator into our queries, and
// so that a regclass is always printed with its schema. But to read a relation, Postgres may have to parse or run the
// application's functions, whose bodies count on the usual path. This file holds the ways to lend them that path. It is
// lent only to statements in which every function and operator has its schema.
const (
	// lendPath puts pg_catalog first, so that the names of types and collations keep their meaning.
	lendPath = pg.UsualPath + `SELECT pg_catalog.set_config('search_path',
		pg_catalog.rtrim(pg_catalog.concat('pg_catalog,', pg_catalog.current_setting('search_path')), ', '), true); `
	pinPath = "SET LOCAL search_path = pg_catalog; "
	// pinning is pinPath as an expression. As a subquery in WHERE, it is evaluated once, before the first row is read.
	pinning = "pg_catalog.set_config('search_path', 'pg_catalog', true)"
)

// touch returns statements that lock a range's leaves and have the session parse the expressions of its indexes. Postgres
// keeps those, so the queries that follow can be planned under the pinned path.
func touch(r Range) string {
	// LOCK TABLE refuses materialized views, foreign tables and a role with rights to single columns. Any query takes the
	// same lock, also on the partitions that it could read.
	query := "SELECT FROM " + Range{Relation: r.Relation, Detour: r.Detour}.Where("") + " LIMIT 0"
	if qualified, safe := qualify(query); safe {
		return lendPath + qualified + "; " + pinPath
	}
	return query + "; "
}

// callsQuery tells whether an index or a statistics object of a table or its partitions calls something that is not built in.
// Its arrays have Postgres use the catalog's indexes, where a join with a function's rows would scan all of it for each table.
const callsQuery = `
	WITH tree AS (SELECT ARRAY(SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid::regclass)) AS members)
	SELECT EXISTS (SELECT FROM pg_depend WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass) AND (
		classid = 'pg_class'::regclass AND objid = ANY(ARRAY(SELECT indexrelid FROM tree, pg_index WHERE indrelid = ANY(members)))
		OR classid = 'pg_statistic_ext'::regclass AND objid = ANY(ARRAY(SELECT oid FROM tree, pg_statistic_ext WHERE stxrelid = ANY(members))))
		OFFSET 0)`

// copyStatements returns what stands for a query that reads only from r.Where, and the statements that must run before
// it. The path must be pinned afterwards.
func copyStatements(ctx context.Context, conn *pgx.Conn, r Range, query string) (before, instead string, err error) {
	lent, err := underLentPath(ctx, conn, r, query)
	if lent == "" {
		return touch(r), query, err
	}
	return lendPath, lent, err
}

// underLentPath returns a query that gives under the lent path what query is meant to give. It returns "" if the
// relation has no need of that path, or if the query's filter would not be safe under it.
func underLentPath(ctx context.Context, conn *pgx.Conn, r Range, query string) (string, error) {
	computed := r.Relation.Kind == View || r.Relation.Kind == Foreign
	if !computed {
		var calls bool
		if err := conn.QueryRow(ctx, callsQuery, r.Relation.OID).Scan(&calls); err != nil || !calls {
			return "", err
		}
	}
	query, safe := qualify(query)
	if !safe {
		return "", nil
	}
	if valid, err := parses(ctx, conn, query); err != nil || !valid {
		return "", err
	}
	if !computed {
		// Only the planner needs the path.
		return "SELECT * FROM (" + query + ") q WHERE (SELECT " + pinning + ") IS NOT NULL", nil
	}
	if prints, err := printsNames(ctx, conn, r.Relation); err != nil || !prints {
		return query, err
	}
	var columns string
	if err := conn.QueryRow(ctx, readableQuery, r.Relation.OID).Scan(&columns); err != nil {
		return "", err
	}
	// The rows are computed under one path and printed under the other, so all must be there before the first is printed.
	whole := "(WITH computed AS MATERIALIZED (SELECT " + columns + " FROM " + r.table() + ") SELECT * FROM computed " +
		"WHERE (SELECT " + pinning + " FROM (SELECT pg_catalog.count(*) FROM computed) counted) IS NOT NULL)"
	return strings.Replace(query, r.table()+rowAlias, whole+rowAlias, 1), nil
}

// parses reports whether Postgres accepts a query, without planning it or spoiling the transaction. qualify knows neither
// types nor the whole grammar, so it can make an invalid query of a valid one.
func parses(ctx context.Context, conn *pgx.Conn, query string) (bool, error) {
	if _, err := conn.Exec(ctx, "SAVEPOINT parsing"); err != nil {
		return false, err
	}
	_, refusal := conn.PgConn().Prepare(ctx, "", query, nil)
	if code := pg.Code(refusal); refusal != nil && !strings.HasPrefix(code, "22") && !strings.HasPrefix(code, "42") {
		return false, refusal
	}
	_, err := conn.Exec(ctx, "ROLLBACK TO parsing; RELEASE parsing")
	return refusal == nil, err
}

// readableQuery lists the columns of a relation that the role may read, which need not be all.
const readableQuery = `
	SELECT coalesce(string_agg(quote_ident(attname), ', '), '') FROM pg_attribute
	WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND has_column_privilege(attrelid, attnum, 'SELECT')`

// printsNames reports whether a relation has a column whose text can depend on the search path.
func printsNames(ctx context.Context, conn *pgx.Conn, r Relation) (bool, error) {
	rows, _ := conn.Query(ctx, "SELECT atttypid FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped", r.OID)
	oids, err := pgx.CollectRows(rows, pgx.RowTo[uint32])
	if err != nil {
		return false, err
	}
	types, err := readTypes(ctx, conn, slices.Clone(oids))
	return err == nil && slices.ContainsFunc(oids, func(oid uint32) bool { return types.naming(oid) != nil }), err
}
