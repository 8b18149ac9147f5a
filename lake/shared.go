package lake

import "github.com/lakeferry/lakeferry/fault"

// CheckShared fails unless processes on several machines could write to a lake with this Options.Location and
// Options.Data. It touches nothing, and so cannot tell where an existing lake has its files; Options.Shared does.
func CheckShared(location, data string) error {
	loc, err := parseLocation(location, data)
	if err != nil {
		return err
	}
	return loc.checkShared(loc.data)
}

func (loc location) checkShared(data string) error {
	local := "its catalog is a file"
	if loc.kind == postgresCatalog {
		if data == "" || isURL(data) {
			return nil
		}
		local = "its data is in a folder"
	}
	return fault.New(fault.Usage, fault.LakeNotShared, "workers cannot write to this lake: %s, which only one machine sees", local).
		WithHint("use a Postgres catalog and --data with a URL such as s3://bucket/lake, or sync without --temporal")
}

// Assist has files carry the word of an owner whom another process has claimed, so that its Sweep removes those that
// it does not add.
func (l *Lake) Assist(owner string) { l.owner = owner }
