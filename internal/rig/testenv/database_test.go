package testenv_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestDatabaseGoesWithItsSlots(t *testing.T) {
	var walsender *pgconn.PgConn
	t.Run("user", func(t *testing.T) {
		url := testenv.Database(t)
		testenv.Exec(t, url, `CREATE PUBLICATION p`)
		testenv.Exec(t, url, `SELECT pg_create_logical_replication_slot(name, 'pgoutput') FROM unnest('{idle,active}'::name[]) name`)
		var err error
		if walsender, err = pgconn.Connect(t.Context(), url+"&replication=database"); err != nil {
			t.Fatal(err)
		}
		walsender.Frontend().Send(&pgproto3.Query{
			String: `START_REPLICATION SLOT active LOGICAL 0/0 (proto_version '1', publication_names 'p')`,
		})
		if err := walsender.Frontend().Flush(); err != nil {
			t.Fatal(err)
		}
		if _, err := walsender.ReceiveMessage(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
	defer walsender.Close(t.Context())

	var left int
	err := testenv.Connect(t, testenv.Postgres(t).URL("postgres")).QueryRow(t.Context(), `
		SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_database WHERE datname LIKE 'test%')`,
	).Scan(&left)
	if err != nil || left != 0 {
		t.Fatalf("%d slots and databases are left, error %v", left, err)
	}
}

func TestConnectionsSpeakUTF8ToAnyDatabase(t *testing.T) {
	url := testenv.DatabaseWith(t, "ENCODING 'LATIN1' TEMPLATE template0")
	testenv.Exec(t, url, `CREATE TABLE t (s text); INSERT INTO t VALUES ('é')`)
	var bytes int
	if err := testenv.Connect(t, url).QueryRow(t.Context(), `SELECT octet_length(s) FROM t`).Scan(&bytes); err != nil || bytes != 1 {
		t.Fatalf("é takes %d bytes in LATIN1, error %v", bytes, err)
	}
}
