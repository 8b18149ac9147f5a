package config

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?$`)

// ParseSize reads a number of bytes. Every unit is a power of 1024, as in Postgres, so 512MB equals 512 MiB.
func ParseSize(text string) (int64, bool) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, false
	}
	size, err := strconv.ParseFloat(match[1], 64)
	size = math.Ldexp(size, 10*slices.Index([]string{"", "k", "m", "g", "t"}, match[2]))
	if err != nil || size < 1 || size >= math.MaxInt64 {
		return 0, false
	}
	return int64(size), true
}
