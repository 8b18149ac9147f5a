package canon

import (
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
