package pg

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/fault"
)

func TestNamesAreQuotedAndSafeToPrint(t *testing.T) {
	for got, want := range map[string]string{
		Ident("a.b", `c"d`):     `"a.b"."c""d"`,
		Literal(`it's a \`):     `'it''s a \'`,
		Show("public", "t_1"):   `public.t_1`,
		Show("Shop", "1st", ""): `"Shop"."1st".""`,
		Show("red\x1b[31m\n"):   `"red\x1b[31m\n"`,
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestExplainKeepsTheCauseAndGivesACode(t *testing.T) {
	for cause, want := range map[error]fault.Code{
		io.ErrUnexpectedEOF:                          fault.SourceLost,
		ErrSilent:                                    fault.SourceLost,
		&pgconn.PgError{Code: "57P01"}:               fault.SourceLost,
		&pgconn.PgError{Code: "08006"}:               fault.SourceLost,
		&pgconn.PgError{Code: "08P01"}:               "", // A breach of the protocol would happen again.
		&pgconn.PgError{Code: InsufficientPrivilege}: fault.MissingRight,
		&pgconn.PgError{Code: LimitExceeded}:         fault.SourceLimit,
		&pgconn.PgError{Code: TooLarge}:              fault.RowTooLarge,
		&pgconn.PgError{Code: DiskFull}:              fault.SourceDiskFull,
		&pgconn.PgError{Code: Untranslatable}:        fault.NameNotText,
		errors.New("other"):                          "",
	} {
		err := Explain(fmt.Errorf("wrapped: %w", cause), "read t")
		if fault.CodeOf(err) != want || !errors.Is(err, cause) || !strings.HasPrefix(err.Error(), "read t: ") {
			t.Errorf("%v gave %v with the code %q, want %q", cause, err, fault.CodeOf(err), want)
		}
		if again := Explain(err, "run"); want != "" && again.Error() != err.Error() {
			t.Errorf("%v was explained again as %v", err, again)
		}
	}
	if err := Explain(nil, "read t"); err != nil {
		t.Errorf("nil became %v", err)
	}
}
