package workload

import (
	"fmt"
	"strings"
)

// Dataset is a set of tables. Workloads that point to the same one can share its rows.
type Dataset struct {
	// Setup holds the statements that make the tables in the session's schema. Each must be sent alone.
	Setup  []string
	Tables int
	// Rows counts the rows of all tables after Setup.
	Rows int64
	// Accounts counts the rows of the bank's table of that name.
	Accounts int64
	// Extension names one of Postgres's that Setup needs in the schema public.
	Extension string
}

const seed = "SELECT setseed(0.25)"

// quiet keeps autovacuum from starting in the middle of a timed run.
const quiet = "WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off)"

// table makes a table with the key id from a select list over the row number n.
func table(name, columns, values string, rows int64) *Dataset {
	return tableWith(name, columns, values, rows, fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (id)", name))
}

// tableWith adds the key after the rows, which is faster. Freezing them spares the first timed run from setting their hint bits.
func tableWith(name, columns, values string, rows int64, key string) *Dataset {
	return &Dataset{Tables: 1, Rows: rows, Setup: []string{
		seed,
		fmt.Sprintf("CREATE TABLE %s (%s) %s", name, columns, quiet),
		fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT generate_series(1, %d::bigint)) numbers (n)", name, values, rows),
		key,
		"VACUUM (FREEZE, ANALYZE) " + name,
	}}
}

func together(parts ...*Dataset) *Dataset {
	all := &Dataset{}
	for _, part := range parts {
		all.Setup = append(all.Setup, part.Setup...)
		all.Tables += part.Tables
		all.Rows += part.Rows
	}
	return all
}

// items describes a lineitem, which has the shape of TPC-H's largest table.
type items struct {
	rows int64
	// column is one more, and value what it holds unless it is generated.
	column, value string
	// identity is an action of ALTER TABLE that takes the place of the key id.
	identity string
}

// values makes decimals from integers, which is several times as fast as from floats.
func (i items) values() string {
	const common = `n, (n + 3) / 4, floor(random() * 200000), floor(random() * 10000), 1 + n % 7,
		1 + floor(random() * 50)::int, floor(random() * 1e7)::int * 0.01, floor(random() * 11)::int * 0.01, floor(random() * 9)::int * 0.01,
		substr('RAN', 1 + (n % 3)::int, 1), substr('FO', 1 + (n % 2)::int, 1),
		'2018-01-01'::date + floor(random() * 2500)::int, '2018-01-01'::date + floor(random() * 2500)::int,
		to_timestamp(1735689600 + n),
		('{TRUCK,SHIP,REG AIR,RAIL,MAIL,FOB,AIR}'::text[])[1 + floor(random() * 7)::int],
		substr(md5('note' || n), 1, 10 + (n % 22)::int)`
	return strings.TrimSuffix(common+", "+i.value, ", ")
}

func (i items) dataset() *Dataset {
	const common = `id bigint, order_id bigint, part_id int, supplier_id int, line int,
		quantity numeric(15,2), price numeric(15,2), discount numeric(15,2), tax numeric(15,2),
		return_flag text, status text, shipped date, promised date, changed_at timestamptz, carrier text, note text`
	columns := strings.TrimSuffix(strings.ReplaceAll(common, ", ", " NOT NULL, ")+", "+i.column, ", ")
	if i.identity == "" {
		return table("lineitem", columns, i.values(), i.rows)
	}
	// A churn finds its rows by id.
	return tableWith("lineitem", columns, i.values(), i.rows, "ALTER TABLE lineitem "+i.identity+"; CREATE INDEX ON lineitem (id)")
}

// keywords is small, and has a column that lakeferry cannot decode from its binary form.
func keywords() *Dataset {
	return table("keywords", "id int, uses int, words tsvector", "n, 0, format('word%s:1 other:2', n)::tsvector", 100)
}

func narrow(rows int64) *Dataset {
	return table("narrow", "id bigint, reading int", "n, floor(random() * 1e6)", rows)
}

