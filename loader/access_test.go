package loader

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io/fs"
	"math/big"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// newRole makes a role with a name that no other test has, which may publish in the source's database.
func newRole(t *testing.T, source, options string) string {
	t.Helper()
	database := scalar[string](t, source, "SELECT current_database()::text")
	role := "ferry_" + database
	testenv.Exec(t, source, "CREATE ROLE "+role+" LOGIN REPLICATION "+options+"; GRANT CREATE ON DATABASE "+database+" TO "+role)
	return role
}

func asRole(t *testing.T, source, role, password string) string {
	t.Helper()
	u, err := url.Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	u.User = url.UserPassword(role, password)
	return u.String()
}

func TestRowLevelSecurityIsAnErrorNotMissingRows(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	admin := cfg.Source
	role := newRole(t, cfg.Source, "")
	cfg.Source = asRole(t, admin, role, "")
	testenv.Exec(t, admin, createLedger+"ALTER TABLE accounts OWNER TO "+role+"; ALTER TABLE entries OWNER TO "+role+`;
		CREATE POLICY few ON accounts USING (id < 10); ALTER TABLE accounts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`)
	wantFailure(t, cfg, 3, "row_security", "public.accounts", "BYPASSRLS")
	wantAtSource(t, admin, 0, 0)

	// A policy that comes after the plan has been made.
	testenv.Exec(t, admin, "ALTER TABLE accounts NO FORCE ROW LEVEL SECURITY")
	late := cfg
	session := testenv.Connect(t, admin)
	late.Progress = func(p Progress) {
		if p.Table == "public.accounts" && p.Done == 0 && !session.IsClosed() {
			if _, err := session.Exec(t.Context(), "ALTER TABLE accounts FORCE ROW LEVEL SECURITY"); err != nil || session.Close(t.Context()) != nil {
				t.Error(err)
			}
		}
	}
	wantFailure(t, late, 3, "missing_right", "row-level security")

	testenv.Exec(t, admin, "ALTER ROLE "+role+" BYPASSRLS")
	wantRecovery(t, cfg)

	// No policy filters the log.
	testenv.Exec(t, admin, "ALTER ROLE "+role+" NOBYPASSRLS;"+churnLedger)
	report := mustSync(t, cfg)
	wantActions(t, report, Merged, Merged)
	cfg.Source = admin
	checkMirror(t, cfg, report)
}

// selfSigned returns a certificate for 127.0.0.1 and its key, in PEM.
func selfSigned(t *testing.T) (certificate, key []byte) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test server"
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private); err != nil {
		t.Fatal(err)
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestSCRAMOverTLS(t *testing.T) {
	t.Parallel()
	const password = "s3cret/@:% é"
	certificate, key := selfSigned(t)
	admin := testenv.StartPostgres(t, pgserver.Options{
		Settings: map[string]string{"ssl": "on"},
		HBA:      "hostssl all ferry_postgres 127.0.0.1/32 scram-sha-256\nhost all ferry_postgres 127.0.0.1/32 reject",
		Files:    map[string][]byte{"server.crt": certificate, "server.key": key},
	}).URL("postgres")
	role := newRole(t, admin, "PASSWORD '"+password+"'")
	testenv.Exec(t, admin, createLedger+manyAccounts+"ALTER TABLE accounts OWNER TO "+role+"; ALTER TABLE entries OWNER TO "+role)
	cfg := configFor(t, asRole(t, admin, role, password))
	trusting := func(source string, root []byte) string {
		path := filepath.Join(t.TempDir(), "root.crt")
		if err := os.WriteFile(path, root, 0o600); err != nil {
			t.Fatal(err)
		}
		return strings.Replace(source, "sslmode=disable", "sslmode=verify-full&sslrootcert="+url.QueryEscape(path), 1)
	}
	var reports []Report
	plain := cfg.Source
	stranger, _ := selfSigned(t)

	reports = append(reports, wantFailure(t, cfg, 3, "source_auth", "pg_hba.conf"))
	cfg.Source = trusting(plain, stranger)
	reports = append(reports, wantFailure(t, cfg, 1, "source_unreachable", "certificate"))
	cfg.Source = trusting(asRole(t, admin, role, "s3cret too"), certificate)
	reports = append(reports, wantFailure(t, cfg, 3, "source_auth", "password"))

	cfg.Source = trusting(plain, certificate)
	reports = append(reports, mustSync(t, cfg))
	testenv.Exec(t, admin, churnLedger)
	reports = append(reports, wantRecovery(t, cfg, Merged, Merged))
	follower := startFollower(t, cfg)
	follower.caughtUp()
	testenv.Exec(t, admin, churnLedger)
	follower.caughtUp()
	reports = append(reports, follower.stop())
	checkMirror(t, cfg, reports[len(reports)-1])

	if printed, err := json.Marshal(reports); err != nil || strings.Contains(string(printed), "s3cret") {
		t.Errorf("the password is in a report (%v): %s", err, printed)
	}
	err := filepath.WalkDir(cfg.Lake, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), "s3cret") {
			t.Errorf("the password is in %s", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
