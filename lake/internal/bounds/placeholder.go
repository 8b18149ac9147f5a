package bounds

import (
	"slices"
	"strings"
)

// placeholders are the words that DuckLake replaces in the SQL of a commit and of a reader's search for files.
var placeholders = []string{
	"{AUTHOR}",
	"{COMMIT_EXTRA_INFO}",
	"{COMMIT_MESSAGE}",
	"{DATA_PATH}",
	"{METADATA_CATALOG}",
	"{METADATA_CATALOG_NAME_IDENTIFIER}",
	"{METADATA_CATALOG_NAME_LITERAL}",
	"{METADATA_PATH}",
	"{METADATA_SCHEMA_ESCAPED}",
	"{METADATA_SCHEMA_NAME_LITERAL}",
	"{NEXT_CATALOG_ID}",
	"{NEXT_FILE_ID}",
	"{SCHEMA_VERSION}",
	"{SNAPSHOT_ID}",
}

// HasPlaceholder reports whether DuckLake would substitute part of s inside a commit's SQL. Such a string cannot
// serve as a name or a column default.
func HasPlaceholder(s string) bool {
	return slices.ContainsFunc(placeholders, func(word string) bool { return strings.Contains(s, word) })
}

func startsWithPlaceholder(s string) bool {
	return slices.ContainsFunc(placeholders, func(word string) bool { return strings.HasPrefix(s, word) })
}

// BreakPlaceholders puts a space after the opening brace of each placeholder, for a text that need not stay exact.
func BreakPlaceholders(s string) string {
	for _, word := range placeholders {
		s = strings.ReplaceAll(s, word, "{ "+word[1:])
	}
	return s
}
