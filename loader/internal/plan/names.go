package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// namespace hands out the lake's names among schemas, among one schema's tables, or among one table's columns.
// It holds the names that are taken, folded.
type namespace map[string]bool

func schemaNamespace() namespace {
	return namespace{state.Schema: true, "information_schema": true, "pg_catalog": true}
}

func namespaceOf(columns []lake.Column) namespace {
	n := namespace{}
	for _, c := range columns {
		n.take(c.Name)
	}
	return n
}

func (n namespace) take(lakeName string) { n[duck.Fold(lakeName)] = true }

func (n namespace) has(lakeName string) bool { return n[duck.Fold(lakeName)] }

// reserved reports whether a name starts like one of DuckLake's own, or like that of a partial copy.
func reserved(name string) bool {
	name = duck.Fold(name)
	return strings.HasPrefix(name, "_ducklake_internal_") || strings.HasPrefix(name, state.PartialPrefix)
}

// assign gives each source name a lake name. That is the name itself unless the lake cannot hold it. It then gets a
// suffix from its own hash, which a name that comes later is unlikely to want. Of two that differ only in case, the lower-case one wins.
func (n namespace) assign(names []string) map[string]string {
	names = slices.SortedFunc(slices.Values(names), func(a, b string) int { return cmp.Compare(b, a) })
	assigned := make(map[string]string, len(names))
	for _, name := range names {
		if !n.has(name) && !duck.HasPlaceholder(name) && !reserved(name) {
			assigned[name] = name
			n.take(name)
		}
	}
	for _, name := range names {
		if _, ok := assigned[name]; ok {
			continue
		}
		stem := strings.NewReplacer("{", "_", "}", "_").Replace(name)
		if reserved(stem + "_") {
			stem = stem[1:]
		}
		hash := sha256.Sum256([]byte(name))
		lakeName := fmt.Sprintf("%s_%x", stem, hash[:3])
		for n.has(lakeName) {
			lakeName += "_"
		}
		assigned[name] = lakeName
		n.take(lakeName)
	}
	return assigned
}

// nameSchemas adds the tables' schemas to those that have a lake name. A schema keeps its lake name unless it is mapped
// anew, and those that are mapped to one name share it.
func nameSchemas(known map[string]string, tables []*Table, s *Selector) map[string]string {
	space := schemaNamespace()
	schemas := map[string]string{}
	byTarget := map[string]string{}
	for schema, lakeName := range known {
		if target := s.targets.of(schema); target == s.previousTargets.of(schema) {
			schemas[schema] = lakeName
			byTarget[target] = lakeName
			space.take(lakeName)
		}
	}
	var fresh []string
	for _, t := range tables {
		if target := s.targets.of(t.Source.Schema); byTarget[target] == "" && !slices.Contains(fresh, target) {
			fresh = append(fresh, target)
		}
	}
	maps.Copy(byTarget, space.assign(fresh))
	for _, t := range tables {
		schemas[t.Source.Schema] = byTarget[s.targets.of(t.Source.Schema)]
	}
	return schemas
}

// nameTables gives each table its lake name. A table keeps the one it has for as long as its own name stays. One that
// takes the source name of a table that is gone takes its lake name too, and so replaces it.
func nameTables(tables []*Table, gone []state.Record, schemas map[string]string) {
	inherited := map[state.SourceName]string{}
	spaces := map[string]namespace{} // by lake schema
	for _, lakeSchema := range schemas {
		spaces[lakeSchema] = namespace{}
	}
	for _, r := range gone {
		if r.LakeSchema == schemas[r.Source.Schema] {
			inherited[nameOf(r.Source.Relation)] = r.LakeTable
		}
		if space, used := spaces[r.LakeSchema]; used {
			space.take(r.LakeTable)
		}
	}
	fresh := map[string][]string{}
	for _, t := range tables {
		schema := t.Source.Schema
		name := nameOf(t.Source.Relation)
		t.LakeSchema = schemas[schema]
		t.LakeTable = inherited[name]
		if b := t.Before; b != nil && nameOf(b.Source.Relation) == name && b.LakeSchema == t.LakeSchema {
			t.LakeTable = b.LakeTable
		}
		if t.LakeTable == "" {
			fresh[schema] = append(fresh[schema], name.Table)
		} else {
			spaces[t.LakeSchema].take(t.LakeTable)
		}
	}
	assigned := map[string]map[string]string{}
	for _, schema := range slices.Sorted(maps.Keys(fresh)) {
		assigned[schema] = spaces[schemas[schema]].assign(fresh[schema])
	}
	for _, t := range tables {
		t.LakeTable = cmp.Or(t.LakeTable, assigned[t.Source.Schema][t.Source.Name])
	}
}

// nameColumns gives each column its lake name, which it keeps for as long as its own name stays. Companions are named
// last, so that they give way to the table's own columns.
func nameColumns(now state.Record, before *state.Record) {
	space := namespace{}
	own := slices.IndexFunc(now.Columns, func(c state.Column) bool { return c.Companion })
	if own < 0 {
		own = len(now.Columns)
	}
	space.nameColumns(now.Columns[:own], now, before)
	space.nameColumns(now.Columns[own:], now, before)
}

func (n namespace) nameColumns(columns []state.Column, now state.Record, before *state.Record) {
	var fresh []string
	for i, c := range columns {
		if before != nil {
			old := before.Counterpart(c)
			if old >= 0 && wantedName(*before, c) == wantedName(now, c) && !n.has(before.Columns[old].LakeName) {
				columns[i].LakeName = before.Columns[old].LakeName
				n.take(columns[i].LakeName)
				continue
			}
		}
		fresh = append(fresh, wantedName(now, c))
	}
	assigned := n.assign(fresh)
	for i, c := range columns {
		columns[i].LakeName = cmp.Or(c.LakeName, assigned[wantedName(now, c)])
	}
}

// wantedName is the lake name that a column gets unless it is taken.
func wantedName(r state.Record, c state.Column) string {
	if c.Companion {
		return r.Columns[r.ColumnOf(c.Num)].LakeName + "__text"
	}
	return r.Source.Attribute(c.Num).Name
}

// freeName returns the name itself if it is free, and else that with the lowest number which is. The names of the old
// columns count as taken, so that one which keeps its name does not lose it to one that has to give way.
func (n namespace) freeName(name string, old []state.KeptColumn) string {
	free := name
	holds := func(c state.KeptColumn) bool { return duck.Fold(c.LakeName) == duck.Fold(free) }
	for i := 1; n.has(free) || slices.ContainsFunc(old, holds); i++ {
		free = fmt.Sprintf("%s__%d", name, i)
	}
	return free
}
