package query

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
	"github.com/lakeferry/lakeferry/lake/internal/pgcatalog"
)

var changeOrder = []string{"created", "renamed", "altered", "deleted", "inserted", "compacted", "dropped"}

// changeWords translates the catalog's entries that give a table's id.
var changeWords = map[string]string{
	"altered_table": "altered", "dropped_table": "dropped",
	"inserted_into_table": "inserted", "inlined_insert": "inserted", "deleted_from_table": "deleted", "inlined_delete": "deleted",
	"compacted_table": "compacted", "merge_adjacent": "compacted", "rewrite_delete": "compacted", "inline_flush": "compacted",
}

// changeEntry also matches a quoted name, so that none is taken for an entry.
var changeEntry = regexp.MustCompile(`"[^"]*"|(\w+):(\d+)`)

// Snapshots returns the lake's latest snapshots, or all if limit is 0, the oldest first.
func Snapshots(ctx context.Context, l *lake.Lake, limit int) ([]lake.Snapshot, error) {
	snapshots := []lake.Snapshot{}
	var entries []string
	var s lake.Snapshot
	var micros int64
	var entry string
	err := l.Each(ctx, fmt.Sprintf(`
		FROM (
			SELECT snapshot_id, epoch_us(snapshot_time::TIMESTAMPTZ), coalesce(author, ''), coalesce(commit_message, ''), coalesce(changes_made, '')
			FROM %[1]s.ducklake_snapshot LEFT JOIN %[1]s.ducklake_snapshot_changes USING (snapshot_id)
			ORDER BY snapshot_id DESC LIMIT nullif(%[2]d, 0)
		) ORDER BY snapshot_id`, meta.Schema, limit),
		[]any{&s.ID, &micros, &s.Author, &s.Message, &entry}, func() {
			s.Time = time.UnixMicro(micros).UTC()
			snapshots = append(snapshots, s)
			entries = append(entries, entry)
		})
	if err != nil {
		return nil, fmt.Errorf("read the lake's snapshots: %w", err)
	}
	names, err := readNames(ctx, l)
	for i := range snapshots {
		snapshots[i].Tables = names.changes(snapshots[i], entries[i])
	}
	return snapshots, err
}

// SnapshotAt returns the snapshot that was current at a time.
func SnapshotAt(ctx context.Context, l *lake.Lake, at time.Time) (int64, error) {
	id, err := meta.LastSnapshotBy(ctx, l, at)
	if err == nil && id < 0 {
		err = fault.New(fault.Usage, fault.SnapshotMissing, "the lake has no snapshot as old as %s", at.Format(time.RFC3339)).
			WithHint("%s lists those that the lake still has", term.Snapshots)
	}
	return id, err
}

// nameHistory holds every name that a table has had.
type nameHistory struct {
	// byTable has the oldest first.
	byTable map[int64][]namedSince
	// bySnapshot holds the ids of the tables that got a name.
	bySnapshot map[int64][]int64
}

type namedSince struct {
	lake.Name
	snapshot int64
}

func readNames(ctx context.Context, l *lake.Lake) (nameHistory, error) {
	h := nameHistory{map[int64][]namedSince{}, map[int64][]int64{}}
	var id int64
	var n namedSince
	err := l.Each(ctx, fmt.Sprintf(`
		SELECT table_id, schema_name, table_name, t.begin_snapshot
		FROM %[1]s.ducklake_table t JOIN %[1]s.ducklake_schema USING (schema_id)
		ORDER BY t.begin_snapshot`, meta.Schema),
		[]any{&id, &n.Schema, &n.Table, &n.snapshot}, func() {
			h.byTable[id] = append(h.byTable[id], n)
			h.bySnapshot[n.snapshot] = append(h.bySnapshot[n.snapshot], id)
		})
	return h, err
}

func (h nameHistory) changes(s lake.Snapshot, entries string) []lake.TableChange {
	words := map[int64][]string{}
	for _, id := range h.bySnapshot[s.ID] {
		words[id] = []string{"created"}
		if h.byTable[id][0].snapshot < s.ID {
			words[id] = []string{"renamed"}
		}
	}
	for _, entry := range changeEntry.FindAllStringSubmatch(entries, -1) {
		id, _ := strconv.ParseInt(entry[2], 10, 64) // a name has no word either
		word := changeWords[entry[1]]
		if word != "" && s.Author == "lakeferry" && s.Message == meta.CompactionMessage {
			word = "compacted"
		}
		if word != "" && (s.Author != "lakeferry" || entry[1] != pgcatalog.DeleteMark) {
			words[id] = append(words[id], word)
		}
	}
	changes := []lake.TableChange{}
	for id, words := range words {
		var name lake.Name
		for _, n := range h.byTable[id] {
			if n.snapshot <= s.ID {
				name = n.Name
			}
		}
		if name.Table != "" {
			inOrder := slices.DeleteFunc(slices.Clone(changeOrder), func(word string) bool { return !slices.Contains(words, word) })
			changes = append(changes, lake.TableChange{Schema: name.Schema, Table: name.Table, Changes: inOrder})
		}
	}
	slices.SortFunc(changes, func(a, b lake.TableChange) int {
		// A table that is replaced goes before the one that is created.
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table), slices.Compare(b.Changes, a.Changes))
	})
	return changes
}
