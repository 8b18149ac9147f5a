package oracle

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// pairQuantities has the columns that the lake holds as numbers compared with those numbers, and pairs each one whose
// number leaves something out with its companion. further holds the lake's columns after the table's own.
func pairQuantities(columns []column, further []lakeColumn, unchecked []string) ([]column, error) {
	var companions []column
	for i, c := range columns {
		if !strings.HasPrefix(c.lakeType, "DECIMAL") && !c.widened() {
			continue
		}
		if c.base == "interval" || c.widened() {
			switch {
			case len(further) > 0 && strings.HasPrefix(further[0].lakeName, c.lakeName+"__text") && further[0].lakeType == "VARCHAR":
				c.lakeColumn = further[0]
				companions = append(companions, c)
				further = further[1:]
			case !slices.Contains(unchecked, c.name): // a masked column has none
				return nil, fmt.Errorf("column %q lacks its companion among %v", c.name, further)
			}
		}
		columns[i].countAsNumber()
	}
	if len(further) > 0 {
		return nil, fmt.Errorf("the source has %d columns, and the lake also has %.300s", len(columns), fmt.Sprint(further))
	}
	return append(columns, companions...), nil
}

func (c column) widened() bool {
	return strings.HasPrefix(c.lakeType, "DOUBLE") && (c.base == "numeric" || c.base == "interval")
}

// numbers holds the numeric that a value $ of each quantity stands for. An interval's epoch gives a year 5.25 days more
// than a comparison does.
var numbers = map[string]string{
	"numeric":  "$::numeric",
	"money":    "$::money::numeric",
	"interval": "extract(epoch FROM $) - CASE WHEN isfinite($) THEN extract(year FROM $) * 453600 ELSE 0 END",
}

func (c *column) countAsNumber() {
	if c.base == "numeric" && !c.widened() {
		return
	}
	if !strings.HasSuffix(c.lakeType, "[]") {
		c.value = strings.ReplaceAll(numbers[c.base], "$", c.value)
		c.sourceType = "numeric"
		return
	}
	c.value = fmt.Sprintf("CASE WHEN %[1]s IS NOT NULL THEN ARRAY(SELECT %[2]s FROM (SELECT unnest(%[1]s)) elements (e)) END",
		c.value, strings.ReplaceAll(numbers[c.base], "$", "e"))
	c.sourceType = "numeric[]"
}

var finiteNumber = regexp.MustCompile(`-?[\d.]+`)

// nearestDoubles replaces each number in a text with the double that is nearest to it.
func nearestDoubles(text string) string {
	return finiteNumber.ReplaceAllStringFunc(text, func(digits string) string {
		exact, ok := new(big.Rat).SetString(digits)
		if !ok {
			return digits
		}
		nearest, _ := exact.Float64()
		shortest := strconv.FormatFloat(nearest, 'e', -1, 64)
		return strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity", "-0e", "0e").Replace(shortest)
	})
}
