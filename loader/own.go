package loader

import (
	"strings"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// IsBookkeeping reports whether a lake table holds a pipeline's state or a partial copy, and so is not for readers.
func IsBookkeeping(table lake.Name) bool {
	return table.Schema == state.Schema || strings.HasPrefix(table.Table, state.PartialPrefix)
}
