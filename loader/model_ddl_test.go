package loader

import (
	"fmt"
	"slices"
	"strings"
)

// modelChange is one kind of DDL, or of DML that can call for a copy. apply reports whether it suits the table.
type modelChange struct {
	harmless bool
	apply    func(*historyWriter) bool
}

func (h *historyWriter) change() {
	changes := []modelChange{
		{true, (*historyWriter).renameColumn}, {true, (*historyWriter).swapColumns}, {true, (*historyWriter).renameTable},
		{true, (*historyWriter).addPlainColumn}, {true, (*historyWriter).addPlainColumn}, {true, (*historyWriter).dropColumn},
		{true, (*historyWriter).dropColumn}, {true, (*historyWriter).widen}, {true, (*historyWriter).switchIdentity},
		{true, (*historyWriter).rewrite}, {true, (*historyWriter).truncate}, {true, (*historyWriter).addLabel},
		{true, (*historyWriter).toggleLeaf}, {true, (*historyWriter).toggleLeaf}, {true, (*historyWriter).toggleLeaf},
		{true, (*historyWriter).reattachLeaf}, {false, (*historyWriter).addAnyColumn}, {false, (*historyWriter).retype},
		{false, (*historyWriter).renameLabel}, {false, (*historyWriter).truncateLeaf}, {false, (*historyWriter).writeUnfit},
		{false, (*historyWriter).replaceTable}, {false, (*historyWriter).dropKey},
		{true, (*historyWriter).dropUnderTraffic}, {true, (*historyWriter).rebuildKey}, {true, (*historyWriter).widenKey},
		{true, (*historyWriter).addOwnType}, {false, (*historyWriter).alterOwnType}, {false, (*historyWriter).replaceColumn},
		{false, (*historyWriter).trade},
	}
	for {
		switch change := pick(h.dice, changes); {
		case !change.apply(h):
			continue
		case change.harmless:
			h.harmless++
		default:
			h.harmful++
		}
		return
	}
}

// newName is often that of a column that is gone, or of one that is there in another letter case.
func (h *historyWriter) newName() string {
	name := pick(h.dice, []string{"x", `"X"`, "y", "rowid", "filename", "c0", `"a b"`})
	if slices.ContainsFunc(h.table.columns, func(c modelColumn) bool { return c.name == name }) {
		return h.fresh("c")
	}
	return name
}

func (h *historyWriter) rename(column int, name string) {
	h.say("alter table %s rename %s to %s", h.table.name, h.table.columns[column].name, name)
	h.table.columns[column].name = name
}

func (h *historyWriter) renameColumn() bool {
	h.rename(h.below(len(h.table.columns)), h.newName())
	return true
}

func (h *historyWriter) swapColumns() bool {
	columns := h.table.columns
	i := h.below(len(columns))
	j := h.below(len(columns))
	if i != j {
		first := columns[i].name
		second := columns[j].name
		h.rename(i, "spare")
		h.write()
		h.rename(j, first)
		h.rename(i, second)
	}
	return i != j
}

func (h *historyWriter) renameTable() bool {
	name := pick(h.dice, slices.DeleteFunc([]string{"t", `"T"`, "u"}, func(name string) bool { return name == h.table.name }))
	h.say("alter table %s rename to %s", h.table.name, name)
	h.table.name = name
	return true
}

func (h *historyWriter) addColumn(t modelType, suffix string) bool {
	c := modelColumn{h.newName(), t}
	h.say("alter table %s add %s %s%s", h.table.name, c.name, c.sql, suffix)
	h.store(h.table.name, c)
	h.table.columns = append(h.table.columns, c)
	if h.oneIn(3) {
		h.say("alter table %s alter %s set default %s", h.table.name, c.name, pick(h.dice, t.values))
	}
	return true
}

func (h *historyWriter) addPlainColumn() bool {
	t := pick(h.dice, h.types())
	// A label that was renamed lately may have been so after the column came.
	if t.sql == "mood" && h.relabelled {
		h.harmful++
	}
	if h.oneIn(4) {
		return h.addColumn(t, "")
	}
	return h.addColumn(t, " default "+pick(h.dice, t.values))
}

func (h *historyWriter) addAnyColumn() bool {
	if t := pick(h.dice, h.types()); t.unfit != "" {
		return h.addColumn(t, " default "+t.unfit)
	}
	return h.addColumn(modelTypes[0], " default random() * 1000")
}

// payload picks a column that is no part of a key.
func (h *historyWriter) payload() (column int, ok bool) {
	if len(h.table.columns) == 2 {
		return 0, false
	}
	return 2 + h.below(len(h.table.columns)-2), true
}

func (h *historyWriter) dropColumn() bool {
	column, ok := h.payload()
	if ok {
		h.drop(column)
	}
	return ok
}

