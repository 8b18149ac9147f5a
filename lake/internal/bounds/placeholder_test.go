package bounds

import (
	"fmt"
	"slices"
	"testing"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestHasPlaceholderAgreesWithDuckLake(t *testing.T) {
	// The extension holds most of these too, for SQL that carries nothing of the user's.
	others := []string{
		"{CATALOG}", "{SCHEMA}", "{SEPARATOR}", "{TABLE_ID}", "{IF_EXISTS}", "{IF_NOT_EXISTS}", "{WHERE_EMPTY}",
		"{METADATA_OTHER}", "{snapshot_id}", "{SNAPSHOT_ID", "SNAPSHOT_ID}",
	}
	for name, s := range map[string]*session{
		"sqlite":   newLake(t),
		"postgres": attach(t, "postgres:"+testenv.Database(t), t.TempDir()),
	} {
		s.exec("CREATE TABLE lake.t (x INTEGER)")
		for _, word := range slices.Concat(duck.Placeholders, others) {
			comment := "a" + word + "b"
			err := s.try(fmt.Sprintf("COMMENT ON TABLE lake.t IS %s", duck.Literal(comment)))
			stored := s.answer("SELECT value FROM __ducklake_metadata_lake.ducklake_tag WHERE end_snapshot IS NULL")
			if substituted := err != nil || stored != comment; substituted != duck.HasPlaceholder(comment) {
				t.Errorf("%s: %s is stored as %s (error: %v)", name, comment, stored, err)
			}
		}
	}
}
