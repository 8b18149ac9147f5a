package loader

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestModelOfErasure plants a mark in every version of a row, and erases some people. After a purge that keeps nothing, the lake's
// files must have exactly the marks that the model keeps. After one that keeps an hour, every snapshot must be as it was.
func TestModelOfErasure(t *testing.T) {
	checkModel(t, func(t *testing.T, d *dice, seed int) {
		m := &erasureModel{rig: rigAt(t, backendOf(seed)), dice: d, past: map[int64]string{}}
		m.run(backendOf(seed))
	})
}

type erasureModel struct {
	*rig
	*dice
	tables []*markedTable
	serial int
	// past holds the contents of each snapshot that a sync has left since the last expiry.
	past map[int64]string
}

// markedTable is a table of (id, name, odd). odd gets arrays that are no lists, and so go to the originals of unfit values.
type markedTable struct {
	name                              string
	history, soft, appends, refreshed bool
	// shown holds the marks of each row that follows the source, and kept those that only the lake has.
	shown, kept map[int][]string
	// live holds the ids at the source.
	live []int
}

func (m *erasureModel) do(format string, args ...any) {
	statement := fmt.Sprintf(format, args...)
	m.play.transcript.WriteString(statement + ";\n")
	m.exec(statement)
}

func (m *erasureModel) note(line string) { m.play.transcript.WriteString("-- " + line + "\n") }

func (m *erasureModel) run(place backend) {
	m.cfg.Unfit = UnfitNull
	m.create(&markedTable{name: "plain"}, TableSettings{Iceberg: new(true)})
	m.create(&markedTable{name: "both_kept", history: true, soft: true}, TableSettings{Iceberg: new(true), SortBy: []string{"name"}})
	m.create(&markedTable{name: "refreshed", refreshed: true, soft: m.oneIn(2)}, TableSettings{})
	if place.inS3 { // where Vortex would need the process's environment
		m.create(&markedTable{name: "log", appends: true, history: true}, TableSettings{})
	} else {
		m.create(&markedTable{name: "log", appends: true}, TableSettings{Format: "vortex"})
	}
	const epochs = 3
	for epoch := range epochs {
		m.part("epoch", func() { m.epoch(epoch != 1) })
	}
	mustVerifyEqual(m.T, m.cfg)
}

func (m *erasureModel) create(t *markedTable, settings TableSettings) {
	t.shown = map[int][]string{}
	t.kept = map[int][]string{}
	m.tables = append(m.tables, t)
	settings.Match = []string{t.name}
	settings.History = new(t.history)
	settings.SoftDelete = new(t.soft)
	m.cfg.TableSettings = append(m.cfg.TableSettings, settings)
	if t.appends {
		m.cfg.Append = append(m.cfg.Append, t.name)
	}
	if t.refreshed {
		m.cfg.Refresh = append(m.cfg.Refresh, t.name)
	}
	// Among so many other rows, the deleted ones are too few for a compaction.
	m.do("CREATE TABLE %[1]s (id int PRIMARY KEY, name text, odd text[]); INSERT INTO %[1]s SELECT -n, 'x' FROM generate_series(1, 600) n", t.name)
	for range 6 {
		m.insert(t)
	}
}

// values returns the SQL for a new version's name and odd, and the marks in them. A mark sorts before all other values.
func (m *erasureModel) values(t *markedTable) (sql string, marks []string) {
	m.serial += 2
	name := fmt.Sprintf("QZQ%dQ", m.serial)
	if t.refreshed || m.oneIn(2) {
		return "'" + name + "', NULL", []string{name}
	}
	odd := fmt.Sprintf("QZQ%dQ", m.serial+1)
	return "'" + name + "', '{{" + odd + "}}'", []string{name, odd}
}

func (m *erasureModel) insert(t *markedTable) {
	values, marks := m.values(t)
	m.do("INSERT INTO %s VALUES (%d, %s)", t.name, m.serial, values)
	t.live = append(t.live, m.serial)
	t.shown[m.serial] = marks
}

