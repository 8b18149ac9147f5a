package main

import (
	"testing"
	"time"
)

func TestParseInstant(t *testing.T) {
	now := time.Date(2030, 1, 31, 12, 0, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"2030-01-31":                       "2030-01-30T22:00:00Z",
		"2030-01-31 09:30":                 "2030-01-31T07:30:00Z",
		"2030-01-31T09:30:01Z":             "2030-01-31T09:30:01Z",
		"2030-01-31 09:30:01.000005+00":    "2030-01-31T09:30:01.000005Z",
		"2030-01-31 09:30:01.250000-05:30": "2030-01-31T15:00:01.25Z",
		"90m ago":                          "2030-01-31T08:30:00Z",
		"1w ago":                           "2030-01-24T10:00:00Z",
	} {
		if got, ok := parseInstant(text, now); !ok || got.time.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q: got %v, want %s", text, got.time, want)
		}
	}
	for _, text := range []string{"", "-1", "1.5", "yesterday", "2030-02-30", "2030-01-31-05", "2h", "0001-01-01T00:00Z"} {
		if got, ok := parseInstant(text, now); ok {
			t.Errorf("%q was taken for %+v", text, got)
		}
	}
}
