package loader

import (
	"regexp"
	"strings"
)

// caseStep is one SQL statement or one directive of a case. testdata/README.md describes the format.
type caseStep struct {
	line int
	// directive is the word after @, or "" for a statement.
	directive string
	// text is the statement, or the rest of the directive's line.
	text string
	// lines holds the data of a COPY, or the rows that @query expects.
	lines []string
}

var (
	// sqlToken matches a piece of SQL in which no semicolon ends the statement, or else one character.
	sqlToken = regexp.MustCompile(`^(?s:--[^\n]*|[eE]'(?:[^'\\]|''|\\.)*'|'[^']*'|"[^"]*"|\$\w*\$|\w+|.)`)
	copyIn   = regexp.MustCompile(`(?is)^copy\b.*\bfrom stdin\b`)
)

// parseCase splits a case as psql would, so that each statement outside BEGIN is a transaction of its own.
func parseCase(text string) []caseStep {
	var steps []caseStep
	for rest := strings.TrimSpace(text); rest != ""; rest = strings.TrimSpace(rest) {
		step := caseStep{line: 1 + strings.Count(strings.TrimSpace(text), "\n") - strings.Count(rest, "\n")}
		if !strings.HasPrefix(rest, "--") {
			step.text, rest = cutStatement(rest)
			if copyIn.MatchString(step.text) {
				var data string
				data, rest, _ = strings.Cut(rest, "\n\\.")
				step.lines = strings.Split(data, "\n")[1:]
			}
			steps = append(steps, step)
			continue
		}
		var comment string
		comment, rest, _ = strings.Cut(rest, "\n")
		if row, ok := strings.CutPrefix(comment, "-- = "); ok {
			steps[len(steps)-1].lines = append(steps[len(steps)-1].lines, row)
		} else if directive, ok := strings.CutPrefix(comment, "-- @"); ok {
			step.directive, step.text, _ = strings.Cut(directive, " ")
			steps = append(steps, step)
		}
	}
	return steps
}

func cutStatement(text string) (statement, rest string) {
	for rest = text; rest != ""; {
		token := sqlToken.FindString(rest)
		rest = rest[len(token):]
		if token == ";" {
			break
		}
		if len(token) > 1 && token[0] == '$' {
			_, rest, _ = strings.Cut(rest, token)
		}
	}
	return text[:len(text)-len(rest)], rest
}
