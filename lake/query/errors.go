package query

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// outsideKinds are the types of the failures that are not the statement's fault.
var outsideKinds = []string{"IO", "HTTP", "Connection", "TransactionContext"}

// explain gives the failure of a user's statement a code and a remedy, unless it has them.
func explain(ctx context.Context, err error) error {
	f := engine.Dissect(err)
	switch {
	case err == nil || fault.CodeOf(err) != "":
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case slices.Contains(outsideKinds, f.Kind):
		return fault.New(fault.Retry, fault.QueryFailed, "%w", err).
			WithHint("check that the lake and the files that the query names can be reached")
	case f.Opens("Parser", "Expected a single SELECT"):
		return fault.New(fault.Usage, fault.QueryFailed, "the SQL is not one SELECT").
			WithHint("give one SELECT, or add %s to run other statements", term.Write)
	}
	return fault.New(fault.Usage, fault.QueryFailed, "%w", err).WithHint("write DuckDB's SQL; `SHOW ALL TABLES` lists the tables")
}

// explainFile keeps a file that the user's statement names, and may not use, from being taken for one of the lake's.
func explainFile(l *lake.Lake, err error) error {
	f := engine.Dissect(err)
	if fault.CodeOf(err) != fault.LakeUnwritable || f.Kind != "IO" || strings.Contains(f.Core, `"`+strings.TrimSuffix(l.DataPath(), "/")) {
		return err
	}
	return fault.New(fault.Usage, fault.QueryFailed, "%w", errors.Unwrap(err)).
		WithHint("check this user's rights to the file that the query names")
}
