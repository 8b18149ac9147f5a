package pgcatalog

import (
	"fmt"
	"regexp"
	"strings"
)

// scan is a query with which DuckDB reads one of the catalog's tables.
type scan struct {
	// table is the name without "ducklake_", columns are separated by spaces, and filter is a condition or "".
	table, columns, filter string
}

// scanText also matches the range of all blocks, which DuckDB adds for a table that has been vacuumed or analyzed.
var scanText = regexp.MustCompile(`(?s)^COPY \(SELECT ("\w+"(?:, "\w+")*) FROM ("(?:[^"]|"")*")\."ducklake_(\w+)" ` +
	`(?:WHERE (?:ctid BETWEEN '\(0,0\)'::tid AND '\(4294967295,0\)'::tid(?: AND )?)?(|".*))?\) TO STDOUT \(FORMAT "binary"\);$`)

var unquoted = strings.NewReplacer(`"`, "", ",", "")

// parseScan returns the scan in a query, and the quoted schema of its table.
func parseScan(query string) (s scan, schema string, ok bool) {
	match := scanText.FindStringSubmatch(query)
	if match == nil {
		return scan{}, "", false
	}
	return scan{table: match[3], columns: unquoted.Replace(match[1]), filter: match[4]}, match[2], true
}

// text returns a query with the same answer as that which the scan was parsed from.
func (s scan) text(schema string) string {
	where := ""
	if s.filter != "" {
		where = "WHERE " + s.filter
	}
	return fmt.Sprintf(`COPY (SELECT "%s" FROM %s."ducklake_%s" %s) TO STDOUT (FORMAT "binary");`,
		strings.ReplaceAll(s.columns, " ", `", "`), schema, s.table, where)
}

// These filters stand for those with any id of a lake table, and of a snapshot.
const (
	ofTable    = `"table_id" = '?'`
	bySnapshot = `"begin_snapshot" <= '?'`
	ofTableBy  = ofTable + " AND " + bySnapshot
)

// of returns a scan whose filter is ofTable, for one lake table.
func (s scan) of(id string) scan {
	s.filter = strings.Replace(s.filter, "?", id, 1)
	return s
}

var filterID = regexp.MustCompile(`("table_id" = |"begin_snapshot" <= )'\d+'`)

// companions returns the scans of the first series that has s, for the same lake table and snapshot. It leaves out those
// that need an id which s lacks.
func (s scan) companions() (scans []scan) {
	var ids []string
	s.filter = filterID.ReplaceAllStringFunc(s.filter, func(term string) string {
		general := filterID.ReplaceAllString(term, "$1'?'")
		ids = append(ids, general, term)
		return general
	})
	withIDs := strings.NewReplacer(ids...)
	for _, other := range seriesOf(s) {
		other.filter = withIDs.Replace(other.filter)
		if !strings.Contains(other.filter, "?") {
			scans = append(scans, other)
		}
	}
	return scans
}