func (h *historyWriter) drop(column int) {
	h.say("alter table %s drop %s", h.table.name, h.table.columns[column].name)
	h.table.columns = slices.Delete(h.table.columns, column, column+1)
}

func (h *historyWriter) dropUnderTraffic() bool {
	if len(h.table.columns) < 4 {
		return false
	}
	h.dropColumn()
	h.write()
	return h.dropColumn()
}

// replaceColumn often gives the new column the type and the name of the old one.
func (h *historyWriter) replaceColumn() bool {
	column, ok := h.payload()
	if !ok {
		return false
	}
	old := h.table.columns[column]
	h.addColumn(pick(h.dice, []modelType{old.modelType, pick(h.dice, h.types())}), "")
	h.write()
	h.drop(column)
	h.write()
	if h.oneIn(2) {
		h.rename(len(h.table.columns)-1, old.name)
	}
	return true
}

// trade has a column that is about to go pose as one that stays.
func (h *historyWriter) trade() bool {
	goes, ok := h.payload()
	stays, _ := h.payload()
	if !ok || goes == stays {
		return false
	}
	name := h.table.columns[stays].name
	h.rename(stays, h.fresh("c"))
	h.rename(goes, name)
	h.write()
	h.rename(goes, h.fresh("c"))
	h.rename(stays, name)
	h.drop(goes)
	return true
}

// addOwnType adds a column of an enum or a composite type that is made for it.
func (h *historyWriter) addOwnType() bool {
	name := h.fresh("own")
	t := modelType{sql: name, values: []string{"enum_first(null::" + name + ")", "enum_last(null::" + name + ")"}}
	definition := "enum ('a', 'b')"
	if h.oneIn(2) && !h.shape.binary {
		t = modelType{sql: name + "_record", values: []string{"jsonb_populate_record(null::" + name + `_record, '{"n": 1}')`}}
		definition = "(n int)"
	}
	h.say("create type %s as %s", t.sql, definition)
	return h.addColumn(t, pick(h.dice, []string{"", " default " + t.values[0]}))
}

// alterOwnType alters a type soon after rows have got values of it.
func (h *historyWriter) alterOwnType() bool {
	h.addOwnType()
	c := h.table.columns[len(h.table.columns)-1]
	if h.oneIn(2) {
		h.say("update %s set %s = %s where %s", h.table.name, c.name, c.values[0], h.where())
	}
	h.write()
	if strings.HasSuffix(c.sql, "_record") {
		h.say("alter type %s add attribute more int", c.sql)
		return true
	}
	for _, rename := range []string{"'a' to 'c'", "'b' to 'a'", "'c' to 'b'"} {
		h.say("alter type %s rename value %s", c.sql, rename)
		h.write()
	}
	return true
}

// rebuildKey gives the key another index.
func (h *historyWriter) rebuildKey() bool {
	t := &h.table
	switch {
	case strings.HasPrefix(t.identity, "using index"):
		index := h.fresh("i")
		h.say("create unique index %s on %s (%s)", index, t.name, t.keyColumns())
		h.write()
		h.setIdentity("using index " + index)
	case t.primary != "" && !t.deferrable:
		h.say("alter table %s drop constraint %s, add constraint %[2]s primary key (%s)", t.name, t.primary, t.keyColumns())
	default:
		return false
	}
	return true
}

func (h *historyWriter) widenKey() bool { return h.widenColumn(1) }

func (h *historyWriter) widen() bool {
	column, ok := h.payload()
	return ok && h.widenColumn(column)
}

func (h *historyWriter) widenColumn(column int) bool {
	if c := &h.table.columns[column]; strings.HasPrefix(c.sql, "varchar") {
		c.sql = fmt.Sprintf("varchar(%s)", h.fresh("10"))
		h.say("alter table %s alter %s type %s", h.table.name, c.name, c.sql)
		return true
	}
	return false
}

// retype changes every value without an event, and half the time leaves the type as it was.
func (h *historyWriter) retype() bool {
	column, ok := h.payload()
	if !ok {
		return false
	}
	c := &h.table.columns[column]
	if h.oneIn(2) {
		h.say("alter table %s alter %s drop default", h.table.name, c.name)
		c.modelType = pick(h.dice, h.types())
	}
	h.say("alter table %s alter %s type %s using %s", h.table.name, c.name, c.sql, pick(h.dice, c.values))
	h.store(h.table.name, *c)
	return true
}

