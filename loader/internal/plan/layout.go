package plan

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

const leastFileBytes = 1 << 20

var (
	periodTerm  = regexp.MustCompile(`(?is)^(year|month|day)\s*\(\s*(.*?)\s*\)$`)
	orderedTerm = regexp.MustCompile(`(?is)^(.*?)\s+(asc|desc)$`)
)

func checkFiles(r state.Rule) error {
	codecs := []string{"snappy", "zstd", "gzip", "brotli", "lz4", "uncompressed"}
	if r.Compression != "" && !slices.Contains(codecs, r.Compression) {
		return fault.New(fault.Usage, fault.ConfigInvalid, "the compression for %q cannot be %q", r.Match, r.Compression).
			WithHint("use one of %s", strings.Join(codecs, ", "))
	}
	if r.FileBytes != 0 && r.FileBytes < leastFileBytes {
		return fault.New(fault.Usage, fault.ConfigInvalid, "the file size for %q cannot be %d bytes", r.Match, r.FileBytes).
			WithHint("give at least 1MiB; 128MiB suits most tables")
	}
	return nil
}

// layOut resolves the settings for the files of a table whose columns are settled.
func (t *Table) layOut() (err error) {
	var before state.Layout
	if t.Before != nil {
		before = t.Before.Layout
	}
	t.Layout = state.Layout{Compression: t.settings.Compression, FileBytes: t.settings.FileBytes, Iceberg: t.settings.Iceberg}
	if t.Layout.Partition, err = t.terms("partition_by", t.settings.PartitionBy, before.Partition); err != nil {
		return err
	}
	t.Layout.Sort, err = t.terms("sort_by", t.settings.SortBy, before.Sort)
	return err
}

func (t *Table) terms(setting string, texts []string, before []state.Term) (terms []state.Term, err error) {
	for _, text := range texts {
		term := t.parseTerm(text)
		if i := slices.IndexFunc(before, func(old state.Term) bool { return old.Text == text }); term.Num == 0 && i >= 0 {
			term = before[i] // its column has been renamed or dropped
		}
		at := t.ColumnOf(term.Num)
		has := "has " + strconv.Quote(text) + " in " + setting
		if at < 0 {
			return nil, t.refuse(has+", which names no mirrored column",
				"write a column, year(column), month(column) or day(column), or take the term out")
		}
		c := t.Columns[at]
		name := pg.Show(t.SourceName(at))
		switch {
		case term.Descending && setting == "partition_by":
			return nil, t.refuse(has+", but partitions have no order", "leave DESC out, or move the term to sort_by")
		case c.Mask == state.MaskNull:
			return nil, t.refuse(has+", but column "+name+" is masked as NULL", "take the term out")
		case c.Type.AsArray().List && c.Mask == "":
			return nil, t.refuse(has+", but column "+name+" is an array, by which no reader skips files", "take the term out")
		case term.Unit != "" && (c.Mask != "" || c.Chosen || !state.OnCalendar(t.Source.Attribute(c.Num).Type)):
			return nil, t.refuse(has+", but column "+name+" is no date or timestamp in the lake", "name the column by itself, or another one")
		}
		terms = append(terms, term)
	}
	return terms, nil
}

// parseTerm prefers a column whose name only looks like a term.
func (t *Table) parseTerm(text string) state.Term {
	term := state.Term{Text: text}
	name := strings.TrimSpace(text)
	if m := orderedTerm.FindStringSubmatch(name); m != nil && columnNamed(t.Source.Relation, name) == 0 {
		name = m[1]
		term.Descending = strings.EqualFold(m[2], "desc")
	}
	if m := periodTerm.FindStringSubmatch(name); m != nil && columnNamed(t.Source.Relation, name) == 0 {
		name = m[2]
		term.Unit = strings.ToLower(m[1])
	}
	term.Num = columnNamed(t.Source.Relation, name)
	return term
}

// checkUnpartitioned fails if somebody has given one of the table's lake tables DuckLake's own partitioning.
func (in Input) checkUnpartitioned(t *Table) error {
	var kept []lake.Name
	if !t.Create {
		kept = append(kept, t.From)
	}
	if t.KeepsHistory() && !t.HistoryStep.Create {
		kept = append(kept, t.HistoryStep.From)
	}
	for _, name := range kept {
		if in.entry(name).Partitioned {
			shown := pg.Show(name.Schema, name.Table)
			return t.refuse("goes to lake table "+shown+", which somebody has partitioned so that it takes no files",
				"run in DuckDB: ALTER TABLE lake."+shown+" RESET PARTITIONED BY; the table setting partition_by divides files without that")
		}
	}
	return nil
}

// chooseFormat makes the table a Vortex table if the settings say so, and refuses what such a table cannot do.
func (t *Table) chooseFormat() error {
	const hint = "use format: parquet for it"
	switch s := t.settings; {
	case s.Format == "" || s.Format == "parquet":
		return nil
	case s.Format != "vortex":
		return fault.New(fault.Usage, fault.ConfigInvalid, "the format of %s cannot be %q", t.Source, s.Format).WithHint("use parquet or vortex")
	case t.Mode == state.Stream:
		return t.refuse("is streamed, and a Vortex table can take no updates or deletes", "give it mode append or refresh, or "+hint)
	case s.History || s.SoftDelete:
		return t.refuse("has history or soft_delete, which need updates that a Vortex table cannot take", "turn that off, or "+hint)
	case s.SyncedAt:
		return t.refuse("has synced_at, which a Vortex table cannot keep through a new copy", "turn that off for it, or "+hint)
	case s.Iceberg:
		return t.refuse("has iceberg, which is for Parquet files", "turn that off for it, or "+hint)
	case len(s.PartitionBy)+len(s.SortBy) > 0 || s.Compression != "" || s.FileBytes != 0:
		return t.refuse("has partition_by, sort_by, compression or file_size, which are for Parquet files", "leave them out, or "+hint)
	}
	t.Vortex = &state.Vortex{}
	return nil
}
