// Package arrowconv turns Postgres values into Arrow records. It does no I/O, and works with any driver that can run COPY.
//
// # From a query to records
//
// There are four steps, which the example of [NewReader] shows with pgx:
//
//  1. Describe the query, and pass each field's name, type oid and type modifier to [ColumnOf].
//  2. Run the statement that [CopyStatement] returns.
//  3. Pass its output through [SplitRows] to [NewReader].
//  4. Read the records, check the reader's Err, and release it.
//
// A decoder is chosen once per column, and nothing is allocated per value. A record has at most 8,192 rows, and ends soon
// after it has passed 2 MiB.
//
// # Types
//
// Every field of a record is nullable.
//
//	Postgres                         Arrow
//	boolean                          bool
//	smallint, integer, bigint, oid   int16, int32, int64, uint32
//	real, double precision           float32, float64
//	numeric(p,s) with p up to 38     the narrowest decimal that holds (p,s)
//	any other numeric                decimal128(38,9)
//	date, time                       date32, time64[us]
//	timestamp, timestamptz           timestamp[us], timestamp[us, UTC]
//	interval                         a decimal of seconds, in which a month has 30 days
//	text, varchar, char, name, json  utf8
//	jsonb                            utf8, marked arrow.json
//	uuid                             fixed_size_binary[16], marked arrow.uuid
//	bytea                            binary
//	an array of any of these         list
//	a domain                         as its base type
//	any other type                   utf8, as Postgres prints it
//
// No type is refused: [CopyStatement] has Postgres print those that have no decoder here. To get that for any other
// column, such as an interval whose months matter, set its Type to Type{Kind: Printed} before making the statement.
//
// [Map] also knows the types of two extensions: pgvector's vector and halfvec become a list of float32, and PostGIS's geometry
// and geography become binary that holds EWKB.
//
// # Unfit values
//
// Some valid Postgres values do not fit their Arrow type: a numeric that is NaN or has too many digits, an array with two
// dimensions, a timestamp after the year 294246. Nothing is rounded or cut. By default the reader stops with an
// [*UnfitError], whose Fallback is a type that gets past it; [Type.Widen] offers a float instead. With Options.OnUnfit the
// value becomes NULL, and the function decides whether to go on.
//
// Bytes that are not what their column expects give a [*DecodeError]. Errors of the [RowSource], of OnUnfit and of the
// context are returned as they are.
//
// # Text
//
// Text is taken for UTF-8 without a check, so the session's client_encoding must be UTF8, unless Options.Convert is set. A
// column that is neither Binary nor Printed is parsed from text, which must have been printed with DateStyle=ISO,
// IntervalStyle=postgres, bytea_output=hex and extra_float_digits above 0. [ColumnOf] returns no such column.
//
// # Memory
//
// Records live in C memory, so they can pass through Arrow's C interface, and the garbage collector does not free them. A
// reader's record is valid until the next call of Next or Release. To keep it longer, call its Retain and later its Release.
// Strings and byte slices that are read from a record point into it.
//
// # Single values
//
// A [Builder] takes values one by one, in binary form or as text, which suits logical replication. [Print] gives the text
// that Postgres would print for a value.
package arrowconv
