package arrowconv

import "github.com/apache/arrow-go/v18/arrow"

// A decoder appends one value to a vector, in which the caller has reserved a slot. After an error the vector is as it was.
type decoder func(v *vector, value []byte) error

// A printer appends to dst the text form of a binary value, in the database's encoding.
type printer func(dst, value []byte) ([]byte, error)

// codec is all that the package knows about one Kind.
type codec struct {
	sql          string         // a vector has neither this nor arrow, since its elements' codec says them
	arrow        arrow.DataType // nil for a DECIMAL, where it depends on the precision
	binary, text decoder
	printer      printer
}

// arrowExtensions names the extension types with which fields are marked.
var arrowExtensions = map[Kind]string{UUID: "arrow.uuid", JSONB: "arrow.json", JSON: "arrow.json"}

var codecs = map[Kind]*codec{
	Bool:        {"BOOLEAN", arrow.FixedWidthTypes.Boolean, binaryBool, textBool, printBool},
	Int16:       {"SMALLINT", arrow.PrimitiveTypes.Int16, binary16, textInt16, printInt[int16]},
	Int32:       {"INTEGER", arrow.PrimitiveTypes.Int32, binary32, textInt32, printInt[int32]},
	Int64:       {"BIGINT", arrow.PrimitiveTypes.Int64, binary64, textInt64, printInt[int64]},
	OID:         {"UINTEGER", arrow.PrimitiveTypes.Uint32, binary32, textOID, printInt[uint32]},
	Float32:     {"FLOAT", arrow.PrimitiveTypes.Float32, binary32, textFloat32, printFloat32},
	Float64:     {"DOUBLE", arrow.PrimitiveTypes.Float64, binary64, textFloat64, printFloat64},
	Date:        {"DATE", arrow.FixedWidthTypes.Date32, binaryDate, textDate, printDate},
	Time:        {"TIME", arrow.FixedWidthTypes.Time64us, binaryTime, textTime, printTime},
	Timestamp:   {"TIMESTAMP", &arrow.TimestampType{Unit: arrow.Microsecond}, binaryTimestamp, textTimestamp, printTimestamp},
	TimestampTZ: {"TIMESTAMPTZ", arrow.FixedWidthTypes.Timestamp_us, binaryTimestamp, textTimestamp, printTimestampTZ},
	UUID:        {"UUID", &arrow.FixedSizeBinaryType{ByteWidth: 16}, binaryUUID, textUUID, printUUID},
	Bytes:       {"BLOB", arrow.BinaryTypes.Binary, decodeBytes, textBytea, printBytea},
	Text:        {"VARCHAR", arrow.BinaryTypes.String, decodeText, decodeText, printText},
	JSONB:       {"JSON", arrow.BinaryTypes.String, binaryJSONB, decodeText, printJSONB},
	Decimal:     {"DECIMAL", nil, binaryNumeric, textNumeric, printNumeric},
	Printed:     {"VARCHAR", arrow.BinaryTypes.String, decodeText, decodeText, printText},

	Money:           {"DECIMAL", nil, textMoney, textMoney, printText},
	Interval:        {"DECIMAL", nil, binaryInterval, textInterval, printInterval},
	Widened:         {"DOUBLE", arrow.PrimitiveTypes.Float64, binaryWidened, textWidened, printNumeric},
	WidenedInterval: {"DOUBLE", arrow.PrimitiveTypes.Float64, binaryInterval, textInterval, printInterval},

	Vector:     {"", nil, binaryVector, textVector, printVector},
	HalfVector: {"", nil, binaryHalfVector, textVector, printHalfVector},
	Geometry:   {"BLOB", arrow.BinaryTypes.Binary, decodeBytes, decodeHex, printGeometry},

	JSON:    {"JSON", arrow.BinaryTypes.String, decodeJSON, decodeJSON, printText},
	Rounded: {"DOUBLE", arrow.PrimitiveTypes.Float64, binaryWidened, textWidened, printNumeric},
	LongOID: {"BIGINT", arrow.PrimitiveTypes.Int64, binaryLongOID, textLongOID, printInt[uint32]},
}

var finiteIntervalCodec = &codec{"DECIMAL", nil, binaryInterval, textInterval, printFiniteInterval}

var listCodec = &codec{binary: binaryList, text: textList}

// unknownCodec refuses every value, for a Type that did not come from Map.
var unknownCodec = &codec{
	sql:     "VARCHAR",
	arrow:   arrow.BinaryTypes.String,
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
