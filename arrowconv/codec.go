package arrowconv

import "github.com/apache/arrow-go/v18/arrow"

// A decoder appends one value to a vector, in which the caller has reserved a slot. After an error the vector is as it was.
type decoder func(v *vector, value []byte) error

// A printer appends to dst the text form of a binary value, in the database's encoding.
type printer func(dst, value []byte) ([]byte, error)

// codec is all that the package knows about one Kind.
type codec struct {
	sql          string
	arrow        arrow.DataType // nil for a DECIMAL, where it depends on the precision
	metadata     arrow.Metadata
	binary, text decoder
	printer      printer
}

var (
	utf8Type = arrow.BinaryTypes.String
	unmarked arrow.Metadata
)

var codecs = map[Kind]*codec{
	Bool:        {"BOOLEAN", arrow.FixedWidthTypes.Boolean, unmarked, binaryBool, textBool, printBool},
	Int16:       {"SMALLINT", arrow.PrimitiveTypes.Int16, unmarked, binary16, textInt16, printInt16},
	Int32:       {"INTEGER", arrow.PrimitiveTypes.Int32, unmarked, binary32, textInt32, printInt32},
	Int64:       {"BIGINT", arrow.PrimitiveTypes.Int64, unmarked, binary64, textInt64, printInt64},
	OID:         {"UINTEGER", arrow.PrimitiveTypes.Uint32, unmarked, binary32, textOID, printOID},
	Float32:     {"FLOAT", arrow.PrimitiveTypes.Float32, unmarked, binary32, textFloat32, printFloat32},
	Float64:     {"DOUBLE", arrow.PrimitiveTypes.Float64, unmarked, binary64, textFloat64, printFloat64},
	Date:        {"DATE", arrow.FixedWidthTypes.Date32, unmarked, binaryDate, textDate, printDate},
	Time:        {"TIME", arrow.FixedWidthTypes.Time64us, unmarked, binaryTime, textTime, printTime},
	Timestamp:   {"TIMESTAMP", microseconds(""), unmarked, binaryTimestamp, textTimestamp, printTimestamp},
	TimestampTZ: {"TIMESTAMPTZ", microseconds("UTC"), unmarked, binaryTimestampTZ, textTimestampTZ, printTimestampTZ},
	UUID:        {"UUID", &arrow.FixedSizeBinaryType{ByteWidth: 16}, extension("arrow.uuid"), binaryUUID, textUUID, printUUID},
	Bytes:       {"BLOB", arrow.BinaryTypes.Binary, unmarked, decodeBytes, textBytea, printBytea},
	Text:        {"VARCHAR", utf8Type, unmarked, decodeText, decodeText, printText},
	JSONB:       {"JSON", utf8Type, extension("arrow.json"), binaryJSONB, decodeText, printJSONB},
	Decimal:     {"DECIMAL", nil, unmarked, binaryNumeric, textNumeric, printNumeric},
	Printed:     {"VARCHAR", utf8Type, unmarked, decodeText, decodeText, printText},

	Money:           {"DECIMAL", nil, unmarked, textMoney, textMoney, printText},
	Interval:        {"DECIMAL", nil, unmarked, binaryInterval, textInterval, printInterval},
	Widened:         {"DOUBLE", arrow.PrimitiveTypes.Float64, unmarked, binaryWidened, textWidened, printNumeric},
	WidenedInterval: {"DOUBLE", arrow.PrimitiveTypes.Float64, unmarked, binaryWidenedInterval, textWidenedInterval, printInterval},
}

var finiteIntervalCodec = &codec{"DECIMAL", nil, unmarked, binaryFiniteInterval, textInterval, printFiniteInterval}

// unknownCodec refuses every value, for a Type that did not come from Map.
var unknownCodec = &codec{
	sql:     "VARCHAR",
	arrow:   utf8Type,
	binary:  func(*vector, []byte) error { return errUnknownKind },
	text:    func(*vector, []byte) error { return errUnknownKind },
	printer: func(_, _ []byte) ([]byte, error) { return nil, errUnknownKind },
}

func codecOf(t Type) *codec {
	if t.Kind == Interval && t.Finite {
		return finiteIntervalCodec
	}
	if c, ok := codecs[t.Kind]; ok {
		return c
	}
	return unknownCodec
}

func microseconds(zone string) arrow.DataType {
	return &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: zone}
}

func extension(name string) arrow.Metadata {
	return arrow.NewMetadata([]string{"ARROW:extension:name", "ARROW:extension:metadata"}, []string{name, ""})
}
