package testenv

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

var databases atomic.Int64

// Database returns the URL of a new UTF8 database on the shared server. It goes, with its slots, when the test ends.
func Database(t T) string {
	t.Helper()
	return DatabaseWith(t, "")
}

// DatabaseWith is Database with options of CREATE DATABASE, such as "ENCODING 'LATIN1' TEMPLATE template0".
func DatabaseWith(t T, createOptions string) string {
	t.Helper()
	server := Postgres(t)
	name := fmt.Sprintf("test_%d", databases.Add(1))
	if server.Version() >= 15 {
		// The default writes the whole template to the log, which every other test's slot would have to read.
		createOptions += " STRATEGY FILE_COPY"
	}
	Exec(t, server.URL("postgres"), "CREATE DATABASE "+name+" "+createOptions)
	t.Cleanup(func() {
		if err := dropDatabase(server.URL("postgres"), name); err != nil {
			t.Errorf("drop database %s: %v", name, err)
		}
	})
	return server.URL(name)
}

// Exec runs statements separated by semicolons, as one transaction unless they say otherwise.
func Exec(t T, url, sql string) {
	t.Helper()
	ctx := context.Background()
	conn, err := connect(ctx, url)
	if err == nil {
		err = errors.Join(conn.PgConn().Exec(ctx, sql).Close(), conn.Close(ctx))
	}
	if err != nil {
		t.Fatalf("%v\nin: %.2000s", err, sql)
	}
}

// Connect opens a connection that is closed when the test ends.
func Connect(t T, url string) *pgx.Conn {
	t.Helper()
	conn, err := connect(context.Background(), url)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) }) // The test may have broken it on purpose.
	return conn
}

// connect asks for UTF8, as Go's strings are, whatever the database's encoding.
func connect(ctx context.Context, url string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if _, set := config.RuntimeParams["client_encoding"]; !set {
		config.RuntimeParams["client_encoding"] = "UTF8"
	}
	return pgx.ConnectConfig(ctx, config)
}

// dropDatabase takes idle slots with it. FORCE refuses an active slot, so its holder is ended first, which takes a moment.
func dropDatabase(adminURL, name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := connect(ctx, adminURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for {
		ended, err := conn.Exec(ctx,
			"SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = $1 AND active", name)
		if err != nil {
			return err
		}
		if ended.RowsAffected() == 0 {
			_, err = conn.Exec(ctx, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}
