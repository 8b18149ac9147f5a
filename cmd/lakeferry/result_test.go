package main

import (
	"encoding/json"
	"testing"
)

func TestOnlyPlainTextIsPrintedInJSONAsItIs(t *testing.T) {
	for b := range 256 {
		text := string([]byte{'a', byte(b)})
		if plain := jsonText(text) == `"`+text+`"`; plain == oddInJSON.anyIn(text) {
			t.Errorf("%q is plain: %t", text, plain)
		}
	}
}

func TestOnlyValidNumbersArePrintedInJSONAsTheyAre(t *testing.T) {
	for _, number := range []string{"0", "-0.0", "-12", "1.50", "1e+20", "5e-324", ".5", "-.5", "nan", "-nan", "inf", "-inf"} {
		if isJSONNumber(number) != json.Valid([]byte(number)) {
			t.Errorf("%s is a number: %t", number, isJSONNumber(number))
		}
	}
}
