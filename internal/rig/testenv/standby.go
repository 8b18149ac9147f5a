package testenv

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
)

// Standby is a hot standby for one test.
type Standby struct {
	*pgserver.Server
	primary *pgserver.Server
}

// StartStandby returns once the primary keeps the rows that the standby needs.
func StartStandby(t T, primary *pgserver.Server) *Standby {
	t.Helper()
	server, err := primary.Standby(context.Background(), pgserver.Options{})
	if err != nil {
		t.Fatalf("start a standby: %v", err)
	}
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Errorf("stop the standby: %v", err)
		}
	})
	await(t, primary, fmt.Sprintf("EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '%s' AND xmin IS NOT NULL)", server.Slot()))
	return &Standby{Server: server, primary: primary}
}

// CatchUp waits until the standby has replayed all that has been committed or prepared.
func (s *Standby) CatchUp(t T) {
	t.Helper()
	conn := Connect(t, s.primary.URL("postgres"))
	defer conn.Close(context.Background())
	var end string
	// The flushed log may end inside a record, and the message's commit is after any such one.
	err := conn.QueryRow(context.Background(), "SELECT pg_logical_emit_message(true, 'flush', '')::text").Scan(&end)
	if err != nil {
		t.Fatalf("%v", err)
	}
	await(t, s.Server, fmt.Sprintf("pg_last_wal_replay_lsn() > '%s'", end))
}

// ServeSlots has the primary log its running transactions whenever a new slot on the standby is waiting for that, which an
// idle primary would never do. It goes on until stop is called or the test ends.
func (s *Standby) ServeSlots(t T) (stop func()) {
	t.Helper()
	primary := Connect(t, s.primary.URL("postgres"))
	standby := Connect(t, s.URL("postgres"))
	serving, cancel := context.WithCancel(context.Background())
	var server sync.WaitGroup
	server.Go(func() {
		for ; serving.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if err := serveSlots(primary, standby); err != nil {
				t.Errorf("log the running transactions: %v", err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		server.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func serveSlots(primary, standby *pgx.Conn) error {
	ctx := context.Background()
	waiting, err := standby.Exec(ctx, "SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn IS NULL")
	if err == nil && waiting.RowsAffected() > 0 {
		_, err = primary.Exec(ctx, "SELECT pg_log_standby_snapshot(), pg_logical_emit_message(true, 'flush', '')")
	}
	return err
}

func await(t T, server *pgserver.Server, condition string) {
	t.Helper()
	conn := Connect(t, server.URL("postgres"))
	defer conn.Close(context.Background())
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		var holds bool
		err := conn.QueryRow(context.Background(), "SELECT "+condition).Scan(&holds)
		if holds {
			return
		}
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s (%v)", condition, err)
		}
	}
}

// PublishAll publishes all tables of a database, as a pipeline that reads from a standby cannot, and returns the publication's name.
func PublishAll(t T, primary *pgserver.Server, database string) string {
	t.Helper()
	statement := "CREATE PUBLICATION everything FOR ALL TABLES"
	if primary.Version() >= 18 {
		statement += " WITH (publish_generated_columns = stored)"
	}
	Exec(t, primary.URL(database), statement)
	return "everything"
}
