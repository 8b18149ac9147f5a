package parquet

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
)

// physical is Parquet's number for a way to store values.
type physical int32

const (
	physicalBool    physical = 0
	physicalInt32   physical = 1
	physicalInt64   physical = 2
	physicalFloat   physical = 4
	physicalDouble  physical = 5
	physicalBytes   physical = 6
	physicalSixteen physical = 7 // a fixed length, which here is always 16 bytes
)

// converted is Parquet's number for what the stored values mean.
type converted int32

const (
	notConverted       converted = -1
	convertedText      converted = 0
	convertedList      converted = 3
	convertedDecimal   converted = 5
	convertedDate      converted = 6
	convertedTime      converted = 8
	convertedTimestamp converted = 10
	convertedUint32    converted = 13
	convertedInt16     converted = 16
	convertedInt32     converted = 17
	convertedInt64     converted = 18
	convertedJSON      converted = 19
)

// column is a column of values, or of lists of them. Values, lists and elements may all be NULL.
type column struct {
	name             string
	list             bool
	physical         physical
	converted        converted
	precision, scale int32 // of a decimal
	utc              bool  // of a timestamp
}

func (c *column) isFloat() bool { return c.physical == physicalFloat || c.physical == physicalDouble }

func (c *column) isText() bool { return c.converted == convertedText || c.converted == convertedJSON }

func (c *column) isUUID() bool { return c.physical == physicalSixteen && c.converted == notConverted }

// Supports reports whether Write can write records of a schema. It can write all that package arrowconv makes.
func Supports(schema *arrow.Schema) bool {
	_, err := describe(schema)
	return err == nil
}

func describe(schema *arrow.Schema) ([]column, error) {
	if schema.NumFields() == 0 {
		return nil, errors.New("a Parquet file needs a column")
	}
	columns := make([]column, schema.NumFields())
	for i, field := range schema.Fields() {
		leaf := field
		list, isList := field.Type.(*arrow.ListType)
		if isList {
			leaf = list.ElemField()
		}
		c, ok := describeLeaf(leaf)
		if !ok {
			return nil, fmt.Errorf("column %q has the unsupported type %s", field.Name, field.Type)
		}
		c.name = field.Name
		c.list = isList
		columns[i] = c
	}
	return columns, nil
}

var simpleTypes = map[arrow.Type]column{
	arrow.BOOL:    {physical: physicalBool, converted: notConverted},
	arrow.INT16:   {physical: physicalInt32, converted: convertedInt16},
	arrow.INT32:   {physical: physicalInt32, converted: convertedInt32},
	arrow.UINT32:  {physical: physicalInt32, converted: convertedUint32},
	arrow.INT64:   {physical: physicalInt64, converted: convertedInt64},
	arrow.FLOAT32: {physical: physicalFloat, converted: notConverted},
	arrow.FLOAT64: {physical: physicalDouble, converted: notConverted},
	arrow.DATE32:  {physical: physicalInt32, converted: convertedDate},
	arrow.BINARY:  {physical: physicalBytes, converted: notConverted},
	arrow.STRING:  {physical: physicalBytes, converted: convertedText},
}

var decimalTypes = map[arrow.Type]physical{arrow.DECIMAL32: physicalInt32, arrow.DECIMAL64: physicalInt64, arrow.DECIMAL128: physicalSixteen}

func describeLeaf(field arrow.Field) (_ column, ok bool) {
	switch extension, _ := field.Metadata.GetValue("ARROW:extension:name"); extension {
	case "":
	case "arrow.json":
		return column{physical: physicalBytes, converted: convertedJSON}, field.Type.ID() == arrow.STRING
	case "arrow.uuid":
		return column{physical: physicalSixteen, converted: notConverted}, arrow.TypeEqual(field.Type, &arrow.FixedSizeBinaryType{ByteWidth: 16})
	default:
		return column{}, false
	}
	switch t := field.Type.(type) {
	case *arrow.Time64Type:
		return column{physical: physicalInt64, converted: convertedTime}, t.Unit == arrow.Microsecond
	case *arrow.TimestampType:
		return column{physical: physicalInt64, converted: convertedTimestamp, utc: t.TimeZone != ""}, t.Unit == arrow.Microsecond
	case arrow.DecimalType:
		stored, ok := decimalTypes[t.ID()]
		return column{physical: stored, converted: convertedDecimal, precision: t.GetPrecision(), scale: t.GetScale()}, ok
	}
	c, ok := simpleTypes[field.Type.ID()]
	return c, ok
}
