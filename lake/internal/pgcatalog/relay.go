package pgcatalog

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Relay serves DuckDB's connections to a catalog.
type Relay struct {
	catalog  *Catalog
	listener net.Listener
	password string
	deletes  deleteGuard
	failed   func(committing bool)
	answered func()
	stop     context.CancelFunc
	sessions sync.WaitGroup
	dialed   atomic.Bool
	// silent is set for a while after the server has failed to answer. DuckDB tries each connection of its pool and
	// then a new one, which must not all wait again.
	silent atomic.Pointer[silence]
}

type silence struct {
	cause error
	until time.Time
}

// StartRelay listens on loopback. failed is called when a connection cannot be made, or is lost with a request
// under way. committing says that the request was a COMMIT, for which any error counts as such a loss. DuckDB hears of
// the failure only after failed has returned. answered is called whenever a request has been answered.
func (c *Catalog) StartRelay(ctx context.Context, failed func(committing bool), answered func()) (*Relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen on loopback for DuckDB's connections to the catalog: %w", err)
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	r := &Relay{catalog: c, listener: listener, password: rand.Text(), deletes: newDeleteGuard(c.schema), failed: failed, answered: answered, stop: stop}
	r.sessions.Go(func() {
		for ctx.Err() == nil {
			client, err := listener.Accept()
			if err != nil {
				time.Sleep(time.Millisecond) // the process may be out of file descriptors
				continue
			}
			r.sessions.Go(func() { r.serve(ctx, client) })
		}
	})
	return r, nil
}

// Conninfo returns the string with which libpq reaches the relay. It sets all that a PG* variable could spoil.
func (r *Relay) Conninfo() string {
	_, port, _ := net.SplitHostPort(r.listener.Addr().String())
	return "host=127.0.0.1 hostaddr=127.0.0.1 port=" + port + " dbname=catalog user=lakeferry password=" + r.password +
		" sslmode=disable sslrootcert=none sslnegotiation=postgres sslcertmode=disable gssencmode=disable channel_binding=disable" +
		" require_auth=password target_session_attrs=any connect_timeout=0 min_protocol_version=3.0 max_protocol_version=3.0"
}

// Close ends all sessions.
func (r *Relay) Close() {
	r.stop()
	_ = r.listener.Close() // it was only listening
	r.sessions.Wait()
}

func (r *Relay) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	backend := pgproto3.NewBackend(client, client)
	if !r.admit(client, backend) {
		return
	}
	server, err := r.dial(ctx, backend)
	if err != nil {
		r.failed(false)
	} else {
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		err = (&session{relay: r, client: client, server: server, shortcuts: newShortcuts(), lastReply: time.Now()}).carry()
	}
	if err != nil {
		backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: Lost, Message: stamp(Lost, err.Error())})
		_ = backend.Flush() // the end of the connection says as much
	}
}

// admit keeps other users of this machine from borrowing the catalog's login.
func (r *Relay) admit(client net.Conn, backend *pgproto3.Backend) bool {
	backend.SetMaxBodyLen(1 << 10)
	if client.SetDeadline(time.Now().Add(time.Minute)) != nil {
		return false
	}
	startup, err := backend.ReceiveStartupMessage()
	if _, ok := startup.(*pgproto3.StartupMessage); err != nil || !ok {
		return false
	}
	backend.Send(&pgproto3.AuthenticationCleartextPassword{})
	if errors.Join(backend.Flush(), backend.SetAuthType(pgproto3.AuthTypeCleartextPassword)) != nil {
		return false
	}
	message, err := backend.Receive()
	answer, ok := message.(*pgproto3.PasswordMessage)
	return err == nil && ok && subtle.ConstantTimeCompare([]byte(answer.Password), []byte(r.password)) == 1 &&
		client.SetDeadline(time.Time{}) == nil
}

