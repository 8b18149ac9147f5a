package workload

import (
	"fmt"
	"strings"
)

const lineitemValues = `n, (n + 3) / 4, floor(random() * 200000), floor(random() * 10000), 1 + n % 7,
	1 + floor(random() * 50), floor(random() * 1e7) / 100, floor(random() * 11) / 100, floor(random() * 9) / 100,
	substr('RAN', 1 + (n % 3)::int, 1), substr('FO', 1 + (n % 2)::int, 1),
	'2018-01-01'::date + floor(random() * 2500)::int, '2018-01-01'::date + floor(random() * 2500)::int,
	to_timestamp(1735689600 + n),
	('{TRUCK,SHIP,REG AIR,RAIL,MAIL,FOB,AIR}'::text[])[1 + floor(random() * 7)::int],
	substr(md5('note' || n), 1, 10 + (n % 22)::int)`

// lineitem has the shape of TPC-H's largest table, with a key of one column.
func lineitem(rows int64) Workload {
	const columns = `id bigint, order_id bigint, part_id int, supplier_id int, line int,
		quantity numeric(15,2), price numeric(15,2), discount numeric(15,2), tax numeric(15,2),
		return_flag text, status text, shipped date, promised date, changed_at timestamptz, carrier text, note text`
	return table("lineitem", strings.ReplaceAll(columns, ", ", " NOT NULL, "), lineitemValues, rows)
}

func narrow(rows int64) Workload {
	return table("narrow", "id bigint, reading int", "n, floor(random() * 1e6)", rows)
}

func wide(rows int64) Workload {
	kinds := []struct{ sqlType, value string }{
		{"int", "floor(random() * 1e5)"},
		{"float8", "random()"},
		{"text", "'label ' || floor(random() * 500)"},
		{"bigint", "nullif(floor(random() * 10), 0) * n"},
		{"bool", "random() < 0.3"},
		{"numeric(12,2)", "floor(random() * 1e6) / 100"},
		{"timestamptz", "to_timestamp(1735689600 + floor(random() * 3e7))"},
	}
	columns := []string{"id bigint"}
	values := []string{"n"}
	for i := 1; i < 200; i++ {
		kind := kinds[i%len(kinds)]
		columns = append(columns, fmt.Sprintf("c%d %s", i, kind.sqlType))
		values = append(values, kind.value)
	}
	return table("wide", strings.Join(columns, ", "), strings.Join(values, ", "), rows)
}

// documents has JSON keys of one length. Postgres sorts keys by length and some loaders by letter, and checksums see the order.
func documents(rows int64) Workload {
	return table("documents", "id uuid, owner uuid, body jsonb, tags text[], scores int[]", `
		md5('document' || n)::uuid, md5('owner' || floor(random() * 50000))::uuid,
		jsonb_build_object('index', n, 'title', md5('title' || n), 'draft', random() < 0.1,
			'specs', jsonb_build_object('pages', floor(random() * 400)::int, 'words', floor(random() * 1e5)::int)),
		(ARRAY['tag' || floor(random() * 20), 'tag' || floor(random() * 200), 'tag' || floor(random() * 2000)])[1:1 + n % 3],
		ARRAY[floor(random() * 100), floor(random() * 100), floor(random() * 100), floor(random() * 100)]::int[]`, rows)
}

// toast has values of 32 kB that Postgres cannot compress, so it stores them out of line.
func toast(rows int64) Workload {
	return table("attachments", "id bigint, name text, content text", `n, 'file ' || n,
		(SELECT string_agg(encode(sha256(int8send(n * 1000 + part)), 'hex'), '' ORDER BY part) FROM generate_series(1, 500) part)`, rows)
}

func smallTables(count int, rows int64) Workload {
	parts := make([]Workload, count)
	for i := range parts {
		parts[i] = table(fmt.Sprintf("small_%04d", i), "id bigint, name text, amount numeric(12,2), changed_at timestamptz",
			fmt.Sprintf("n, md5('%d/' || n), floor(random() * 1e6) / 100, to_timestamp(1735689600 + n)", i), rows)
	}
	return together(parts...)
}

// The rows of the bank's two small tables.
const (
	Tellers  = 100
	Branches = 10
)

// bank has pgbench's four tables. Its history has a key, without which it would be copied on every run.
func bank(accounts int64) Workload {
	w := together(
		table("accounts", "id int, branch int, balance int, filler text", fmt.Sprintf("n, 1 + n %% %d, 0, repeat(' ', 84)", Branches), accounts),
		table("tellers", "id int, branch int, balance int", fmt.Sprintf("n, 1 + n %% %d, 0", Branches), Tellers),
		table("branches", "id int, balance int", "n, 0", Branches),
		table("history", "id bigint, teller int, branch int, account int, amount int, paid_at timestamp", "n, 1, 1, 1, 0, '2025-01-01'", 1),
	)
	w.Accounts = accounts
	return w
}
