package engine

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/pgcatalog"
)

// briefError is DuckDB's error without the excerpts of statements, which span lines and can hold values, without the
// relay's address and password, and without advice on a setting that is not the user's.
type briefError struct{ cause error }

var (
	catalogStatement = regexp.MustCompile(`(?s)(Failed to (?:execute|prepare) (?:query|COPY)) ".*": `)
	retryAdvice      = regexp.MustCompile(`(?s)Exceeded the maximum retry count of .*?"SET ducklake_max_retry_count = \d+;?"`)
	relayAddress     = regexp.MustCompile(`host=127\.0\.0\.1 hostaddr=.*?max_protocol_version=3\.0`)
)

func (e briefError) Error() string {
	message, _, _ := strings.Cut(pgcatalog.Unstamp(e.cause.Error()), "\n\nLINE ")
	message = catalogStatement.ReplaceAllString(relayAddress.ReplaceAllString(message, "the catalog"), "$1: ")
	return strings.Join(strings.Fields(retryAdvice.ReplaceAllString(message, "")), " ")
}

func (e briefError) Unwrap() error { return e.cause }

// NewError gives a message from DuckDB's C interface the type of the driver's errors.
func NewError(message string) error { return &duckdb.Error{Msg: message} }

// Failure is one of DuckDB's errors, taken apart. Its message quotes values, names and paths, which can read like
// any failure. So it is classified only by what they cannot reach: its type, the words that it starts with, the reason
// that the system gives after the last of them, and the SQLSTATE that the relay has stamped on it.
type Failure struct {
	// Kind is the type without "Error", such as IO or Conversion.
	Kind string
	// Core is the message without its type, and without the steps that were under way.
	Core string
	// sqlState and refusal are set if a Postgres catalog has failed.
	sqlState, refusal string
}

var (
	errorKind = regexp.MustCompile(`^([A-Za-z ]+?) Error: `)
	// outerSteps matches what DuckDB and DuckLake put before an error as it passes through them.
	outerSteps = regexp.MustCompile(`^(?:\s*(?:` + strings.Join([]string{
		`Failed to attach DuckLake MetaData "[^"]*" at path \+ "[^"]*"`,
		`Failed to commit DuckLake transaction\.`,
		`Exceeded the maximum retry count of [^"]*"SET ducklake_max_retry_count = \d+;?"`,
		`Failed: database has been invalidated [^"]*"`,
		`(?:Failed to|Unable to read|Error during) [^"':]*:`,
		`(?:IO|FATAL) Error:`,
	}, "|") + `))*\s*`)
	// failedAccess matches the start of an error about a file or a statement, which it quotes before the reason.
	failedAccess = regexp.MustCompile(`^(?:Could not|Cannot|Failed to|Unable to) [^"']*"`)
)

// Dissect returns the zero value for an error that is not DuckDB's.
func Dissect(err error) Failure {
	cause, ok := errors.AsType[*duckdb.Error](err)
	if !ok {
		return Failure{}
	}
	var f Failure
	f.sqlState, f.refusal = pgcatalog.Refusal(cause.Msg)
	message := cause.Msg
	if match := errorKind.FindStringSubmatch(message); match != nil {
		f.Kind = match[1]
		message = message[len(match[0]):]
	}
	f.Core = message
	if f.fromOutside() {
		f.Core = message[len(outerSteps.FindString(message)):]
	}
	return f
}

// fromOutside reports whether the type is one that a file, a store, a catalog or a commit can cause. The other types
// are about a statement or its values.
func (f Failure) fromOutside() bool {
	switch f.Kind {
	case "IO", "HTTP", "Connection", "TransactionContext", "FATAL", "Invalid", "":
		return true
	}
	return false
}

// Opens reports whether the error is of a type and starts with some words.
func (f Failure) Opens(kind, words string) bool {
	return f.Kind == kind && strings.HasPrefix(f.Core, words)
}

// Reason returns what the system, SQLite or libpq has said, if the error is theirs.
func (f Failure) Reason() string {
	if !f.fromOutside() || f.sqlState != "" {
		return ""
	}
	reason := f.Core
	if at := strings.LastIndex(reason, `": `); at >= 0 && failedAccess.MatchString(reason) {
		reason = reason[at+len(`": `):]
	}
	reason, _, _ = strings.Cut(reason, "\n")
	return strings.TrimSuffix(reason, `"`)
}

func startsWithAny(text string, starts ...string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(text, start) })
}

// Explain adds a remedy to those of DuckDB's and the system's errors that have one.
func Explain(err error) error {
	if _, known := errors.AsType[*fault.Error](err); known || err == nil {
		return err
	}
	brief := briefError{err}
	f := Dissect(err)
	if failure := cmp.Or(explainCatalog(f, brief), explainStore(f)); failure != nil {
		return failure
	}
	// DuckDB has the system's own words for an errno, which Go starts in lower case.
	is := func(errnos ...syscall.Errno) bool {
		return slices.ContainsFunc(errnos, func(errno syscall.Errno) bool {
			return errors.Is(err, errno) || strings.EqualFold(f.Reason(), errno.Error())
		})
	}
	switch {
	case is(syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG), f.Reason() == "database or disk is full", f.sqlState == pg.DiskFull,
		f.Opens("Out of Memory", "failed to offload data block"):
		return fault.New(fault.Act, fault.DiskFull, "%w", brief).
			WithHint("free space at the lake, its catalog and in the temporary folder (TMPDIR), then run again")
	case f.Reason() == "disk I/O error": // which is all that SQLite says if its shared-memory file cannot grow
		return fault.New(fault.Act, fault.DiskFull, "the catalog's disk is full or failing: %w", brief).
			WithHint("free space at the lake, or check its disk, then run again")
	case f.Kind == "Out of Memory":
		first, _, _ := strings.Cut(brief.Error(), " Possible solutions")
		return fault.New(fault.Act, fault.MemoryExhausted, "%s", first).WithHint("raise %s, or lower %s", term.Memory, term.Workers)
	case is(syscall.EACCES, syscall.EROFS), f.Reason() == "attempt to write a readonly database", f.sqlState == pg.InsufficientPrivilege:
		return fault.New(fault.Act, fault.LakeUnwritable, "%w", brief).WithHint("give this user write access to the lake")
	}
	return brief
}

