package loader

import (
	"bytes"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// dropSettings makes the server ignore our start-up parameters, as it would behind a proxy that does not pass them on.
// A name with a dot is a setting of nobody's, and the message keeps its length.
func dropSettings(m testenv.Message) testenv.Verdict {
	const header = 8 // the length and the protocol's version
	if !m.ToServer || len(m.Data) < header || m.Data[0] != 0 || m.Data[5] != 3 {
		return testenv.Pass
	}
	words := bytes.Split(m.Data[header:], []byte{0})
	for i := 0; i < len(words); i += 2 {
		switch name := words[i]; string(name) {
		case "", "user", "database", "application_name", "replication", "options":
		default:
			copy(name, "x.x")
		}
	}
	return testenv.Pass
}

func TestSettingsHoldWithoutStartUpParameters(t *testing.T) {
	t.Parallel()
	direct := newConfig(t)
	testenv.Exec(t, direct.Source, `
		DO $$ BEGIN EXECUTE format('ALTER DATABASE %1$I SET datestyle = German; ALTER DATABASE %1$I SET timezone = ''America/Lima'';
			ALTER DATABASE %1$I SET intervalstyle = iso_8601; ALTER DATABASE %1$I SET bytea_output = escape', current_database()); END $$;
		CREATE TABLE t (id serial PRIMARY KEY, span tstzrange DEFAULT '[2021-02-03 04:05+00,)', i interval DEFAULT '1 day', b bytea DEFAULT 'a')`)
	cfg := direct
	cfg.Interval = 50 * time.Millisecond
	var proxy *testenv.Proxy
	proxy, cfg.Source = testenv.ProxyURL(t, direct.Source)
	proxy.Intercept(dropSettings)
	if zone := scalar[string](t, cfg.Source+"&timezone=UTC", "SHOW timezone"); zone != "America/Lima" {
		t.Fatalf("the proxy lets a start-up parameter pass: the zone is %s", zone)
	}

	// The rows come by a copy, by the peek function and from a walsender.
	const insert = "INSERT INTO t DEFAULT VALUES"
	for range 2 {
		testenv.Exec(t, direct.Source, insert)
		checkMirror(t, direct, mustSync(t, cfg))
	}
	follower := startFollower(t, cfg)
	follower.caughtUp()
	testenv.Exec(t, direct.Source, insert)
	follower.caughtUp()
	checkMirror(t, direct, follower.stop())
}
