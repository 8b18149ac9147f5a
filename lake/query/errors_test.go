package query

import (
	"errors"
	"fmt"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// verdict is all of an error that decides what happens next.
func verdict(err error) string {
	if failure, ok := errors.AsType[*fault.Error](err); ok {
		return fmt.Sprint(failure.Exit, failure.Code, failure.Hint)
	}
	return fmt.Sprint("failed: ", err != nil, ", lost a race: ", engine.LostRace(err))
}

func TestUsersTextDecidesNoVerdict(t *testing.T) {
	t.Parallel()
	l := laketest.Fresh(t)
	ways := map[string]func(string) error{
		"query": func(statement string) error {
			_, err := printed(Run(t.Context(), l, statement))
			return err
		},
		"write": func(statement string) error {
			_, err := printed(Execute(t.Context(), l, statement))
			return err
		},
		"own": func(statement string) error { return l.Exec(t.Context(), statement) },
	}
	statements := func(text string) []string {
		return []string{
			"SELECT " + duck.Literal(text) + "::INT", "SELECT error(" + duck.Literal(text) + ")", "SELECT " + duck.Ident(text),
			"FROM lake.main." + duck.Ident("t "+text), "FROM read_csv(" + duck.Literal("/missing/"+text) + ")", "SELEC " + duck.Literal(text),
		}
	}
	for name, run := range ways {
		for i, plain := range statements("words") {
			want := verdict(run(plain))
			for _, alarm := range testenv.Alarms {
				if err := run(statements(alarm)[i]); verdict(err) != want {
					t.Errorf("%s: %v\n got %s\nwant %s", name, err, verdict(err), want)
				}
			}
		}
	}
}

func TestAUsersFileIsNotTakenForTheLakes(t *testing.T) {
	t.Parallel()
	l := laketest.Fresh(t)
	refused := func(path string) error {
		return explainFile(l, engine.Explain(engine.NewError(`IO Error: Cannot open file "`+path+`": Permission denied`)))
	}
	laketest.WantFault(t, refused(l.DataPath()+"main/t/f.parquet"), fault.Act, fault.LakeUnwritable)
	laketest.WantFault(t, refused("/srv/theirs.csv"), fault.Usage, fault.QueryFailed)
}
