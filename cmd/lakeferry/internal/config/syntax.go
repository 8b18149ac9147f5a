package config

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const quoteHint = `put quotes around a value that starts with * ! % @ or {, or holds ": " or " #", as in ['public.*', '!tmp_*']`

var oddSeparator = regexp.MustCompile(`^(-|(- +)?[\w-]+:) *\x{a0}`)

// parse returns the file's one document, or nil if it is empty.
func (f *File) parse(text string) (*yaml.Node, error) {
	f.lines = strings.Split(text, "\n")
	for i, line := range f.lines {
		content := strings.TrimLeftFunc(line, unicode.IsSpace)
		indent := line[:len(line)-len(content)]
		switch {
		case content == "" || content[0] == '#':
			// Tabs on such a line, or a comment in another encoding, are no reason to refuse a file.
			f.lines[i] = strings.Repeat(" ", utf8.RuneCountInString(indent)) + strings.ToValidUTF8(content, "?")
		case !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
			return nil, f.errorAt(i+1, "this is not text in UTF-8 or UTF-16").WithHint("save the file as UTF-8")
		case strings.Trim(indent, " \t") != "" || oddSeparator.MatchString(content):
			return nil, f.errorAt(i+1, "the line has a no-break space where YAML needs a space").WithHint("type its spaces again")
		case strings.HasPrefix(content, "```"):
			return nil, f.errorAt(i+1, "this is the fence of a Markdown block").WithHint("remove it, and the one at the end")
		}
	}
	documents, err := decode(f.lines)
	switch {
	case err != nil:
		return nil, f.syntaxError(err)
	case len(documents) > 1:
		return nil, f.errorAt(documents[1].Line, "a second YAML document starts here").
			WithHint("remove the ---, and put several pipelines under the key %s", pipelinesKey)
	case len(documents) == 0:
		return nil, nil
	}
	return documents[0], nil
}

// decode returns the documents that are not empty.
func decode(lines []string) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n")))
	var documents []*yaml.Node
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			documents = append(documents, root)
		}
	}
}

var errorPlace = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxError finds the line itself, because the parser names none for some errors and the enclosing block's for others.
func (f *File) syntaxError(err error) error {
	cause := errorPlace.ReplaceAllString(err.Error(), "")
	numbers := make([]int, len(f.lines))
	for i := range numbers {
		numbers[i] = i + 1
	}
	at, _ := slices.BinarySearchFunc(numbers[:len(numbers)-1], cause, func(n int, cause string) int {
		if _, err := decode(f.lines[:n]); err != nil && strings.HasSuffix(err.Error(), cause) {
			return 0
		}
		return -1
	})
	hint := "check the indentation, and " + quoteHint
	switch line := f.lines[at]; {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		cause, hint = "the line is indented with a tab", "indent it with spaces"
	case strings.HasPrefix(cause, "unknown anchor"):
		cause, hint = "a value starts with *, which refers to an anchor", quoteHint
	case strings.Contains(cause, "escape") || strings.Contains(cause, "hexdecimal"):
		hint = "use single quotes around a value with a backslash"
	}
	return f.errorAt(at+1, "this is not valid YAML: %s", cause).WithHint("%s", hint)
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// scalar returns a value as it was typed. YAML takes a bare !tmp_* for a tag, and would drop it.
func (f *File) scalar(node *yaml.Node) (string, error) {
	tagged := !strings.HasPrefix(node.Tag, "!!")
	first, _ := utf8.DecodeRuneInString(node.Value)
	switch {
	case tagged && node.Value == "":
		return node.Tag, nil
	case tagged || strings.HasPrefix(f.from(node), "! "):
		return "", f.errorAt(node.Line, "a value starts with !, which is a tag in YAML").WithHint("%s", quoteHint)
	case strings.ContainsRune("“”„‘’«", first):
		return "", f.errorAt(node.Line, "a value starts with a typographic quote").WithHint(`use ' or "`)
	}
	return strings.TrimSpace(node.Value), nil
}

// from returns the rest of the line on which a node starts.
func (f *File) from(node *yaml.Node) string {
	line := []rune(f.lines[min(node.Line, len(f.lines))-1])
	return string(line[min(node.Column-1, len(line)):])
}

// entry is a key of a mapping with its value.
type entry struct {
	name  string
	line  int
	value *yaml.Node
}

// maxMerges ends a chain of << keys that leads back to itself.
const maxMerges = 1000

// entries lists a mapping, with what its << key merges in. what names the mapping for an error.
func (f *File) entries(node *yaml.Node, what string) ([]entry, error) {
	if node = resolved(node); isNull(node) {
		return nil, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, f.errorAt(node.Line, "%s must hold keys with values", what).
			WithHint("write one `key: value` on each line, with a space after the colon")
	}
	var own []entry
	var merged []*yaml.Node
	find := func(name string) int {
		return slices.IndexFunc(own, func(e entry) bool { return underscored(e.name) == underscored(name) })
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], resolved(pair[1])
		switch earlier := find(key.Value); {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case earlier >= 0:
			return nil, f.errorAt(key.Line, "the key%s is already on line %d", mention(key.Value), own[earlier].line).WithHint("remove one of the two")
		default:
			own = append(own, entry{key.Value, key.Line, value})
		}
	}
	for _, other := range merged {
		if f.merges++; f.merges > maxMerges {
			return nil, f.errorAt(node.Line, "<< merges a block into itself").WithHint("refer to an anchor outside this block")
		}
		inherited, err := f.entries(other, "<<")
		if err != nil {
			return nil, err
		}
		own = append(own, slices.DeleteFunc(inherited, func(e entry) bool { return find(e.name) >= 0 })...)
	}
	return own, nil
}

func underscored(name string) string { return strings.ReplaceAll(name, "-", "_") }

// mention returns a space and the word, or nothing if the word may be a secret.
func mention(word string) string {
	if !plainWord.MatchString(word) {
		return ""
	}
	return ` "` + word + `"`
}
