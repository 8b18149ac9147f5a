package pgserver

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func holds(t *testing.T, s *Server, condition string) bool {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), s.URL("postgres"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	var result bool
	if err := conn.QueryRow(t.Context(), "SELECT "+condition).Scan(&result); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestStandbyFollowsAndIsPromoted(t *testing.T) {
	primary, err := Start(t.Context(), Options{Settings: map[string]string{"fsync": "off"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = primary.Stop() })
	standby, err := primary.Standby(t.Context(), Options{Settings: map[string]string{"cluster_name": "second"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = standby.Stop() })

	holds(t, primary, "lo_create(4242) > 0")
	for deadline := time.Now().Add(time.Minute); !holds(t, standby, "count(*) > 0 FROM pg_largeobject_metadata"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the standby does not follow:\n%s", standby.Log())
		}
	}
	if !holds(t, primary, "active FROM pg_replication_slots WHERE slot_name = '"+standby.Slot()+"'") {
		t.Error("the standby does not use its slot")
	}
	if !holds(t, standby, "pg_is_in_recovery() AND current_setting('cluster_name') = 'second'") {
		t.Error("the standby is none, or ignores its options")
	}
	if err := standby.Promote(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !holds(t, standby, "pg_walfile_name(pg_current_wal_lsn()) LIKE '00000002%'") {
		t.Error("the promoted server is not on a new timeline")
	}
}
