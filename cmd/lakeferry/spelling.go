package main

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

// respelled is a flag that takes more spellings than pflag's own type does.
type respelled struct {
	pflag.Value
	respell func(string) string
}

func (r respelled) Set(text string) error { return r.Value.Set(r.respell(strings.TrimSpace(text))) }

// widenSpellings lets a flag take its value as people type it.
func widenSpellings(flag *pflag.Flag) {
	switch kindOf(flag) {
	case config.Bool:
		flag.Value = respelled{flag.Value, respellBool}
	case config.Duration:
		flag.Value = respelled{flag.Value, respellDuration}
		if flag.DefValue == "0s" {
			flag.DefValue = "0" // which --help leaves out
		}
	case config.Path:
		flag.Value = respelled{flag.Value, config.ExpandHome}
	}
}

// kindOf goes by a flag's type, and for a text by the placeholder in its usage.
func kindOf(flag *pflag.Flag) config.Kind {
	placeholder, _ := pflag.UnquoteUsage(flag)
	_, isList := flag.Value.(pflag.SliceValue)
	switch kind := flag.Value.Type(); {
	case kind == "bool":
		return config.Bool
	case kind == "int" || kind == "int64":
		return config.Integer
	case kind == "duration":
		return config.Duration
	case kind == "size":
		return config.Size
	case strings.Contains(kind, "|"):
		return config.Choice
	case isList && placeholder == "patterns":
		return config.Patterns
	case isList:
		return config.List
	case placeholder == "file" || placeholder == "folder":
		return config.Path
	case placeholder == "location":
		return config.Location
	}
	return config.Text
}

func respellBool(text string) string {
	text = strings.ToLower(text)
	return cmp.Or(map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}[text], text)
}

var (
	durationPart  = regexp.MustCompile(`^(\d+(?:\.\d+)?) *([a-z]+) *`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour, "days": 24 * time.Hour,
		"w": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour, "weeks": 7 * 24 * time.Hour,
	}
)

// respellDuration turns 7d or "1 hour 30 min" into Go's form. It leaves a bare number, and 1M, which may be a month,
// for the flag to refuse.
func respellDuration(text string) string {
	var total float64
	for rest := strings.ToLower(text); rest != ""; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || durationUnits[part[2]] == 0 || part[2] == "m" && strings.Contains(text, "M") {
			return text
		}
		number, _ := strconv.ParseFloat(part[1], 64) // at worst it is infinite
		total += number * float64(durationUnits[part[2]])
		rest = rest[len(part[0]):]
	}
	if text == "" || total >= math.MaxInt64 {
		return text
	}
	return time.Duration(math.Round(total)).String()
}
