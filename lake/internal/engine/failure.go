package engine

import (
	"errors"
	"regexp"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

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
