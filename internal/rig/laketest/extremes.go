package laketest

import (
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/lake"
)

// extremes holds, for each type that a mirror can have, values that an ordinary one would not stand in for.
var extremes = []struct{ kind, values string }{
	{"BOOLEAN", "true|false"},
	{"SMALLINT", "-32768|32767"},
	{"INTEGER", "-2147483648|2147483647"},
	{"BIGINT", "-9223372036854775808|9223372036854775807"},
	{"UINTEGER", "0|4294967295"},
	{"FLOAT", "nan|-nan|inf|-inf|0|-0.0|1e-45|3.4028235e38"},
	{"DOUBLE", "nan|-nan|inf|-inf|0|-0.0|5e-324|1.7976931348623157e308|1.5"},
	{"DECIMAL(1,1)", "0.9|-0.9"},
	{"DECIMAL(2,0)", "99|-99"},
	{"DECIMAL(3,1)", "99.9|-99.9|0"},
	{"DECIMAL(9,2)", "9999999.99|-9999999.99|0"},
	{"DECIMAL(18,0)", "999999999999999999|-999999999999999999|1"},
	{"DECIMAL(38,9)", "99999999999999999999999999999.999999999|-99999999999999999999999999999.999999999|0.000000001"},
	{"DECIMAL(38,38)", "0.99999999999999999999999999999999999999|0"},
	{"DATE", "infinity|-infinity|4714-11-24 (BC)|5874897-12-31|2030-01-31"},
	{"TIME", "00:00:00|23:59:59.999999|24:00:00"},
	{"TIMESTAMP", "infinity|-infinity|4714-11-24 (BC) 00:00:00|294247-01-10 04:00:54.775806|9999-12-31 23:59:59|1969-12-31 23:59:59.999999"},
	{"TIMESTAMPTZ", "infinity|-infinity|4714-11-24 (BC) 00:00:00+00|287395-12-31 23:59:59.999999+00|9999-12-31 23:59:59+00"},
	{"UUID", "00000000-0000-0000-0000-000000000000|ffffffff-ffff-ffff-ffff-ffffffffffff|80000000-0000-4000-8000-000000000001"},
	{"BLOB", `|\x00|` + strings.Repeat(`\xFF`, 300)},
	{"VARCHAR", "|a|{DATA_PATH}|" + strings.Repeat("語", 300) + "|" + strings.Repeat("\U0010FFFF", 100)},
	{"JSON", `null|{"a": [1, 2.50]}`},
}

// ExtremeRows returns a query with an id, and for each type a column of its extremes and NULL, and one of lists of those.
func ExtremeRows(rows int) (query string, columns []lake.Column) {
	values := []string{"id"}
	columns = []lake.Column{{Name: "id", Type: "BIGINT"}}
	for _, e := range extremes {
		all := fmt.Sprintf("string_split('%s', '|')::%s[]", e.values, e.kind)
		n := strings.Count(e.values, "|") + 2
		values = append(values, fmt.Sprintf(`(%s)[id %% %d + 1] AS "%s"`, all, n, e.kind),
			fmt.Sprintf(`CASE id %% 3 WHEN 0 THEN list_append(%s, NULL) WHEN 1 THEN [] END AS "%s[]"`, all, e.kind))
		columns = append(columns, lake.Column{Name: e.kind, Type: e.kind}, lake.Column{Name: e.kind + "[]", Type: e.kind + "[]"})
	}
	return fmt.Sprintf("SELECT %s FROM range(%d) r(id)", strings.Join(values, ", "), rows), columns
}
