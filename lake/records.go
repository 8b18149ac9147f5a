package lake

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// matchColumns returns the position of each field's column.
func matchColumns(t Table, schema *arrow.Schema) ([]int, error) {
	fields, err := columnsFor(schema)
	if err != nil {
		return nil, err
	}
	positions := make([]int, len(fields))
	for i, field := range fields {
		positions[i] = indexOf(t.Columns, field.Name)
		if positions[i] < 0 {
			return nil, errNoColumn(t, field.Name)
		}
		if want := t.Columns[positions[i]].Type; field.Type != want {
			return nil, misuse("%w: column %q of %s is %s, and its field is %s", ErrColumns, field.Name, t.Name.SQL(), want, field.Type).
				WithHint("cast the field to the column's type")
		}
	}
	return positions, nil
}

func errNoColumn(t Table, name string) error {
	return misuse("%w: %s has no column %q", ErrColumns, t.Name.SQL(), name).WithHint("check the name, or add the column with Tx.Alter")
}

// inColumnOrder returns the records with their fields in the order of the table's columns. The caller must release it.
func inColumnOrder(t Table, records array.RecordReader) (array.RecordReader, error) {
	positions, err := matchColumns(t, records.Schema())
	if err != nil {
		return nil, err
	}
	fields := make([]arrow.Field, len(t.Columns))
	for column, c := range t.Columns {
		field := slices.Index(positions, column)
		if field < 0 {
			return nil, misuse("%w: no field is named like column %q of %s", ErrColumns, c.Name, t.Name.SQL()).
				WithHint("add the field, if only with NULLs")
		}
		fields[column] = records.Schema().Field(field)
	}
	r := &checkedReader{source: records, schema: arrow.NewSchema(fields, nil), table: t, positions: positions}
	r.references.Store(1)
	return r, nil
}

// checkedReader reorders the fields of a caller's records. It also refuses what neither writer checks: a batch that
// does not have the reader's schema, and values that would commit and then fail every read of their column.
type checkedReader struct {
	source array.RecordReader
	schema *arrow.Schema
	table  Table
	// positions holds the column of each of the source's fields.
	positions []int

	references atomic.Int64
	current    arrow.RecordBatch
	err        error
}

func (r *checkedReader) Next() bool {
	r.drop()
	if r.err != nil || !r.source.Next() {
		return false
	}
	record := r.source.RecordBatch()
	columns := make([]arrow.Array, len(r.positions))
	for field, column := range r.positions {
		c := r.table.Columns[column]
		if int(record.NumCols()) != len(columns) || !arrow.TypeEqual(record.Column(field).DataType(), r.schema.Field(column).Type) {
			r.err = misuse("%w: a record batch does not have its reader's schema", ErrColumns).WithHint("give all batches one schema")
			return false
		}
		columns[column] = record.Column(field)
		if isJSON := strings.HasPrefix(c.Type, "JSON"); !readable(columns[column], isJSON) {
			r.err = misuse("a value for column %q of %s is not valid %s", c.Name, r.table.Name.SQL(), c.Type).
				WithHint("text must be UTF-8, and JSON well-formed; keep other bytes in a binary column")
			return false
		}
	}
	r.current = array.NewRecordBatch(r.schema, columns, record.NumRows())
	return true
}

// readable reports whether DuckDB could read all the texts in an array.
func readable(values arrow.Array, isJSON bool) bool {
	switch a := values.(type) {
	case array.ExtensionArray:
		return readable(a.Storage(), isJSON)
	case *array.Dictionary:
		return readable(a.Dictionary(), isJSON)
	case array.ListLike:
		if a.Len() == 0 {
			return true
		}
		first, _ := a.ValueOffsets(0)
		_, end := a.ValueOffsets(a.Len() - 1)
		elements := array.NewSlice(a.ListValues(), first, end)
		defer elements.Release()
		return readable(elements, isJSON)
	case array.StringLike:
		for i := range a.Len() {
			if text := a.Value(i); a.IsValid(i) && (!utf8.ValidString(text) || isJSON && !validJSON(text)) {
				return false
			}
		}
	}
	return true
}

// jsonEscape matches a pair of surrogates, half of one, or the start of any other escape.
var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]..|\\.`)

// validJSON also refuses half a pair of surrogates, which Go accepts and DuckDB does not.
func validJSON(text string) bool {
	isHalf := func(escape string) bool { return len(escape) == len(`\ud800`) }
	return json.Valid([]byte(text)) && !slices.ContainsFunc(jsonEscape.FindAllString(text, -1), isHalf)
}

func (r *checkedReader) Schema() *arrow.Schema          { return r.schema }
func (r *checkedReader) RecordBatch() arrow.RecordBatch { return r.current }
func (r *checkedReader) Record() arrow.RecordBatch      { return r.current }
func (r *checkedReader) Err() error                     { return cmp.Or(r.err, r.source.Err()) }
func (r *checkedReader) Retain()                        { r.references.Add(1) }

func (r *checkedReader) Release() {
	if r.references.Add(-1) == 0 {
		r.drop()
	}
}

func (r *checkedReader) drop() {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
}
