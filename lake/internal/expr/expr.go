// Package expr builds the SQL expressions that convert a value for a file format. They have $ for their operand.
package expr

import (
	"fmt"
	"strings"
)

// Fill puts an operand into an expression.
func Fill(expression, operand string) string { return strings.ReplaceAll(expression, "$", operand) }

// OverElements turns the expression for a value into one for a list of such values.
func OverElements(expression string) string {
	if expression == "$" {
		return expression
	}
	return "list_transform($, lambda e: " + Fill(expression, "e") + ")"
}

// VortexDecimal returns the expression that makes a decimal safe for Vortex, or false for another type. Only from three
// digits on do DuckDB and Vortex keep a decimal in integers of the same width.
func VortexDecimal(columnType string) (string, bool) {
	const leastDigits = 3
	var precision, scale int
	if _, err := fmt.Sscanf(columnType+"\n", "DECIMAL(%d,%d)\n", &precision, &scale); err != nil {
		return "", false
	}
	if precision >= leastDigits {
		return "$", true
	}
	return fmt.Sprintf("$::DECIMAL(%d,%d)", leastDigits, scale), true
}
