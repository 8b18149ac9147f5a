package pgcatalog

import (
	"regexp"
	"slices"
	"strings"
)

// keptBytes limits the answers that are kept for one transaction.
const keptBytes = 8 << 20

// reads is what a transaction that has not written yet has asked, and been told.
type reads struct {
	// answers is by the text of the query, and bytes is the size of both.
	answers map[string][]byte
	bytes   int
	// table is the id in the last query that had one, and patterns holds those of the queries since it first came.
	table    string
	patterns []string
}

// keeper returns the function that keeps a query's answer. When there is no room, the older ones go.
func (r *reads) keeper(query string) func(messages []byte) {
	return func(messages []byte) {
		size := len(query) + len(messages)
		if r.bytes+size > keptBytes {
			clear(r.answers)
			r.bytes = 0
		}
		r.answers[query] = messages
		r.bytes += size
	}
}

// foresee notes a query, and returns those that are likely to follow. A wrong guess costs the server a little work.
func (r *reads) foresee(query string) (next []string) {
	pattern, table := patternOf(query)
	switch {
	case table == "":
	case table != r.table:
		if len(r.patterns) > 0 && r.patterns[0] == pattern {
			for _, followed := range r.patterns[1:] {
				next = append(next, strings.ReplaceAll(followed, anyTable, table))
			}
		}
		r.table = table
		r.patterns = []string{pattern}
	case !slices.Contains(r.patterns, pattern):
		r.patterns = append(r.patterns, pattern)
	}
	return next
}

// anyTable stands for a table's id in a pattern. No query can hold it.
const anyTable = "\x00"

var tableID = regexp.MustCompile(`(\btable_id"? = '?|'ducklake_inlined_delete_)(\d+)`)

// patternOf returns a query with anyTable in the place of the lake table that it is about, and that table's id, or "".
func patternOf(query string) (pattern, table string) {
	match := tableID.FindStringSubmatch(query)
	if match == nil {
		return query, ""
	}
	return tableID.ReplaceAllString(query, "${1}"+anyTable), match[2]
}
