package arrowconv

import (
	"cmp"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
)

// Kind says how a value is decoded and stored. The constants' texts are kept in a lake's state, and never change.
type Kind string

// The kinds of value.
const (
	Bool        Kind = "bool"
	Int16       Kind = "int16"
	Int32       Kind = "int32"
	Int64       Kind = "int64"
	Float32     Kind = "float32"
	Float64     Kind = "float64"
	OID         Kind = "oid"
	Date        Kind = "date"
	Time        Kind = "time"
	Timestamp   Kind = "timestamp"
	TimestampTZ Kind = "timestamptz"
	UUID        Kind = "uuid"
	Bytes       Kind = "bytes"
	Text        Kind = "text" // the types whose binary form is their text
	JSONB       Kind = "jsonb"
	Decimal     Kind = "decimal"
	Printed     Kind = "printed" // any other type, as Postgres prints it; it has no binary decoder

	Money           Kind = "money"            // a DECIMAL; it has no binary decoder, because a locale prints it
	Interval        Kind = "interval"         // a DECIMAL of seconds, in which a month has 30 days
	Widened         Kind = "widened"          // a numeric, held as the nearest DOUBLE
	WidenedInterval Kind = "widened_interval" // an interval's seconds, held as the nearest DOUBLE

	Vector     Kind = "vector"   // pgvector's vector, held as a list of FLOAT
	HalfVector Kind = "halfvec"  // pgvector's halfvec, held likewise
	Geometry   Kind = "geometry" // PostGIS's geometry and geography, held as EWKB
)

// The kinds that [Map] never returns, and that a caller may choose instead.
const (
	JSON    Kind = "json"     // json, held as JSON; half of a surrogate pair is unfit
	Rounded Kind = "rounded"  // a numeric, held as the nearest DOUBLE; one beyond the greatest is unfit
	LongOID Kind = "long_oid" // an oid, held as a BIGINT
)

// Type says how a column's values are held, in Arrow and in a lake. It is comparable, and its JSON form never changes.
type Type struct {
	Kind      Kind  `json:"kind"`
	Precision uint8 `json:"precision,omitempty"` // of a DECIMAL: 1 to 38
	Scale     uint8 `json:"scale,omitempty"`     // of a DECIMAL: 0 to Precision
	List      bool  `json:"list,omitempty"`      // the column holds lists of Kind
	Delimiter byte  `json:"delimiter,omitempty"` // between the elements of a list in text form; 0 means a comma
	// Escaped text is never unfit. An invalid byte is written as \xNN, and a backslash as \x5c
	// where it would otherwise be read as such an escape.
	Escaped bool `json:"escaped,omitempty"`
	// Finite marks an Interval of a server before Postgres 17. What later ones send for the infinities are ordinary
	// values there.
	Finite bool `json:"finite,omitempty"`
}

// Postgres describes a column's type, with domains resolved to their base types.
type Postgres struct {
	OID       uint32 // for an array, the element's
	Modifier  int32  // atttypmod, or -1
	Textual   bool   // an enum or citext, whose OID differs between databases
	Array     bool
	Delimiter byte // the element's typdelim
	// MoneyScale is the number of decimals that the session's lc_monetary gives to money.
	MoneyScale uint8
	// FiniteIntervals is set for a server before Postgres 17.
	FiniteIntervals bool
	// Extension names the one that the type belongs to, if any, and Name is the type's own, without its schema.
	Extension, Name string
}

// MaxPrecision is the most digits that a DECIMAL can have.
const MaxPrecision = 38

const defaultScale = 9

// extensionKinds goes by extension and name, because other extensions have types of these names in other formats.
var extensionKinds = map[[2]string]Kind{
	{"vector", "vector"}: Vector, {"vector", "halfvec"}: HalfVector,
	{"postgis", "geometry"}: Geometry, {"postgis", "geography"}: Geometry,
}

var builtinKinds = map[uint32]Kind{
	16: Bool, 17: Bytes, 20: Int64, 21: Int16, 23: Int32, 26: OID, 700: Float32, 701: Float64,
	1082: Date, 1083: Time, 1114: Timestamp, 1184: TimestampTZ, 1700: Decimal, 2950: UUID, 3802: JSONB,
	790: Money, 1186: Interval,
	19: Text, 25: Text, 114: Text, 1042: Text, 1043: Text, // name, text, json, char and varchar
}

// builtinArrays gives the element of each array type whose element is in builtinKinds.
var builtinArrays = map[uint32]uint32{
	1000: 16, 1001: 17, 1016: 20, 1005: 21, 1007: 23, 1028: 26, 1021: 700, 1022: 701,
	1182: 1082, 1183: 1083, 1115: 1114, 1185: 1184, 1231: 1700, 2951: 2950, 3807: 3802,
	791: 790, 1187: 1186,
	1003: 19, 1009: 25, 199: 114, 1014: 1042, 1015: 1043,
}

