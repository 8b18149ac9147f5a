package pgcatalog

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// keptBytes limits the answers that are kept for one transaction.
const keptBytes = 8 << 20

// manyNew is the number of new tables after which a commit is likely to have more.
const manyNew = 3

// reads is what a transaction that has not written yet has asked, and been told.
type reads struct {
	// answers is by the text of the query, and bytes is the size of both.
	answers map[string][]byte
	bytes   int
	// table is the id in the last query that had one, and patterns holds those of the queries since it first came.
	table    string
	patterns []string
	// expected holds the queries about that table that have not been sent yet.
	expected []string
	// bare counts the tables just before it that have no statistics, and so are new.
	bare int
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

// take notes a query. It returns the text under which its answer is kept, and the queries to ask the server, of which that is the
// last. The others are likely to follow, and a wrong guess costs the server a little work.
func (r *reads) take(query string) (text string, ask []string) {
	s, schema, isScan := parseScan(query)
	if isScan {
		query = s.text(schema)
	}
	r.learn(query, schema)
	if _, known := r.answers[query]; known {
		return query, nil
	}
	likely := s.companions()
	if r.bare >= manyNew && (s == tableStatistics.of(r.table) || s == columnStatistics.of(r.table)) {
		likely = append(likely, statisticsAround(r.table)...)
	}
	for _, other := range likely {
		r.expected = append(r.expected, other.text(schema))
	}
	for _, other := range r.expected {
		if _, known := r.answers[other]; !known && other != query && !slices.Contains(ask, other) {
			ask = append(ask, other)
		}
	}
	r.expected = nil
	return query, append(ask, query)
}

// noteTable is called with the first query about each table, and counts those in a row that have had no statistics.
func (r *reads) noteTable(schema string) {
	if bytes.HasSuffix(r.answers[tableStatistics.of(r.table).text(schema)], completed("COPY 0")) {
		r.bare++
	} else {
		r.bare = 0
	}
}

// statisticsAround returns the scans for some tables with ids like that of one. A commit numbers its new tables one after the
// other, and then asks for the statistics of each, in no order.
func statisticsAround(table string) (scans []scan) {
	const tables = 32
	id, _ := strconv.Atoi(table) // it has only digits
	for i := range tables {
		other := strconv.Itoa(id - id%tables + i)
		scans = append(scans, tableStatistics.of(other), columnStatistics.of(other))
	}
	return scans
}

// learn expects of a table the queries that the last one has had, if both begin alike.
func (r *reads) learn(query, schema string) {
	pattern, table := patternOf(query)
	switch {
	case table == "":
	case table != r.table:
		r.noteTable(schema)
		r.expected = nil
		if len(r.patterns) > 0 && r.patterns[0] == pattern {
			for _, followed := range r.patterns[1:] {
				r.expected = append(r.expected, strings.ReplaceAll(followed, anyTable, table))
			}
		}
		r.table = table
		r.patterns = []string{pattern}
	case !slices.Contains(r.patterns, pattern):
		r.patterns = append(r.patterns, pattern)
	}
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
