package pgserver

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func show(t *testing.T, url, setting string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	var value string
	if err := conn.QueryRow(t.Context(), "SELECT current_setting($1)", setting).Scan(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestServerFromStartToStop(t *testing.T) {
	const odd = `it's a \ name`
	server, err := Start(t.Context(), Options{
		Settings: map[string]string{"cluster_name": odd, "fsync": "off"},
		HBA:      "host template1 all 127.0.0.1/32 reject",
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Stop() })
	url := server.URL("postgres")

	if got := show(t, url, "wal_level"); got != "logical" {
		t.Errorf("wal_level is %s", got)
	}
	if _, err := pgx.Connect(t.Context(), server.URL("template1")); err == nil || !strings.Contains(err.Error(), "pg_hba.conf rejects") {
		t.Errorf("the HBA line had no effect: %v", err)
	}
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := show(t, url, "cluster_name"); got != odd {
		t.Errorf("cluster_name is %q, want %q", got, odd)
	}
	if err := server.Stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(server.dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
}

func TestFailedStartShowsTheLog(t *testing.T) {
	_, err := Start(t.Context(), Options{Settings: map[string]string{"no_such_setting": "1"}})
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Fatalf("got %v", err)
	}
}

func TestUnusableProgramsAreExplained(t *testing.T) {
	old := t.TempDir()
	for _, name := range []string{"initdb", "postgres"} {
		if err := os.WriteFile(filepath.Join(old, name), []byte("#!/bin/sh\necho 'postgres (PostgreSQL) 13.4'\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for bin, want := range map[string]string{old: "older than 14", t.TempDir(): "holds no initdb"} {
		if _, err := inspect(t.Context(), nil, bin); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
