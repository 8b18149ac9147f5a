package pgserver

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const trustLoopback = `
host all all 127.0.0.1/32 trust
host replication all 127.0.0.1/32 trust
`

// initialize uses the C locale, which every system has and under which a database may have any encoding.
func (s *Server) initialize(ctx context.Context, options Options) error {
	initdb := command(ctx, s.owner, s.Bin("initdb"), "--pgdata", s.dataDir(),
		"--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	if err := s.writeFile("pg_hba.conf", []byte(trustLoopback)); err != nil {
		return err
	}
	options.Settings = withDefaults(options.Settings)
	return s.configure(options)
}

// configure puts the options over what the data folder has.
func (s *Server) configure(options Options) error {
	hba, err := os.ReadFile(filepath.Join(s.dataDir(), "pg_hba.conf"))
	if err != nil {
		return err
	}
	conf, err := os.ReadFile(filepath.Join(s.dataDir(), "postgresql.conf"))
	if err != nil {
		return err
	}
	files := map[string][]byte{
		"pg_hba.conf":     append([]byte(options.HBA+"\n"), hba...),
		"postgresql.conf": append(conf, configuration(options.Settings)...),
	}
	maps.Copy(files, options.Files)
	for name, content := range files {
		if err := s.writeFile(name, content); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) writeFile(name string, content []byte) error {
	path := filepath.Join(s.dataDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil || s.owner == nil {
		return err
	}
	return os.Chown(path, int(s.owner.Uid), int(s.owner.Gid))
}

func withDefaults(overrides map[string]string) map[string]string {
	settings := map[string]string{
		"listen_addresses":        "127.0.0.1",
		"unix_socket_directories": "",
		"wal_level":               "logical",
		"max_replication_slots":   "200",
		"max_wal_senders":         "100",
		"max_connections":         "300",
		"timezone":                "UTC",
	}
	maps.Copy(settings, overrides)
	if _, set := overrides["max_wal_senders"]; !set && settings["wal_level"] == "minimal" {
		settings["max_wal_senders"] = "0" // Postgres refuses to start otherwise
	}
	return settings
}

func configuration(settings map[string]string) string {
	quote := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`)
	var conf strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&conf, "%s = '%s'\n", name, quote.Replace(settings[name]))
	}
	return conf.String()
}