// These SQLSTATEs of a Postgres catalog have a meaning here.
const (
	statementTimeout     = "57014"
	readOnlyTransaction  = "25006"
	noReplicaIdentity    = pg.NotInState
	uniqueViolation      = "23505"
	serializationFailure = "40001"
)

// failedStatement matches the failure of a statement. On a connection that libpq has given up before, it has no reason.
var failedStatement = regexp.MustCompile(`^Failed to (?:execute|prepare) (?:query|COPY) "`)

// sealedOff matches what an engine says once it is sealed.
var sealedOff = regexp.MustCompile(`^Cannot access \w+ ".*" - file system operations are disabled by configuration`)

// explainCatalog knows the failures of a Postgres catalog.
func explainCatalog(f Failure, brief briefError) *fault.Error {
	switch f.sqlState {
	case pgcatalog.Lost:
		cause, _, _ := strings.Cut(f.refusal, "\n")
		return pgcatalog.Unreachable("no connection to the lake's catalog: %s", cause)
	case statementTimeout, pg.LockTimeout:
		return pgcatalog.Unreachable("%s", brief)
	case readOnlyTransaction:
		return pgcatalog.Unreachable("the lake's catalog takes no writes").
			WithHint("name the primary server, or list all servers and add target_session_attrs=read-write")
	case noReplicaIdentity:
		return fault.New(fault.Act, fault.LakeUnwritable, "%s", brief).
			WithHint("take the catalog's tables out of that database's publications, or give them REPLICA IDENTITY FULL")
	}
	switch {
	case f.sqlState != "":
	case (f.Kind == "Permission" || f.fromOutside()) && sealedOff.MatchString(f.Core):
		return pgcatalog.Unreachable("the lake was shut after its catalog or its store failed")
	case !f.fromOutside():
	case strings.HasPrefix(f.Core, "Unable to connect to Postgres"), f.Reason() == "" && failedStatement.MatchString(f.Core),
		startsWithAny(f.Reason(), "server closed the connection", "no connection to the server", "could not send data to server",
			"could not receive data from server", "connection not open"):
		return pgcatalog.Unreachable("lost the connection to the lake's catalog")
	}
	return nil
}

var (
	storeFailure = regexp.MustCompile(`^[^'"]*(?:error for HTTP [A-Z]+ to |AzureBlobStorageFileSystem|AzureStorageFileSystem)`)
	storeStatus  = regexp.MustCompile(`(?:HTTP |HTTP code |": |\(HTTP code )([3-5]\d\d)\b`)
	storeCode    = regexp.MustCompile(`<Code>(\w+)</Code>|\b(ExpiredToken|NoSuchBucket|ContainerNotFound)\b`)
	storeURL     = regexp.MustCompile(`\w+://[^\s'"?]+`)
	// quotedURL matches a URL up to its closing quote. Its path is the user's, and may read like a status.
	quotedURL = regexp.MustCompile(`(['"])\w+://[^'"]*`)
)

// explainStore knows the failures of DuckDB's requests to a store. It repeats little, since a store's answer can quote
// the request's signature and token.
func explainStore(f Failure) *fault.Error {
	if f.Kind != "HTTP" && (!f.fromOutside() || !storeFailure.MatchString(f.Core)) {
		return nil
	}
	message, _, _ := strings.Cut(f.Core, "\n\nLINE ")
	doing := strings.TrimSpace("access " + storeURL.FindString(message))
	message = quotedURL.ReplaceAllString(message, "$1")
	match := storeStatus.FindStringSubmatch(message)
	if match == nil {
		return store.Unreachable("%s: the store does not answer", doing)
	}
	status, _ := strconv.Atoi(match[1])
	var code string
	if match := storeCode.FindStringSubmatch(message); match != nil {
		code = match[1] + match[2]
	}
	switch {
	case status == http.StatusNotFound && code != "NoSuchBucket" && code != "ContainerNotFound":
		return nil // a missing file, as it could be on a disk
	case code == "" && (status == http.StatusBadRequest || status == http.StatusForbidden):
		// The answer to HEAD has no body to tell expired credentials from wrong ones. Opening the lake again does.
		return store.Unreachable("%s: the store answered %d", doing, status).
			WithHint("run again; if it recurs, check the credentials, and that they may read and write in the data path")
	}
	return store.Refusal(doing, status, code)
}

// LostRace reports whether a transaction failed only because another writer was at work, so that a replay can succeed.
func LostRace(err error) bool {
	if _, known := errors.AsType[*fault.Error](err); known {
		return false
	}
	f := Dissect(err)
	if f.sqlState != "" {
		return slices.Contains([]string{uniqueViolation, serializationFailure, pg.Deadlock}, f.sqlState)
	}
	return startsWithAny(f.Reason(), "database is locked", "UNIQUE constraint failed") ||
		f.Kind == "TransactionContext" && startsWithAny(f.Core, "Transaction conflict", "Conflict on", "Catalog write-write conflict",
			"Duplicate key", "PRIMARY KEY or UNIQUE constraint violation")
}
