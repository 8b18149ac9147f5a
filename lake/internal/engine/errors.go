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

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/pgcatalog"
)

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
