package config

import (
	"testing"
	"time"
)

func TestByteSize(t *testing.T) {
	for text, want := range map[string]byteSize{
		"512MB": 512 << 20, "512 MiB": 512 << 20, " 512m\r": 512 << 20, "1g": 1 << 30, "1.5GB": 3 << 29, "2Gi": 2 << 30,
		"1 TB": 1 << 40, "300000kB": 300000 << 10, "268435456": 1 << 28, "7B": 7,
		"": 0, "0": 0, "-1g": 0, "1e9": 0, "GB": 0, "1 gallon": 0, "1,5g": 0, "9999999999t": 0,
	} {
		if got, ok := parseSize(text); got != want || ok == (want == 0) {
			t.Errorf("%q gives %d, %v; want %d", text, got, ok, want)
		}
	}
}

func TestDurationSpellings(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"30s": 30 * time.Second, "1h30m": 90 * time.Minute, "1 hour 30 min": 90 * time.Minute, "1.5H": 90 * time.Minute, "250ms": 250 * time.Millisecond,
		"7d": 7 * day, "2 Weeks": 14 * day, "1d12h": 36 * time.Hour, "-1s": -time.Second, "5 MIN": 5 * time.Minute,
		"30": 0, "1M": 0, "1 month": 0, "": 0, "d": 0, "1,5h": 0, "99999999999d": 0,
	} {
		if got, ok := parseDuration(text); got != want || ok == (want == 0) {
			t.Errorf("%q gives %v, %v; want %v", text, got, ok, want)
		}
	}
}