// change updates a row to some values, or deletes it if they are "".
func (m *erasureModel) change(t *markedTable, id int, values string, marks []string) {
	if values == "" {
		m.do("DELETE FROM %s WHERE id = %d", t.name, id)
		t.live = slices.DeleteFunc(t.live, func(other int) bool { return other == id })
	} else {
		m.do("UPDATE %s SET (name, odd) = (%s) WHERE id = %d", t.name, values, id)
	}
	if t.appends {
		return
	}
	old := t.shown[id]
	if len(old) > 0 && !t.history && (!t.soft || values != "") {
		old = old[1:] // an original stays in any case
	}
	t.kept[id] = append(t.kept[id], old...)
	t.shown[id] = marks
}

func (m *erasureModel) epoch(keepsNothing bool) {
	m.syncAndNote()
	people := map[*markedTable][]int{}
	for _, t := range m.tables {
		// Each row changes once between two syncs, so that the lake sees every version.
		for _, id := range slices.Clone(t.live) {
			m.part("write", func() {
				switch m.below(6) {
				case 0:
					values, marks := m.values(t)
					m.change(t, id, values, marks)
				case 1:
					m.change(t, id, "", nil)
				case 2:
					m.change(t, id, pick(m.dice, []string{"", "'anonymous', NULL"}), nil)
					people[t] = append(people[t], id)
				}
			})
		}
		m.insert(t)
	}
	m.cfg.NoCompact = m.oneIn(2)
	m.syncAndNote()
	for _, t := range m.tables {
		m.forget(t, people[t])
	}
	if keepsNothing {
		m.purgeAll()
	} else {
		m.purgeKeepingAnHour()
	}
}

func (m *erasureModel) forget(t *markedTable, ids []int) {
	if len(ids) == 0 {
		return
	}
	where := "id IN " + strings.ReplaceAll(fmt.Sprint(ids), " ", ", ")
	m.note("forget " + t.name + " where " + where)
	m.mustForget(t.name, where)
	for _, id := range ids {
		delete(t.kept, id)
		delete(t.shown, id)
	}
}

func (m *erasureModel) syncAndNote() {
	m.note("sync")
	m.sync()
	m.past[m.report.Lake.Snapshot] = m.contentsAt(m.report.Lake.Snapshot)
}

func (m *erasureModel) contentsAt(snapshot int64) string {
	var queries []string
	for _, table := range []string{"plain", "both_kept", "both_kept__history", "refreshed"} {
		queries = append(queries, fmt.Sprintf("SELECT t::VARCHAR AS row FROM (FROM @%s AT (VERSION => %d) WHERE id > 0) t", table, snapshot))
	}
	return strings.Join(m.texts(strings.Join(queries, " UNION ALL ")+" ORDER BY row"), "\n")
}

func (m *erasureModel) purgeKeepingAnHour() {
	m.note("purge, keeping an hour")
	if purge := m.purge(time.Hour, 0).Purge; purge.Erased || time.Until(purge.Due).Round(10*time.Minute) != time.Hour {
		m.Fatalf("the purge reports %+v", purge)
	}
	for snapshot, want := range m.past {
		if got := m.contentsAt(snapshot); got != want {
			m.Fatalf("snapshot %d has become\n%s\nand was\n%s", snapshot, got, want)
		}
	}
}

func (m *erasureModel) purgeAll() {
	m.note("purge, keeping nothing")
	if purge := m.purge(0, 0).Purge; !purge.Erased {
		m.Fatalf("the purge reports %+v", purge)
	}
	clear(m.past)
	var want []string
	for _, t := range m.tables {
		want = slices.Concat(want, slices.Concat(slices.Collect(maps.Values(t.shown))...), slices.Concat(slices.Collect(maps.Values(t.kept))...))
	}
	found := m.findInLake(`QZQ\d+Q`)
	for _, mark := range want {
		if found[mark] == "" {
			m.Fatalf("the lake has lost %s", mark)
		}
		delete(found, mark)
	}
	if len(found) > 0 {
		m.Fatalf("erased values are in %v", found)
	}
}
