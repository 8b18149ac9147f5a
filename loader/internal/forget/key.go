package forget

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/loader/internal/recast"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// key is the columns by which an original names its row, as in (id, part)=(1, a). It has none for a table without a key.
type key struct {
	record  state.Record
	columns []int
}

func keyOf(r state.Record) key { return key{r, r.NamingColumns()} }

// prefix is what comes before the values.
func (k key) prefix() string {
	names := make([]string, len(k.columns))
	for i, column := range k.columns {
		names[i] = pg.Show(k.record.SourceName(column))
	}
	return "(" + strings.Join(names, ", ") + ")=("
}

// print returns the text of the values, from an expression for each of the table's own columns. It is NULL if one of them is.
func (k key) print(values []string) string {
	texts := make([]string, len(k.columns))
	for i, column := range k.columns {
		c := k.record.Columns[column]
		texts[i] = recast.Print("("+cmp.Or(values[column], "NULL")+")::"+c.Lake().Type, c.HeldType())
	}
	return "(" + cmp.Or(strings.Join(texts, " || ', ' || "), "NULL") + ")::VARCHAR"
}

// parse is the reverse of print, for a text that Postgres has printed. A value is NULL if it cannot be read, as when another
// one has a comma. The columns outside the key get "".
func (k key) parse(text string) (values []string) {
	values = make([]string, len(ownOf(k.record)))
	for i, column := range k.columns {
		part := text
		if n := len(k.columns); n > 1 {
			part = fmt.Sprintf("if(len(string_split(%[1]s, ', ')) = %[2]d, string_split(%[1]s, ', ')[%[3]d], NULL)", text, n, i+1)
		}
		switch t := k.record.Columns[column].HeldType(); t.SQL() {
		case "VARCHAR":
			values[column] = part
		case "BLOB":
			values[column] = duck.Fill(`try(unhex(regexp_replace($, '^\\x', '')))`, part)
		default:
			values[column] = recast.Exact(part, arrowconv.Type{Kind: arrowconv.Printed}, t)
		}
	}
	return values
}
