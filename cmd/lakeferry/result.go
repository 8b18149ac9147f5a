package main

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/lakeferry/lakeferry/lake/query"
	"github.com/lakeferry/lakeferry/loader"
)

// tableRows bounds the table format, which must hold its rows to measure them. CSV and JSON stream.
const tableRows = 1000

var numberType = regexp.MustCompile(`^(U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|DECIMAL(\(\d+, ?\d+\))?)$`)

func numberColumns(columns []query.Column) []bool {
	numbers := make([]bool, len(columns))
	for i, column := range columns {
		numbers[i] = numberType.MatchString(column.Type)
	}
	return numbers
}

func writeTable(w *bufio.Writer, rows *query.Rows) (note string, err error) {
	var header table.Row
	var numeric []int
	for i, column := range rows.Columns() {
		header = append(header, printable(column.Name))
		if numberType.MatchString(column.Type) {
			numeric = append(numeric, i)
		}
	}
	out := newTable(header, numeric...)
	for rows.Next() {
		if out.Length() == tableRows {
			note = fmt.Sprintf("these are the first %d rows; --format csv and --format json print all", tableRows)
			break
		}
		var row table.Row
		for _, value := range rows.Values() {
			row = append(row, tableCell(value))
		}
		out.AppendRow(row)
	}
	if err := rows.Err(); err != nil {
		return "", err
	}
	_, err = fmt.Fprintln(w, out.Render())
	return note, err
}

func tableCell(value sql.NullString) string {
	switch {
	case !value.Valid:
		return "NULL"
	case value.String == "NULL":
		return `"NULL"`
	}
	return printable(value.String)
}

type csvOptions struct{ raw, terminal bool }

// writeCSV prints NULL as nothing and the empty string as "", as Postgres does. encoding/csv cannot tell them apart.
func writeCSV(w *bufio.Writer, rows *query.Rows, options csvOptions) (note string, err error) {
	var line []byte
	marked := 0
	writeLine := func(values []sql.NullString, numbers []bool) error {
		line = line[:0]
		for i, value := range values {
			if i > 0 {
				line = append(line, ',')
			}
			if !value.Valid {
				continue
			}
			field := value.String
			if !options.raw && !numbers[i] && looksLikeFormula(field) {
				field = "'" + field
				marked++
			}
			if options.terminal {
				field = printable(field)
			}
			line = appendCSVField(line, field)
		}
		line = append(line, '\n')
		_, err := w.Write(line)
		return err
	}

	var header []sql.NullString
	for _, column := range rows.Columns() {
		header = append(header, sql.NullString{String: column.Name, Valid: true})
	}
	numbers := numberColumns(rows.Columns())
	for err = writeLine(header, make([]bool, len(header))); err == nil && rows.Next(); {
		err = writeLine(rows.Values(), numbers)
	}
	if err != nil {
		return "", err
	}
	if marked > 0 {
		note = english.Plural(marked, "value", "") + " got a leading ' to stay text in a spreadsheet; --raw leaves it out"
	}
	return note, rows.Err()
}

func looksLikeFormula(field string) bool {
	return field != "" && strings.IndexByte("=+-@\t\r", field[0]) >= 0
}

// byteSet is for short texts, on which strings.ContainsAny spends most of its time getting ready.
type byteSet [256]bool

func newByteSet(has func(b byte) bool) *byteSet {
	var set byteSet
	for b := range set {
		set[b] = has(byte(b))
	}
	return &set
}

func (s *byteSet) anyIn(text string) bool {
	for i := range len(text) {
		if s[text[i]] {
			return true
		}
	}
	return false
}

var (
	quotedInCSV = newByteSet(func(b byte) bool { return strings.IndexByte("\",\r\n", b) >= 0 })
	// oddInJSON holds the bytes that jsonText may not leave as they are.
	oddInJSON = newByteSet(func(b byte) bool { return b < ' ' || b > '~' || strings.IndexByte(`"\<>&`, b) >= 0 })
)

func appendCSVField(line []byte, field string) []byte {
	if field != "" && !quotedInCSV.anyIn(field) {
		return append(line, field...)
	}
	line = append(line, '"')
	line = append(line, strings.ReplaceAll(field, `"`, `""`)...)
	return append(line, '"')
}

// writeJSON prints an array of objects. It leaves the array open on failure, so that part cannot pass for the whole.
func writeJSON(w *bufio.Writer, rows *query.Rows) error {
	if err := writeOpenArray(w, rows); err != nil {
		return err
	}
	_, err := w.WriteString("\n]\n")
	return err
}

// writeObject prints the result for --json. The status comes last, because a query can fail after its first rows.
func writeObject(ctx context.Context, w *bufio.Writer, rows *query.Rows) error {
	fmt.Fprintf(w, `{"columns":%s,"rows":`, jsonText(rows.Columns()))
	if err := writeOpenArray(w, rows); err != nil {
		fmt.Fprintf(w, "\n],\"status\":\"failed\",\"error\":%s}\n", jsonText(*asFailure(ctx, err)))
		return err
	}
	_, err := w.WriteString("\n],\"status\":\"ok\"}\n")
	return err
}

func writeOpenArray(w *bufio.Writer, rows *query.Rows) error {
	columns := rows.Columns()
	keys := jsonKeys(columns)
	numbers := numberColumns(columns)
	if err := w.WriteByte('['); err != nil {
		return err
	}
	var line []byte
	separator := "\n"
	for rows.Next() {
		line = append(append(line, separator...), '{')
		for i, value := range rows.Values() {
			if i > 0 {
				line = append(line, ',')
			}
			line = append(append(line, keys[i]...), ':')
			switch {
			case !value.Valid:
				line = append(line, "null"...)
			case columns[i].Type == "BOOLEAN", numbers[i] && isJSONNumber(value.String):
				line = append(line, value.String...)
			case !oddInJSON.anyIn(value.String):
				line = append(append(append(line, '"'), value.String...), '"')
			default:
				line = append(line, jsonText(value.String)...)
			}
		}
		line = append(line, '}')
		if _, err := w.Write(line); err != nil {
			return err
		}
		line = line[:0]
		separator = ",\n"
	}
	return rows.Err()
}

// isJSONNumber takes a number as DuckDB prints it, which may also be nan, inf, or a fraction with nothing before its point.
func isJSONNumber(number string) bool {
	digits := strings.TrimPrefix(number, "-")
	return digits != "" && digits[0] >= '0' && digits[0] <= '9'
}

// jsonKeys numbers a repeated column name, because most readers keep only one value per key.
func jsonKeys(columns []query.Column) []string {
	var keys []string
	for _, column := range columns {
		key := jsonText(column.Name)
		for n := 1; slices.Contains(keys, key); n++ {
			key = jsonText(fmt.Sprintf("%s_%d", column.Name, n))
		}
		keys = append(keys, key)
	}
	return keys
}

func jsonText[T string | []query.Column | loader.Error](value T) string {
	quoted, _ := json.Marshal(value) // These can all be encoded.
	return escapeJSON(string(quoted))
}
