package icetable

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// mapping is Iceberg's name mapping, by which readers find the columns of the files without field ids. A table has only
// one, so it can only grow, and a name in it stands for one column even after a rename or a drop.
type mapping iceberg.NameMapping

func mappingOf(properties iceberg.Properties) (m mapping, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(properties[table.DefaultNameMappingKey], "null")), &m); err != nil {
		return nil, fmt.Errorf("read the name mapping: %w", err)
	}
	return m, nil
}

// admit adds a file's columns, of which those that the table never had have the id 0. It reports false, and changes nothing,
// if a name means another column already. Some engines take names in any letter case.
func (m *mapping) admit(fields []parquet.Field) bool {
	for _, field := range fields {
		if at := m.find(field.Name, strings.EqualFold); at >= 0 && (*m)[at].ID() != int(field.ID) && (field.ID != 0 || !m.isStray(at)) {
			return false
		}
	}
	for _, field := range fields {
		if m.find(field.Name, func(a, b string) bool { return a == b }) < 0 {
			m.add(field)
		}
	}
	return true
}

func (m mapping) find(name string, same func(a, b string) bool) int {
	return slices.IndexFunc(m, func(f iceberg.MappedField) bool {
		return slices.ContainsFunc(f.Names, func(own string) bool { return same(own, name) })
	})
}

func (m mapping) isStray(at int) bool { return m[at].ID() >= parquet.FirstStrayID }

func (m *mapping) add(field parquet.Field) {
	id := cmp.Or(int(field.ID), parquet.FirstStrayID+2*len(*m))
	if at := slices.IndexFunc(*m, func(f iceberg.MappedField) bool { return f.ID() == id }); at >= 0 {
		(*m)[at].Names = append((*m)[at].Names, field.Name)
		return
	}
	mapped := iceberg.MappedField{Names: []string{field.Name}, FieldID: &id}
	if field.List {
		mapped.Fields = []iceberg.MappedField{{Names: []string{"element"}, FieldID: new(id + 1)}}
	}
	*m = append(*m, mapped)
}