// dial logs in at the catalog, and tells the client what the server said.
func (r *Relay) dial(ctx context.Context, backend *pgproto3.Backend) (net.Conn, error) {
	if err := r.recentSilence(); err != nil {
		return nil, err
	}
	began := time.Now()
	conn, err := r.connect(ctx)
	if err != nil {
		if time.Since(began) >= r.catalog.stall/4 {
			r.noteSilence(err)
		}
		return nil, err
	}
	if err := conn.SyncConn(ctx); err != nil {
		hangUp(conn)
		return nil, err
	}
	server, err := conn.Hijack()
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	backend.Send(&pgproto3.AuthenticationOk{})
	for name, value := range server.ParameterStatuses {
		backend.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	backend.Send(&pgproto3.BackendKeyData{ProcessID: server.PID, SecretKey: make([]byte, 4)})
	backend.Send(&pgproto3.ReadyForQuery{TxStatus: server.TxStatus})
	if err := backend.Flush(); err != nil {
		return nil, errors.Join(err, server.Conn.Close())
	}
	return server.Conn, nil
}

// connect gives DuckDB's first connection a session that has just been opened, if there is one. A later one replaces a
// connection that has failed, and the idle sessions may have gone with that.
func (r *Relay) connect(ctx context.Context) (*pgconn.PgConn, error) {
	if !r.dialed.Swap(true) {
		if conn := r.catalog.takeIdle(); conn != nil {
			return conn, nil
		}
	}
	return r.catalog.connect(ctx, r.catalog.address.Config.Database)
}

func (r *Relay) noteSilence(cause error) {
	r.silent.Store(&silence{cause, time.Now().Add(r.catalog.stall)})
}

func (r *Relay) recentSilence() error {
	if s := r.silent.Load(); s != nil && time.Now().Before(s.until) {
		return s.cause
	}
	return nil
}

// DeleteMark is the kind of change under which a commit of lakeferry lists a table that it has only deleted from.
// lakeferry inlines no rows, so in its snapshots the entry means nothing else.
const DeleteMark = "inlined_insert"

// deleteGuard keeps two commits that only delete from one data file from both landing, which doubles the file's rows.
//
// DuckLake 1.5.5 looks for the other's delete file by its begin_snapshot, which a delete file takes over from the one
// that it replaces. It does see a conflict between a delete and any insert. So the snapshot is made to list an insert,
// which fails a delete that commits later; and it fails itself if DuckLake has moved it on top of an earlier one. Both
// must be in DuckLake's own transaction, which only the relay can reach. The other catalogs admit no such overlap.
type deleteGuard struct {
	// opening starts the one request in which DuckLake writes a snapshot, and statement is appended to it.
	opening   []byte
	statement string
}

func newDeleteGuard(schema string) deleteGuard {
	body := fmt.Sprintf(`
		DECLARE
			made bigint;
			changes text[];
			only_deleted bigint[];
		BEGIN
			SELECT snapshot_id, string_to_array(regexp_replace(changes_made, '"[^"]*"', '', 'g'), ',') INTO made, changes
			FROM %[1]s.ducklake_snapshot_changes ORDER BY snapshot_id DESC LIMIT 1;
			only_deleted := ARRAY(
				SELECT split_part(change, ':', 2)::bigint FROM unnest(changes) change
				WHERE starts_with(change, 'deleted_from_table:') AND 'inserted_into_table:' || split_part(change, ':', 2) <> ALL (changes));
			IF cardinality(only_deleted) = 0 THEN
				RETURN;
			END IF;
			IF EXISTS (
				SELECT FROM %[1]s.ducklake_delete_file WHERE end_snapshot IS NULL AND table_id = ANY (only_deleted)
				GROUP BY data_file_id HAVING count(*) > 1 AND bool_or(xmin = pg_current_xact_id()::xid)
			) THEN
				RAISE serialization_failure USING MESSAGE = 'another writer has deleted rows of the same file';
			END IF;
			UPDATE %[1]s.ducklake_snapshot_changes SET changes_made = changes_made || ',%[2]s:' || array_to_string(only_deleted, ',%[2]s:')
			WHERE snapshot_id = made;
		END`, pg.Ident(schema), DeleteMark)
	return deleteGuard{
		opening:   []byte("INSERT INTO " + pg.Ident(schema) + ".ducklake_snapshot VALUES"),
		statement: ";DO " + pg.Literal(body),
	}
}

// extend returns a Query message, with the statement added if it writes a snapshot.
func (g deleteGuard) extend(message []byte) []byte {
	query := bytes.TrimSuffix(message[header:], []byte{0})
	if !bytes.HasPrefix(query, g.opening) {
		return message
	}
	return encode(&pgproto3.Query{String: string(query) + g.statement})
}
