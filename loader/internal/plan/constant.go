package plan

import (
	"math/big"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// constant turns a value, as Postgres prints it, into text that DuckDB casts to the same value and that DuckLake keeps
// unchanged in its catalog. It returns false where there is no such text.
func constant(t arrowconv.Type, value []byte, text arrowconv.Options) (string, bool) {
	if t.List || t.Kind == arrowconv.Bytes || t.Escaped {
		return "", false
	}
	column := arrowconv.Column{Type: t}
	builder := arrowconv.NewBuilder([]arrowconv.Column{column}, text)
	defer builder.Release()
	if builder.Append(0, value) != nil {
		return "", false
	}
	if t.Kind == arrowconv.Money || t.Lossy() {
		return number(builder, t.Scale), true
	}
	spelt, err := arrowconv.Print(column, value, text)
	isText := t.Kind == arrowconv.Text || t.Kind == arrowconv.Printed || t.Kind == arrowconv.JSONB
	// DuckDB spells the years before Christ in another way.
	if err != nil || duck.HasPlaceholder(spelt) || !isText && strings.HasSuffix(spelt, " BC") {
		return "", false
	}
	return spelt, true
}

// number spells the quantity in a builder, whose text at the source is not the lake's number.
func number(builder *arrowconv.Builder, scale uint8) string {
	record := builder.Record()
	defer record.Release()
	if decimals, ok := record.Column(0).(*array.Decimal128); ok {
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
		return new(big.Rat).SetFrac(decimals.Value(0).BigInt(), unit).FloatString(int(scale))
	}
	return record.Column(0).ValueStr(0)
}
