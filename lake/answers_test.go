package lake

import "testing"

// inLake runs statements that name lake tables.
func inLake(t *testing.T, l *Lake, statements ...string) {
	t.Helper()
	if err := l.Exec(t.Context(), statements...); err != nil {
		t.Fatal(err)
	}
}

func answer(t *testing.T, l *Lake, query string) string {
	t.Helper()
	var text string
	if err := l.Each(t.Context(), "SELECT coalesce(("+query+")::VARCHAR, 'NULL')", []any{&text}, func() {}); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return text
}

func wantAnswer(t *testing.T, l *Lake, query, want string) {
	t.Helper()
	if got := answer(t, l, query); got != want {
		t.Errorf("%s: got %s, want %s", query, got, want)
	}
}

func contents(table string) string { return "SELECT list(r ORDER BY r) FROM (FROM " + table + ") r" }

func liveFiles(table string) string {
	return "SELECT count(*) FROM ducklake_list_files('lake', '" + table + "')"
}
