package main

import (
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// killSite is a crashSite on a server of its own, since a prepared transaction would hold up every other test's copies.
type killSite struct {
	crashSite
	server *pgserver.Server
	// admin is a session on the primary.
	admin *pgx.Conn
	// standby is nil unless the pipeline reads from one.
	standby *testenv.Standby
	cuts    *testenv.Cuts
}

func newKillSite(t *testing.T, onStandby bool) *killSite {
	options := pgserver.Options{Settings: map[string]string{"max_prepared_transactions": "1"}}
	if onStandby && testenv.Postgres(t).Version() < 16 {
		options.Version = pgserver.NewestVersion
	}
	s := &killSite{server: testenv.StartPostgres(t, options)}
	s.crashSite = crashSite{T: t, primary: s.server.URL("postgres"), lake: filepath.Join(t.TempDir(), "lake"), temp: t.TempDir()}
	s.admin = testenv.Connect(t, s.primary)
	source := s.primary
	if onStandby {
		s.publication = testenv.PublishAll(t, s.server, "postgres")
		s.standby = testenv.StartStandby(t, s.server)
		s.standby.ServeSlots(t)
		source = s.standby.URL("postgres")
	}
	s.cuts, s.source = testenv.WatchCuts(t, source)
	return s
}

// settle returns once the next run will see all that the test has done.
func (s *killSite) settle() {
	if s.standby != nil {
		s.standby.CatchUp(s)
	}
}
