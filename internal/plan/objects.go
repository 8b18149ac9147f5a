package plan

// misnamed names a column whose values in the lake may spell an object as Postgres no longer does, or returns "".
func misnamed(before, now Record) string {
	names := now.Source.ObjectNames
	for i, c := range now.Columns {
		if names.Columns[c.Num] == nil || c.Mask == MaskNull || before.columnOf(c.Num) < 0 {
			continue
		}
		if changed, known := names.Changed(before.Source.ObjectNames, c.Num); !known || len(changed) > 0 {
			return now.SourceName(i)
		}
	}
	return ""
}
