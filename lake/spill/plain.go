package spill

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Take returns a record of some of another's rows. The caller must release it.
func Take(ctx context.Context, record arrow.RecordBatch, rows []int32) (arrow.RecordBatch, error) {
	builder := array.NewInt32Builder(memory.DefaultAllocator)
	builder.AppendValues(rows, nil)
	indices := builder.NewArray()
	plain, err := retyped(record, plainSchema(record.Schema()))
	if err != nil {
		return nil, err
	}
	defer plain.Release()
	// The new arrays are Go memory, which needs no release.
	columns := make([]arrow.Array, plain.NumCols())
	for i, column := range plain.Columns() {
		if columns[i], err = compute.TakeArray(ctx, column, indices); err != nil {
			return nil, fmt.Errorf("take rows: %w", err)
		}
	}
	return retyped(array.NewRecordBatch(plain.Schema(), columns, int64(len(rows))), record.Schema())
}

// plainSchema has types with the same buffers as a schema's, which all of arrow-go can deal with. Its reader would turn
// a field's metadata into an extension type, and its kernels know no short decimals.
func plainSchema(schema *arrow.Schema) *arrow.Schema {
	fields := schema.Fields()
	for i, field := range fields {
		fields[i] = arrow.Field{Type: plainType(field.Type), Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

func plainType(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case *arrow.Decimal32Type:
		return arrow.PrimitiveTypes.Int32
	case *arrow.Decimal64Type:
		return arrow.PrimitiveTypes.Int64
	case *arrow.ListType:
		return arrow.ListOf(plainType(t.Elem()))
	}
	return t
}

// retyped returns a record's buffers under a schema that has the same plain types. The caller must release it.
func retyped(record arrow.RecordBatch, schema *arrow.Schema) (arrow.RecordBatch, error) {
	if int(record.NumCols()) != schema.NumFields() {
		return nil, fmt.Errorf("a record has %d columns where %d are due", record.NumCols(), schema.NumFields())
	}
	columns := make([]arrow.Array, record.NumCols())
	for i, column := range record.Columns() {
		want := schema.Field(i).Type
		if !arrow.TypeEqual(plainType(column.DataType()), plainType(want)) {
			return nil, fmt.Errorf("column %d of a record is %s where %s is due", i+1, column.DataType(), want)
		}
		data := retypedData(column.Data(), want)
		columns[i] = array.MakeFromData(data)
		data.Release()
		defer columns[i].Release()
	}
	return array.NewRecordBatch(schema, columns, record.NumRows()), nil
}

func retypedData(data arrow.ArrayData, t arrow.DataType) *array.Data {
	children := data.Children()
	if list, ok := t.(*arrow.ListType); ok {
		elements := retypedData(children[0], list.Elem())
		defer elements.Release()
		children = []arrow.ArrayData{elements}
	}
	return array.NewData(t, data.Len(), data.Buffers(), children, data.NullN(), data.Offset())
}