func (h *historyWriter) relations() []string {
	names := append([]string{h.table.name, h.table.remainder}, h.table.leaves...)
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func (h *historyWriter) setIdentity(identity string) {
	h.table.identity = identity
	for _, name := range h.relations() {
		h.say("alter table %s replica identity %s", name, identity)
	}
}

func (h *historyWriter) switchIdentity() bool {
	if h.table.primary == "" || h.table.deferrable {
		return false
	}
	h.setIdentity(map[string]string{"full": "default", "default": "full"}[h.table.identity])
	return true
}

// dropKey lets rows share a key. Half the time it then removes the twins and brings the key back.
func (h *historyWriter) dropKey() bool {
	t := &h.table
	if t.primary == "" {
		return false
	}
	key := t.key
	columns := t.keyColumns()
	h.setIdentity("full")
	h.say("alter table %s drop constraint %s", t.name, t.primary)
	t.key = ""
	t.primary = ""
	t.deferrable = false
	h.say("insert into %s select * from %[1]s where %s", t.name, h.where())
	h.write()
	if h.oneIn(2) {
		t.key = key
		t.primary = h.fresh("i")
		h.say("delete from %s where (tableoid, ctid) not in (select distinct on (%s) tableoid, ctid from %[1]s)", t.name, columns)
		h.say("alter table %s add constraint %s primary key (%s)", t.name, t.primary, columns)
	}
	return true
}

func (h *historyWriter) rewrite() bool {
	if h.inTransaction() {
		return false
	}
	h.say("%s %s", pick(h.dice, []string{"vacuum full", "reindex table"}), h.table.name)
	return true
}

func (h *historyWriter) truncate() bool {
	h.say("truncate %s", h.table.name)
	h.insert()
	return true
}

func (h *historyWriter) addLabel() bool {
	if h.inTransaction() {
		return false
	}
	h.table.labels = append(h.table.labels, h.newLabel())
	h.say("alter type mood add value '%s'", h.table.labels[len(h.table.labels)-1])
	return true
}

// newLabel is often one that another label had before.
func (h *historyWriter) newLabel() string {
	if !slices.Contains(h.table.labels, "new") {
		return "new"
	}
	return h.fresh("label")
}

func (h *historyWriter) renameLabel() bool {
	label := &h.table.labels[max(h.below(len(h.table.labels)), h.below(len(h.table.labels)))]
	name := h.newLabel()
	h.say("alter type mood rename value '%s' to '%s'", *label, name)
	*label = name
	h.relabelled = true
	return true
}

func (h *historyWriter) writeUnfit() bool {
	column, ok := h.payload()
	if c := h.table.columns[column]; ok && c.unfit != "" {
		h.say("update %s set %s = %s where %s", h.table.name, c.name, c.unfit, h.where())
		return true
	}
	return false
}

func (h *historyWriter) replaceTable() bool {
	h.say("drop table %s", h.table.name)
	h.create(h.table.name)
	return true
}

func (h *historyWriter) bound(slot int) string {
	if h.table.list {
		return fmt.Sprintf("in (%d, %d, %d)", 3*slot, 3*slot+1, 3*slot+2)
	}
	return fmt.Sprintf("from (%d) to (%d)", 3*slot, 3*slot+3)
}

// addLeaf attaches a table with its columns in another order.
func (h *historyWriter) addLeaf(slot int) {
	t := &h.table
	name := h.fresh("leaf")
	if t.remainder != "" {
		h.say("delete from %s where %s / 3 = %d", t.remainder, t.columns[0].name, slot)
	}
	shift := h.below(len(t.columns))
	h.define(name, slices.Concat(t.columns[shift:], t.columns[:shift]), "")
	h.say("alter table %s alter %s set not null, alter %s set not null, replica identity %s", name, t.columns[0].name, t.columns[1].name, t.identity)
	h.say("alter table %s attach partition %s for values %s", t.name, name, h.bound(slot))
	t.leaves[slot] = name
}

// toggleLeaf leaves the first partition alone, so that the table always has one to tell its identity.
func (h *historyWriter) toggleLeaf() bool {
	if h.table.leaves == nil {
		return false
	}
	if slot := 1 + h.below(3); h.table.leaves[slot] == "" {
		h.addLeaf(slot)
		h.insert()
	} else {
		h.say("drop table %s", h.table.leaves[slot])
		h.table.leaves[slot] = ""
	}
	return true
}

func (h *historyWriter) reattachLeaf() bool {
	t := h.table
	slot := h.below(4)
	if t.leaves == nil || t.leaves[slot] == "" {
		return false
	}
	h.say("alter table %s detach partition %s", t.name, t.leaves[slot])
	h.say("delete from %s where %s %% 2 = 0", t.leaves[slot], t.columns[0].name)
	h.say("alter table %s attach partition %s for values %s", t.name, t.leaves[slot], h.bound(slot))
	return true
}

func (h *historyWriter) truncateLeaf() bool {
	if h.table.leaves != nil {
		h.say("truncate %s", h.table.leaves[0])
	}
	return h.table.leaves != nil
}