func wide(rows int64) *Dataset {
	kinds := []struct{ sqlType, value string }{
		{"int", "floor(random() * 1e5)"},
		{"float8", "random()"},
		{"text", "'label ' || floor(random() * 500)"},
		{"bigint", "nullif(floor(random() * 10), 0) * n"},
		{"bool", "random() < 0.3"},
		{"numeric(12,2)", "floor(random() * 1e6)::int * 0.01"},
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
func documents(rows int64) *Dataset {
	return table("documents", "id uuid, owner uuid, body jsonb, tags text[], scores int[]", `
		md5('document' || n)::uuid, md5('owner' || floor(random() * 50000))::uuid,
		jsonb_build_object('index', n, 'title', md5('title' || n), 'draft', random() < 0.1,
			'specs', jsonb_build_object('pages', floor(random() * 400)::int, 'words', floor(random() * 1e5)::int)),
		(ARRAY['tag' || floor(random() * 20), 'tag' || floor(random() * 200), 'tag' || floor(random() * 2000)])[1:1 + n % 3],
		ARRAY[floor(random() * 100), floor(random() * 100), floor(random() * 100), floor(random() * 100)]::int[]`, rows)
}

// toast has values of 32 kB that Postgres cannot compress, so it stores them out of line.
func toast(rows int64) *Dataset {
	return table("attachments", "id bigint, name text, content text", `n, 'file ' || n,
		(SELECT string_agg(encode(sha256(int8send(n * 1000 + part)), 'hex'), '' ORDER BY part) FROM generate_series(1, 500) part)`, rows)
}

// vectors has embeddings of a common size, which Postgres stores out of line. The subquery reads n so that each row gets its own.
func vectors(rows int64) *Dataset {
	w := table("embeddings", "id bigint, embedding public.vector(768)",
		"n, ARRAY(SELECT random() - 0.5 FROM (SELECT generate_series(n, n + 767)) dimensions)", rows)
	w.Extension = "vector"
	return w
}

func smallTables(count int, rows int64) *Dataset {
	parts := make([]*Dataset, count)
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

// bank has pgbench's four tables. Its history has a key, without which it would be refreshed.
func bank(accounts int64) *Dataset {
	w := together(
		table("accounts", "id int, branch int, balance int, filler text", fmt.Sprintf("n, 1 + n %% %d, 0, repeat(' ', 84)", Branches), accounts),
		table("tellers", "id int, branch int, balance int", fmt.Sprintf("n, 1 + n %% %d, 0", Branches), Tellers),
		table("branches", "id int, balance int", "n, 0", Branches),
		table("history", "id bigint, teller int, branch int, account int, amount int, paid_at timestamp", "n, 1, 1, 1, 0, '2025-01-01'", 1),
	)
	w.Accounts = accounts
	return w
}

// shop has an application's three tables, with random keys, documents and an enum. A customer has three orders and six events.
func shop(customers int64) *Dataset {
	w := together(
		table("customers", "id uuid, email text, name text, profile jsonb, visits int, seen_at timestamptz", `
			md5('customer' || n)::uuid, 'user' || n || '@example.com', initcap(substr(md5('name' || n), 1, 8 + (n % 12)::int)),
			jsonb_build_object('lang', substr('endefres', 1 + 2 * (n % 4)::int, 2), 'news', random() < 0.3, 'tier', floor(random() * 5)::int),
			0, to_timestamp(1735689600 + n)`, customers),
		table("orders", "id uuid, customer uuid, state order_state, total numeric(12,2), basket jsonb, placed_at timestamptz",
			orderValues(customers), 3*customers),
		table("events", "id uuid, order_id uuid, state order_state, payload jsonb, logged_at timestamptz", eventValues, 6*customers),
	)
	w.Setup = append([]string{"CREATE TYPE order_state AS ENUM ('new', 'paid', 'shipped', 'returned')"}, w.Setup...)
	return w
}

const anyState = "('{new,paid,shipped,returned}'::order_state[])[1 + floor(random() * 4)::int]"

func orderValues(customers int64) string {
	return fmt.Sprintf(`md5('order' || n)::uuid, md5('customer' || 1 + n %% %d)::uuid, %s, floor(random() * 1e5) / 100,
		jsonb_build_object('note', md5('basket' || n), 'skus', jsonb_build_array(floor(random() * 1e5)::int, floor(random() * 1e5)::int)),
		to_timestamp(1735689600 + n)`, customers, anyState)
}

const eventValues = `md5('event' || n)::uuid, md5('order' || (n + 1) / 2)::uuid, ` + anyState + `,
	jsonb_build_object('agent', 'app/' || floor(random() * 30), 'retry', random() < 0.05, 'trace', md5('trace' || n)),
	to_timestamp(1735689600 + n)`
