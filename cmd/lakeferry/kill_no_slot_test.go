package main

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// lifeWithoutSlot is life for a role that can only read, on a server that cannot decode.
func (k *killer) lifeWithoutSlot(t *testing.T, seed uint64) {
	s := &killSite{server: testenv.StartWithoutSlots(t, pgserver.Options{Settings: map[string]string{"max_prepared_transactions": "1"}})}
	s.crashSite = crashSite{T: t, primary: s.server.URL("postgres"), lake: filepath.Join(t.TempDir(), "lake"), temp: t.TempDir(), noSlot: true}
	s.source = testenv.AsReader(s.primary)
	k.random = rand.New(rand.NewPCG(seed, 0))
	bank := oracle.NewBank(s, s.server, s.primary, 20_000)
	testenv.Exec(s, s.primary, createDocuments+";"+createShaped)
	if seed%2 == 0 {
		s.config = filepath.Join(t.TempDir(), "lakeferry.yaml")
		settings := strings.NewReplacer("mode: append, ", "", "soft_delete:", "synced_at: true, soft_delete:").Replace(shapedSettings)
		if err := os.WriteFile(s.config, []byte(settings), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	stopWriting := bank.Write(s, 50, editDocuments+editShaped)
	k.learnSpan(s)
	k.killFirstCopy(s, seed%4 < 2)
	first := k.sync(s)
	for range k.each {
		decision := k.prepare(s)
		k.strike(s, "refresh", 1, "sync", s.source, s.lake)
		testenv.Exec(s, s.primary, decision)
		k.alter(s, append(replacing, reshaping...))
		k.strike(s, "replacement", 1.2, "sync", s.source, s.lake)
		k.strike(s, "follow", 2.5, "sync", s.source, s.lake, "--follow", "--interval", "50ms", "--iceberg-interval", "50ms")
	}
	stopWriting()
	k.checkEnd(s, first, k.sync(s))
	if s.config != "" {
		s.finish("verify", s.source, s.lake)
	}
}
