package source

import (
	"regexp"
	"slices"
	"strings"
)

const (
	stringPattern  = `'(?:[^']|'')*'`
	elementPattern = `(?:` + stringPattern + `|-?\d+)`
)

var (
	// sqlToken takes an IN with a list of plain constants for one token.
	sqlToken = regexp.MustCompile(`^(?is:\s+|e'(?:[^'\\]|''|\\.)*'|` + stringPattern + `|"(?:[^"]|"")+"|u&|` +
		`(?:not\s+)?in\s*\(\s*` + elementPattern + `(?:\s*,\s*` + elementPattern + `)*\s*\)|not\s+i?like\b|` +
		`[\pL_][\pL\pN_$]*|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|::|[-+*/<>=]*[~!@#%^&|?` + "`" + `][-+*/<>=~!@#%^&|?` + "`" + `]*|[-+*/<>=]*[*/<>=]|.)`)
	listElement    = regexp.MustCompile(elementPattern)
	membership     = regexp.MustCompile(`(?s)^(not )?in ?\(`)
	signedConstant = regexp.MustCompile(`^\s*\d[\d.]*(?:e[-+]?\d+)?\s*(?:[^\s\w.:]|\s\w|$)`)
	startsAsName   = regexp.MustCompile(`^[\pL_"]`)
)

var (
	// unqualifiable holds the words that stand for an operator or function whose schema cannot be written.
	unqualifiable = strings.Fields(`in between similar escape nullif overlaps substring overlay using natural operator u& => $`)
	// separators holds the tokens after which a new expression starts. The words are reserved, so none is a column's name.
	separators = strings.Fields(`, ( [ select distinct from where group and or not case when then else as`)
	// syntax holds the other words before a parenthesis that are not looked up on the search path.
	syntax = strings.Fields(`any all some array exists row coalesce greatest least cast extract trim position by zone varying`)
	// wordOperators gives the operator that some words stand for.
	wordOperators = map[string]string{"like": "~~", "ilike": "~~*", "not like": "!~~", "not ilike": "!~~*"}
)

// rank is how tightly an operator binds.
type rank int

const (
	comparing rank = iota
	matching
	otherOperator
	adding
	multiplying
	raising
	// operand is the rank of an expression that has had no operator yet.
	operand
)

func rankOf(operator string) rank {
	switch operator {
	case "=", "<", ">", "<=", ">=", "<>", "!=":
		return comparing
	case "+", "-":
		return adding
	case "*", "/", "%":
		return multiplying
	case "^":
		return raising
	}
	return otherOperator
}

// qualifier rewrites one query. All qualified operators bind alike, from the left. So an expression keeps its meaning
// only if none of its operators binds tighter than the one before it.
type qualifier struct {
	// previous is the last token that was not space, in lower case.
	previous string
	// ranks holds the rank of the last operator, for each bracket and CASE that is open.
	ranks []rank
}

// qualify puts pg_catalog before every function and operator of a query, so that it means under any search path that
// starts with pg_catalog what it means under that schema alone. It returns false if it cannot be sure of that, and for a
// query that calls a function of another schema.
func qualify(query string) (string, bool) {
	if strings.ContainsRune(query, 0) {
		return "", false
	}
	q := qualifier{previous: "(", ranks: []rank{operand}}
	var qualified strings.Builder
	for query != "" {
		token := sqlToken.FindString(query)
		query = query[len(token):]
		word := strings.Join(strings.Fields(strings.Map(lowerASCII, token)), " ")
		if word == "" {
			qualified.WriteString(token)
			continue
		}
		text, ok := q.rewrite(token, word, query)
		if !ok {
			return "", false
		}
		qualified.WriteString(text)
		q.previous = word
	}
	return qualified.String(), true
}

// OnlyBuiltIn reports whether a filter names nothing in a schema, and so no function that somebody could replace.
func OnlyBuiltIn(filter string) bool {
	for filter != "" {
		token := sqlToken.FindString(filter)
		// A comment or a dollar quote may hold what looks like the start of a text.
		if token == "." || token == "$" || isOperator(token) && (strings.Contains(token, "/*") || strings.Contains(token, "--") || strings.HasPrefix(filter, "--")) {
			return false
		}
		filter = filter[len(token):]
	}
	return true
}

// rewrite returns what stands for a token, given its plain spelling and the text after it.
func (q *qualifier) rewrite(token, word, rest string) (string, bool) {
	isCall := startsAsName.MatchString(word) && strings.HasPrefix(strings.TrimSpace(rest), "(")
	switch {
	case slices.Contains(unqualifiable, word), word == "distinct" && q.previous != "select", q.previous == "case" && word != "when":
		return "", false
	case q.previous == ".":
		return token, !isCall && !slices.Contains(separators, word)
	case word == "(", word == "[", word == "case":
		q.ranks = append(q.ranks, operand)
	case word == ")", word == "]", word == "end":
		q.ranks = q.ranks[:len(q.ranks)-1]
		return token, len(q.ranks) > 0
	case slices.Contains(separators, word):
		q.ranks[len(q.ranks)-1] = operand
	case wordOperators[word] != "":
		return q.operator(wordOperators[word], matching)
	case membership.MatchString(word):
		return q.membership(token, strings.HasPrefix(word, "not"))
	case isOperator(word):
		return q.symbol(word, rest)
	case isCall && q.previous != "::" && !slices.Contains(syntax, word):
		return "pg_catalog." + token, true
	}
	return token, true
}

func isOperator(word string) bool { return strings.ContainsAny(word[:1], "-+*/<>=~!@#%^&|?`") }

// symbol leaves alone what only looks like an operator: the star for all columns, and the sign of a number.
func (q *qualifier) symbol(word, rest string) (string, bool) {
	if strings.Contains(word, "--") || strings.Contains(word, "/*") {
		return "", false
	}
	if slices.Contains(separators, q.previous) || isOperator(q.previous) {
		return word, word == "*" || word == "-" && signedConstant.MatchString(rest)
	}
	return q.operator(word, rankOf(word))
}

func (q *qualifier) operator(name string, r rank) (string, bool) {
	last := &q.ranks[len(q.ranks)-1]
	kept := r <= *last
	*last = r
	return " OPERATOR(pg_catalog." + name + ") ", kept
}

// membership writes the list as one constant without a type, which gets that of the other side, as the list's constants do.
func (q *qualifier) membership(token string, negated bool) (string, bool) {
	elements := listElement.FindAllString(token, -1)
	for i, element := range elements {
		if element[0] == '\'' {
			elements[i] = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(element[1:len(element)-1]) + `"`
		}
	}
	list := "('{" + strings.Join(elements, ",") + "}')"
	if negated {
		operator, ok := q.operator("<>", matching)
		return operator + "ALL " + list, ok
	}
	operator, ok := q.operator("=", matching)
	return operator + "ANY " + list, ok
}
