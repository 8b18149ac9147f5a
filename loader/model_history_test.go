package loader

import (
	"fmt"
	"slices"
	"strings"
)

// modelTable is what the generator must know of a table to write valid statements. Postgres keeps the rows.
type modelTable struct {
	name string
	// columns starts with an integer from 0 to 11 that selects rows and partitions, and a column that can be a key.
	// Neither is ever dropped.
	columns []modelColumn
	// key is "" or a key's columns, by position; see keyColumns.
	key string
	// primary names the primary key's constraint, if there is one.
	primary    string
	deferrable bool
	identity   string
	// labels holds those of the schema's enum type, which outlives the table.
	labels []string
	// leaves holds the name of the partition for each run of three values, or "". It is nil unless the table is partitioned.
	leaves    []string
	list      bool
	remainder string // the default partition, or ""
}

type modelColumn struct {
	name string
	modelType
}

func (t modelTable) clone() modelTable {
	t.columns = slices.Clone(t.columns)
	t.leaves = slices.Clone(t.leaves)
	t.labels = slices.Clone(t.labels)
	return t
}

func (t modelTable) keyColumns() string {
	var names []string
	for _, position := range t.key {
		names = append(names, t.columns[position-'0'].name)
	}
	return strings.Join(names, ", ")
}

// historyWriter writes the life of one table, in a schema of its own, as SQL.
type historyWriter struct {
	*dice
	shape  modelShape
	schema string
	table  modelTable
	serial int
	sql    []string
	// harmless counts the changes since the last sync that need no copy if they come alone, and harmful the others.
	harmless, harmful int
	// relabelled is set once a label of the schema's enum has been renamed.
	relabelled bool
}

func (h *historyWriter) say(format string, args ...any) {
	h.sql = append(h.sql, fmt.Sprintf(format, args...)+";")
}

func (h *historyWriter) fresh(prefix string) string {
	h.serial++
	return fmt.Sprint(prefix, h.serial)
}

func (h *historyWriter) begin() {
	h.say("create schema %s", h.schema)
	h.say("create type mood as enum ('sad', 'fine')")
	h.table.labels = []string{"sad", "fine"}
	h.create("t")
}

func (h *historyWriter) create(name string) {
	keys := slices.DeleteFunc(h.types(), func(t modelType) bool { return t.key == "" })
	t := &h.table
	*t = modelTable{name: name, labels: t.labels, columns: []modelColumn{{h.fresh("p"), modelTypes[0]}, {h.fresh("k"), pick(h.dice, keys)}}}
	for range 1 + h.below(4) {
		h.part("column", func() { t.columns = append(t.columns, modelColumn{h.fresh("c"), pick(h.dice, h.types())}) })
	}
	partitioning := ""
	t.key = pick(h.dice, []string{"", "", "0", "1", "1", "01", "10"})
	if h.oneIn(3) {
		t.leaves = make([]string, 4)
		t.list = h.oneIn(2)
		partitioning = fmt.Sprintf(" partition by %s (%s)", map[bool]string{true: "list", false: "range"}[t.list], t.columns[0].name)
		if t.key == "1" {
			t.key = "10"
		}
	}
	t.identity = "default"
	if t.key == "" || h.oneIn(5) {
		t.identity = "full"
	}
	h.define(name, t.columns, partitioning)
	switch {
	case t.key == "":
	case t.leaves == nil && h.oneIn(5):
		index := h.fresh("i")
		h.say("alter table %s alter %s set not null, alter %s set not null", name, t.columns[0].name, t.columns[1].name)
		h.say("create unique index %s on %s (%s)", index, name, t.keyColumns())
		t.identity = "using index " + index
	case t.leaves == nil && t.identity == "full" && h.oneIn(2):
		t.primary = h.fresh("i")
		t.deferrable = true
		h.say("alter table %s add constraint %s primary key (%s) deferrable", name, t.primary, t.keyColumns())
	default:
		t.primary = h.fresh("i")
		h.say("alter table %s add constraint %s primary key (%s)", name, t.primary, t.keyColumns())
	}
	h.say("alter table %s replica identity %s", name, t.identity)
	for slot := range t.leaves {
		if slot == 0 || !h.oneIn(4) {
			h.addLeaf(slot)
		}
	}
	if t.leaves != nil && h.oneIn(2) {
		t.remainder = h.fresh("rest")
		h.say("create table %s partition of %s default", t.remainder, name)
		h.say("alter table %s replica identity %s", t.remainder, t.identity)
	}
	for range h.below(4) {
		h.insert()
	}
}

func (h *historyWriter) define(name string, columns []modelColumn, suffix string) {
	var definitions []string
	for _, c := range columns {
		definitions = append(definitions, c.name+" "+c.sql)
	}
	h.say("create table %s (%s)%s", name, strings.Join(definitions, ", "), suffix)
	for _, c := range columns {
		h.store(name, c)
	}
}

