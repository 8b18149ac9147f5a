package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
)

// SecretColumns names the columns that the lake gets in the clear, and that look like passwords or tokens.
func (t *Table) SecretColumns() (names []string) {
	for i, c := range t.Columns {
		if c.Mask == "" && !c.Companion && looksSecret(t.Source.Attribute(c.Num)) {
			names = append(names, t.SourceName(i))
		}
	}
	return names
}

var (
	// A word ends where a capital follows a small letter, and at anything that is no letter or digit.
	wordEnd   = regexp.MustCompile(`(\p{Ll}|\d)(\p{Lu})`)
	separator = regexp.MustCompile(`[^\pL\d]+`)

	// secretName matches a name that ends in a secret, or in the form in which one is kept. In password_changed_at the
	// last word says that the column is only about one.
	secretName = regexp.MustCompile(`(` +
		`passw(or)?ds?|token|secrets?|credentials?|` +
		`(api|secret|private|access|signing|encryption|session|auth)_?keys?|` +
		`(^|_)(pwd?|jwt|otp|pass_?(phrase|code|hash)|(db|smtp|user)_pass|` +
		`(access|refresh|auth|api)_tokens|(recovery|backup)_codes?|t?otp_(code|seed|key))` +
		`)(_?(hash(es|ed)?|digest|salt|enc|encrypted|b?crypt|ciphertext|plain(text)?|raw|value|old|new|md5|sha\d*|\d+))*$`)

	// harmlessName matches the names of answers to questions, and of tokens that only mark a place in a list.
	harmlessName = regexp.MustCompile(`^(is|has|needs|must|requires?|uses?|num|max|min)_|` +
		`(^|_)(page|next|continuation|pagination|sync|cursor|idempotency|concurrency|lock)_?token$`)
)

// looksSecret goes by a column's name and type alone.
func looksSecret(a source.Attribute) bool {
	textual := []arrowconv.Kind{arrowconv.Text, arrowconv.Bytes, arrowconv.UUID, arrowconv.JSONB, arrowconv.Printed}
	isEnum := a.Type.Kind == arrowconv.Text && len(a.TypeFacts) > 0
	if !slices.Contains(textual, a.Type.Kind) || isEnum {
		return false
	}
	words := separator.ReplaceAllString(wordEnd.ReplaceAllString(a.Name, "${1}_$2"), "_")
	words = strings.ToLower(strings.Trim(words, "_"))
	return secretName.MatchString(words) && !harmlessName.MatchString(words)
}
