package pgcatalog

import (
	"crypto/rand"
	"regexp"
)

// DuckDB passes on only the text of a server's error, in the server's language and among excerpts of statements that
// hold users' values. So the relay starts each message with its SQLSTATE, under a word that no value can hold.
var (
	stampWord = rand.Text()
	stamps    = regexp.MustCompile(`\[` + stampWord + ` (\w{5})\] `)
)

// Lost is the SQLSTATE of the errors that the relay itself sends to DuckDB.
const Lost = "08006"

func stamp(code, message string) string { return "[" + stampWord + " " + code + "] " + message }

// Refusal finds the error of the server or the relay in the text of one of DuckDB's. It returns the SQLSTATE and the
// text that follows, or two empty strings.
func Refusal(text string) (code, message string) {
	at := stamps.FindStringSubmatchIndex(text)
	if at == nil {
		return "", ""
	}
	return text[at[2]:at[3]], Unstamp(text[at[1]:])
}

// Unstamp removes what the relay has added for Refusal.
func Unstamp(text string) string { return stamps.ReplaceAllString(text, "") }