func (h *historyWriter) store(table string, c modelColumn) {
	if c.outOfLine {
		h.say("alter table %s alter %s set storage external", table, c.name)
	}
}

// live writes what happens between two syncs.
func (h *historyWriter) live(withDDL bool) {
	h.harmless = 0
	h.harmful = 0
	changes := 0
	if withDDL {
		changes = pick(h.dice, []int{0, 1, 1, 1, 2, 2, 3, 4})
	}
	for steps := changes + 2 + h.below(5); steps > 0; steps-- {
		change := func() {}
		if h.below(steps) < changes {
			change = func() { h.part("change", h.change) }
			changes--
		}
		h.part("step", func() {
			if h.oneIn(3) {
				h.transaction(change)
			} else {
				change()
				h.write()
			}
		})
	}
}

// merges reports whether what has happened since the last sync must go without a copy.
func (h *historyWriter) merges() bool { return h.harmful == 0 && h.harmless <= 1 }

// leavePrepared often prepares a transaction, and then returns the line that ends it. Until that line the transaction keeps
// its locks, so only other histories can write.
func (h *historyWriter) leavePrepared(withDDL bool) (decision string) {
	h.part("prepared", func() {
		if h.oneIn(2) {
			return
		}
		change := func() {}
		if withDDL && h.oneIn(2) {
			change = func() { h.part("change", h.change) }
		}
		name := h.fresh(h.schema + "_")
		h.say("begin")
		verb := h.undoable("rollback", "commit", func() { h.transactionBody(change) })
		h.say("prepare transaction '%s'", name)
		decision = fmt.Sprintf("%s prepared '%s';\n", verb, name)
	})
	return decision
}

func (h *historyWriter) transaction(change func()) {
	h.say("begin")
	h.say("%s", h.undoable("rollback", "commit", func() { h.transactionBody(change) }))
}

func (h *historyWriter) transactionBody(change func()) {
	h.write()
	h.say("savepoint s")
	h.say("%s", h.undoable("rollback to s", "release s", func() {
		h.write()
		change()
		h.write()
	}))
	h.write()
}

// undoable writes body, and returns the statement that must follow it.
func (h *historyWriter) undoable(undo, keep string, body func()) string {
	table := h.table.clone()
	harmless := h.harmless
	harmful := h.harmful
	body()
	if !h.oneIn(4) {
		return keep
	}
	h.table = table
	h.harmless = harmless
	h.harmful = harmful
	return undo
}

func (h *historyWriter) inTransaction() bool {
	for _, statement := range slices.Backward(h.sql) {
		if statement == "begin;" || statement == "commit;" || statement == "rollback;" {
			return statement == "begin;"
		}
	}
	return false
}

const selectors = 12

func (h *historyWriter) value(column int) string {
	c := h.table.columns[column]
	switch {
	case column == 0:
		return fmt.Sprint(h.below(selectors))
	case column == 1:
		return strings.ReplaceAll(c.key, "#", fmt.Sprint(h.below(selectors)))
	case h.oneIn(5):
		return "null"
	}
	return pick(h.dice, c.values)
}

func (h *historyWriter) where() string {
	p := h.table.columns[0].name
	return pick(h.dice, []string{
		fmt.Sprintf("%s = %d", p, h.below(selectors)),
		fmt.Sprintf("%s %% 3 = %d", p, h.below(3)),
		fmt.Sprintf("(tableoid, ctid) = (select tableoid, ctid from %s order by %s, ctid offset %d limit 1)", h.table.name, p, h.below(5)),
	})
}

// write is one statement of DML, which a key or a missing partition may refuse.
func (h *historyWriter) write() { h.part("write", h.drawWrite) }

func (h *historyWriter) drawWrite() {
	t := h.table
	p := t.columns[0].name
	switch column := h.below(len(t.columns)); h.below(10) {
	case 0, 1, 2:
		h.insert()
	case 3:
		h.say("delete from %s where %s", t.name, h.where())
	case 4:
		h.say("update %s set %s = (%[2]s + %d) %% %d where %s", t.name, p, 1+h.below(4), selectors, h.where())
	case 5:
		h.say("update %s set %s = %[2]s", t.name, t.columns[column].name)
	case 6:
		if t.key == "" {
			h.say("insert into %s select * from %[1]s where %s limit 3", t.name, h.where())
		} else {
			h.say("update %s set %s = %s where %s", t.name, t.columns[1].name, h.value(1), h.where())
		}
	default:
		h.say("update %s set %s = %s where %s", t.name, t.columns[column].name, h.value(column), h.where())
	}
}

func (h *historyWriter) insert() {
	for range 1 + h.below(3) {
		h.part("row", func() {
			values := make([]string, len(h.table.columns))
			for i := range values {
				values[i] = h.value(i)
			}
			h.say("insert into %s values (%s)", h.table.name, strings.Join(values, ", "))
		})
	}
}