// Map returns the type that holds a Postgres type's values. It serves callers that know more than [ColumnOf] is told.
func Map(p Postgres) Type {
	t := Type{Kind: cmp.Or(builtinKinds[p.OID], extensionKinds[[2]string{p.Extension, p.Name}], Printed), List: p.Array}
	if p.Textual {
		t.Kind = Text
	}
	if p.Array {
		t.Delimiter = cmp.Or(p.Delimiter, ',')
	}
	switch t.Kind {
	case Printed, Text:
		// A list does not carry its delimiter, so a reader that joins the texts with commas would get no valid array.
		if t.List && t.Delimiter != ',' {
			return Type{Kind: Printed}
		}
	case Vector, HalfVector:
		if t.List { // no list holds lists
			t.Kind = Printed
		}
	case Money:
		t.Precision = moneyPrecision
		t.Scale = p.MoneyScale
	case Interval:
		t.Precision = intervalPrecision
		t.Scale = intervalScale
		t.Finite = p.FiniteIntervals
	case Decimal:
		t.Precision = MaxPrecision
		t.Scale = defaultScale
		// A negative scale is stored in 11 bits, and so reads as one above any precision here.
		packed := p.Modifier - 4
		precision := packed >> 16
		scale := packed & 0xffff
		if precision >= 1 && precision <= MaxPrecision && scale <= precision {
			t.Precision = uint8(precision)
			t.Scale = uint8(scale)
		}
	}
	return t
}

// Native reports whether the type has a decoder for Postgres's binary form.
func (t Type) Native() bool { return t.Kind != Printed && t.Kind != Money }

// Lossy reports whether the lake's number leaves out something that Postgres prints, so that the column needs a companion.
func (t Type) Lossy() bool { return t.Kind == Interval || t.IsWidened() }

// IsWidened reports whether the type holds the nearest DOUBLE to each value.
func (t Type) IsWidened() bool { return t.Kind == Widened || t.Kind == WidenedInterval }

// Widen returns the type that holds the nearest DOUBLE to each value, or false if no number is unfit for t.
func (t Type) Widen() (Type, bool) {
	switch t.Kind {
	case Decimal:
		return Type{Kind: Widened, List: t.List, Delimiter: t.Delimiter}, true
	case Interval:
		return Type{Kind: WidenedInterval, List: t.List, Delimiter: t.Delimiter}, true
	}
	return t, false
}

// IsDecimal reports whether the lake holds the type, or the elements of its lists, as a DECIMAL.
func (t Type) IsDecimal() bool { return t.Kind == Decimal || t.Kind == Money || t.Kind == Interval }

// IsVector reports whether the type is one of pgvector's. Postgres sends no array for it, so List is not set.
func (t Type) IsVector() bool { return t.Kind == Vector || t.Kind == HalfVector }

// AsArray returns the type of a real[] for a vector, which is held just like one, and any other type as it is.
func (t Type) AsArray() Type {
	if t.IsVector() {
		return Type{Kind: Float32, List: true, Delimiter: ','}
	}
	return t
}

// SQL returns the type's name in DuckDB.
func (t Type) SQL() string {
	t = t.AsArray()
	name := codecOf(t).sql
	if t.IsDecimal() {
		name = fmt.Sprintf("%s(%d,%d)", name, t.Precision, t.Scale)
	}
	if t.List {
		name += "[]"
	}
	return name
}

func (t Type) element() Type {
	t = t.AsArray()
	t.List = false
	return t
}

func (t Type) field(name string) arrow.Field {
	if t.AsArray().List {
		return arrow.Field{Name: name, Type: arrow.ListOfField(t.element().field("item")), Nullable: true}
	}
	field := arrow.Field{Name: name, Type: codecOf(t).arrow, Nullable: true}
	if extension, ok := arrowExtensions[t.Kind]; ok {
		field.Metadata = arrow.NewMetadata([]string{"ARROW:extension:name", "ARROW:extension:metadata"}, []string{extension, ""})
	}
	if t.IsDecimal() {
		field.Type = t.decimalType()
	}
	return field
}

// decimalType returns the narrowest Arrow decimal, which spares DuckDB a conversion.
func (t Type) decimalType() arrow.DataType {
	precision := int32(t.Precision)
	scale := int32(t.Scale)
	switch {
	case precision <= 9:
		return &arrow.Decimal32Type{Precision: precision, Scale: scale}
	case precision <= 18:
		return &arrow.Decimal64Type{Precision: precision, Scale: scale}
	}
	return &arrow.Decimal128Type{Precision: precision, Scale: scale}
}
