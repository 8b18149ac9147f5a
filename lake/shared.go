package lake

import (
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/catalog"
)

// CheckShared fails unless processes on several machines could write to a lake with this Options.Location and
// Options.Data. It touches nothing, and so cannot tell where an existing lake has its files; Options.Shared does.
func CheckShared(location, data string) error {
	c, err := catalog.New(Options{Location: location, Data: data}.catalog())
	if err != nil {
		return err
	}
	defer c.Close()
	data, _ = c.NewData()
	return checkShared(c, data)
}

func checkShared(c catalog.Catalog, data string) error {
	local := "its catalog is a file"
	if c.Shared() {
		if data == "" || store.IsURL(data) {
			return nil
		}
		local = "its data is in a folder"
	}
	return fault.New(fault.Usage, fault.LakeNotShared, "workers cannot write to this lake: %s, which only one machine sees", local).
		WithHint("use a Postgres catalog and %s with a URL such as s3://bucket/lake, or sync without %s", term.Data, term.Temporal)
}

// Assist has files carry the word of an owner whom another process has claimed, so that its Sweep removes those that
// it does not add.
func (l *Lake) Assist(owner string) { l.owner = owner }
