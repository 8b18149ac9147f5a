package plan

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// constant turns a value, as Postgres prints it, into text that DuckDB casts to the same value and that DuckLake keeps
// unchanged in its catalog. It returns false where there is no such text.
func constant(t arrowconv.Type, value []byte, text arrowconv.Options) (string, bool) {
	if t.AsArray().List || isBlob(t) {
		return "", false
	}
	spelt, ok := spell(t, value, text)
	return spelt, ok && !duck.HasPlaceholder(spelt) && (isText(t) || !strings.Contains(spelt, beforeChrist))
}

// expression turns a value, as Postgres prints it, into DuckDB's SQL. It returns false if the type cannot hold the value.
func expression(t arrowconv.Type, value []byte, text arrowconv.Options) (string, bool) {
	if !t.List {
		spelt, ok := spell(t, value, text)
		return duck.Literal(spelt) + "::" + t.SQL(), ok
	}
	record, ok := decode(arrowconv.Column{Type: arrowconv.Type{Kind: arrowconv.Text, List: true, Delimiter: t.Delimiter}}, value, text)
	if !ok {
		return "", false
	}
	defer record.Release()
	list, ok := record.Column(0).(*array.List)
	if !ok {
		return "", false
	}
	element := t
	element.List = false
	texts := list.ListValues()
	elements := make([]string, texts.Len())
	for i := range elements {
		elements[i] = "NULL"
		if texts.IsNull(i) {
			continue
		}
		// The texts are UTF-8 by now.
		elements[i], ok = expression(element, []byte(texts.ValueStr(i)), arrowconv.Options{})
		if !ok {
			return "", false
		}
	}
	return "[" + strings.Join(elements, ", ") + "]::" + t.SQL(), true
}

// hashed returns what a column with an HMAC mask holds for a value.
func hashed(column arrowconv.Column, value []byte, text arrowconv.Options) (string, bool) {
	column.Binary = false
	record, ok := decode(column, value, text)
	if !ok {
		return "", false
	}
	defer record.Release()
	return strings.Clone(record.Column(0).ValueStr(0)), true
}

// decode returns a record of one value, or false if that is unfit.
func decode(column arrowconv.Column, value []byte, text arrowconv.Options) (arrow.RecordBatch, bool) {
	builder := arrowconv.NewBuilder([]arrowconv.Column{column}, text)
	defer builder.Release()
	if builder.Append(0, value) != nil {
		return nil, false
	}
	return builder.Record(), true
}

// beforeChrist follows the date in DuckDB, where Postgres ends the value with " BC".
const beforeChrist = " (BC)"

func isText(t arrowconv.Type) bool {
	return t.Kind == arrowconv.Text || t.Kind == arrowconv.Printed || t.Kind == arrowconv.JSONB || t.Kind == arrowconv.JSON
}

func isBlob(t arrowconv.Type) bool { return t.Kind == arrowconv.Bytes || t.Kind == arrowconv.Geometry }

// spell turns a value that is no list into text that DuckDB casts to the same value. It returns false if that is unfit.
func spell(t arrowconv.Type, value []byte, text arrowconv.Options) (string, bool) {
	if t.Escaped {
		return "", false
	}
	column := arrowconv.Column{Type: t}
	record, ok := decode(column, value, text)
	if !ok {
		return "", false
	}
	defer record.Release()
	// The source's text of such a quantity is not the lake's number.
	if t.Kind == arrowconv.Money || t.Lossy() {
		if decimals, ok := record.Column(0).(*array.Decimal128); ok {
			unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Scale)), nil)
			return new(big.Rat).SetFrac(decimals.Value(0).BigInt(), unit).FloatString(int(t.Scale)), true
		}
		return record.Column(0).ValueStr(0), true
	}
	spelt, err := arrowconv.Print(column, value, text)
	if err != nil {
		return "", false
	}
	if isBlob(t) {
		return spellBytes(spelt)
	}
	if moment, isBC := strings.CutSuffix(spelt, " BC"); isBC && !isText(t) {
		date, clock, _ := strings.Cut(moment, " ")
		return strings.TrimSpace(date + beforeChrist + " " + clock), true
	}
	return spelt, true
}

func spellBytes(printed string) (string, bool) {
	bytes, err := hex.DecodeString(strings.TrimPrefix(printed, `\x`))
	var spelt strings.Builder
	for _, b := range bytes {
		fmt.Fprintf(&spelt, `\x%02X`, b)
	}
	return spelt.String(), err == nil
}
