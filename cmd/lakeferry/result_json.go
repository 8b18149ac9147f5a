package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/lake/query"
	"github.com/lakeferry/lakeferry/loader"
)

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
			case columns[i].Type == "BOOLEAN", numbers[i] && json.Valid([]byte(value.String)):
				line = append(line, value.String...)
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
