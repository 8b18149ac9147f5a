package workload

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func named(name string, scale float64) Workload {
	all := All(scale)
	return all[slices.IndexFunc(all, func(w Workload) bool { return w.Name == name })]
}

func TestFullSize(t *testing.T) {
	scattered, many := named("scattered", 1), named("idle-many", 1)
	if scattered.Rows != 3_000_000 || scattered.Churn.Changes() != 978_000 || scattered.Churn.transactions != 1000 || many.Tables != 1000 {
		t.Errorf("got %d rows, %+v and %d tables", scattered.Rows, scattered.Churn, many.Tables)
	}
	if vectors := named("vectors", 1); vectors.Rows != 200_000 {
		t.Errorf("got %d vectors", vectors.Rows)
	}
	if aged := named("aged", 1).Churn; len(aged.Earlier()) != 200 || aged.Changes() != 1000 {
		t.Errorf("got %+v, want 1,000 changes after 200 syncs", aged)
	}
	if w := named("aged-tables", 1); w.Tables != 500 || w.Churn.Changes() != 50*20 {
		t.Errorf("got %d tables and %+v, want 20 changes to 50 of 500", w.Tables, w.Churn)
	}
	if w := named("few-changes-10x", 1); w.Rows != 30_000_000 || w.Churn.Changes() != 1000 {
		t.Errorf("got %d rows and %+v, want 1,000 changes to 30,000,000", w.Rows, w.Churn)
	}
}

// TestSizesAreAsDeclared counts each workload's rows, and its changes with a trigger.
func TestSizesAreAsDeclared(t *testing.T) {
	conn := testenv.Connect(t, testenv.Database(t))
	run := func(statements ...string) {
		t.Helper()
		for _, statement := range statements {
			if err := conn.PgConn().Exec(t.Context(), statement).Close(); err != nil {
				t.Fatal(err)
			}
		}
	}
	run("CREATE FUNCTION public.tally() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM nextval(''changes''); RETURN NULL; END'")
	all := All(0.0003)
	for i, w := range all {
		if w.Against != "" && !slices.ContainsFunc(all, func(other Workload) bool { return other.Name == w.Against }) {
			t.Errorf("%s is measured by %s, which is no workload", w.Name, w.Against)
		}
		if w.Extension != "" {
			continue // TestEveryWorkload runs it, on a server that has the extension.
		}
		if slices.ContainsFunc(all[:i], func(other Workload) bool { return other.Dataset == w.Dataset && other.Churn == w.Churn }) {
			continue
		}
		run(fmt.Sprintf("CREATE SCHEMA w%[1]d; SET search_path = w%[1]d; CREATE SEQUENCE changes MINVALUE 0", i))
		run(w.Setup...)
		var tables, rows, changes int64
		err := conn.QueryRow(t.Context(), "SELECT count(*), sum(reltuples)::bigint FROM pg_class WHERE relkind = 'r' AND pg_table_is_visible(oid) AND oid >= 16384").
			Scan(&tables, &rows)
		run(slices.Concat(w.Churn.Earlier()...)...)
		run(`DO $$ DECLARE name text; BEGIN FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = current_schema() LOOP
			EXECUTE format('CREATE TRIGGER tally AFTER INSERT OR UPDATE OR DELETE ON %I FOR EACH ROW EXECUTE FUNCTION public.tally()', name);
			END LOOP; END $$`)
		run(slices.Concat(w.Churn.Sample(), w.Churn.Rest())...)
		err = errors.Join(err, conn.QueryRow(t.Context(), "SELECT nextval('changes')").Scan(&changes))
		if err != nil || tables != int64(w.Tables) || rows != w.Rows || changes != w.Churn.Changes() {
			t.Errorf("%s has %d tables, %d rows and %d changes, want %d, %d and %d: %v",
				w.Name, tables, rows, changes, w.Tables, w.Rows, w.Churn.Changes(), err)
		}
	}
}

func TestScatteredIsSeededAndMixed(t *testing.T) {
	w := named("scattered", 0.003)
	type facts struct {
		Rows, Inserted, Updated, Transactions int
		Digest                                string
	}
	generate := func() (f facts) {
		conn := testenv.Connect(t, testenv.Database(t))
		for _, statement := range slices.Concat(w.Setup, w.Churn.Sample(), w.Churn.Rest()) {
			if err := conn.PgConn().Exec(t.Context(), statement).Close(); err != nil {
				t.Fatal(err)
			}
		}
		err := conn.QueryRow(t.Context(), `
			SELECT count(*), count(*) FILTER (WHERE id > 9000), count(*) FILTER (WHERE changed_at <> to_timestamp(1735689600 + id)),
				count(DISTINCT xmin::text) - 1, md5(string_agg(l::text, '' ORDER BY id)) FROM lineitem l`).
			Scan(&f.Rows, &f.Inserted, &f.Updated, &f.Transactions, &f.Digest)
		if err != nil {
			t.Fatal(err)
		}
		return f
	}
	first := generate()
	// There are 294 steps in three transactions, of which the sample splits the first.
	if want := (facts{9000 + 2*294 - 294, 2 * 294, 7 * 294, 4, first.Digest}); first != want {
		t.Errorf("got %+v, want %+v", first, want)
	}
	if second := generate(); second != first {
		t.Errorf("got %+v and then %+v", first, second)
	}
}
