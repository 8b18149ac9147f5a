package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
)

// steersTerminal is true of the characters that move the cursor, start an escape sequence or reorder a line.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || (r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r))
}

// printable writes control characters and invalid UTF-8 as Go escapes, such as \n and \x1b.
func printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; steersTerminal(r) || (r == utf8.RuneError && size == 1) {
			out.WriteString(strings.Trim(strconv.Quote(char), `"`))
		} else {
			out.WriteString(char)
		}
		text = text[size:]
	}
	return out.String()
}

// oneLine joins the lines of a message, as drivers' errors often have several.
func oneLine(message string) string {
	var lines []string
	for line := range strings.Lines(message) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return printable(strings.Join(lines, " "))
}

// escapeJSON escapes the control characters that JSON allows bare. The document means the same afterwards.
func escapeJSON(document string) string {
	allowedBare := func(r rune) bool { return r >= ' ' && steersTerminal(r) }
	if !strings.ContainsFunc(document, allowedBare) {
		return document
	}
	var out strings.Builder
	for _, r := range document {
		if allowedBare(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// shorten makes a name printable and at most width cells wide. It cuts the middle, as similar names differ at the end.
func shorten(name string, width int) string {
	name = printable(name)
	full := runewidth.StringWidth(name)
	if full <= width {
		return name
	}
	tail := (width - 1) / 2
	return runewidth.Truncate(name, width-tail, "…") + runewidth.TruncateLeft(name, full-tail, "")
}
