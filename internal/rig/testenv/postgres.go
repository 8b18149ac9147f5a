package testenv

import (
	"context"
	"maps"
	"strings"
	"sync"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
)

var shared struct {
	once   sync.Once
	server *pgserver.Server
	err    error
}

// Postgres returns the server that the tests of one binary share. They must not restart or reconfigure it.
func Postgres(t T) *pgserver.Server {
	t.Helper()
	shared.once.Do(func() { shared.server, shared.err = start(pgserver.Options{}) })
	if shared.err != nil {
		t.Fatalf("start Postgres: %v", shared.err)
	}
	return shared.server
}

// StartPostgres starts a server for one test, with fsync off unless the options say otherwise.
func StartPostgres(t T, options pgserver.Options) *pgserver.Server {
	t.Helper()
	server, err := start(options)
	if err != nil {
		t.Fatalf("start Postgres: %v", err)
	}
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Errorf("stop Postgres: %v", err)
		}
	})
	return server
}

func start(options pgserver.Options) (*pgserver.Server, error) {
	settings := map[string]string{"fsync": "off"}
	maps.Copy(settings, options.Settings)
	options.Settings = settings
	return pgserver.Start(context.Background(), options)
}

func stopShared() error {
	if shared.server == nil {
		return nil
	}
	return shared.server.Stop()
}

// StartWithoutSlots is StartPostgres for a server that cannot decode its log, and has the role of AsReader.
func StartWithoutSlots(t T, options pgserver.Options) *pgserver.Server {
	t.Helper()
	settings := map[string]string{"wal_level": "replica"}
	maps.Copy(settings, options.Settings)
	options.Settings = settings
	server := StartPostgres(t, options)
	Exec(t, server.URL("postgres"), "CREATE ROLE reader LOGIN IN ROLE pg_read_all_data")
	return server
}

// AsReader changes the URL of a database to that of a role which may only read.
func AsReader(url string) string { return strings.Replace(url, "//postgres@", "//reader@", 1) }
