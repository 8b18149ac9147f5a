package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 4 << 20

// readText returns a file with LF line ends, and in UTF-8 if it starts with a byte order mark. Its error does not hold the path.
func readText(path string) (string, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		return "", inPath.Err
	}
	switch {
	case len(data) > maxFileSize:
		return "", errors.New("it is larger than 4 MiB")
	case len(data) >= 2 && (data[0] == 0 || data[1] == 0):
		return "", errors.New("it is neither UTF-8 nor UTF-16 with a byte order mark")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), err
}

const quoteHint = `put quotes around a value that starts with * ! % @ or {, or holds ": " or " #", as in ['public.*', '!tmp_*']`

// idleIndent matches the indentation of an empty line or a comment, where the library allows only plain spaces.
var idleIndent = regexp.MustCompile(`(?m)^[\t\v\f\x{85}\p{Z}]+(#|$)`)

// plainIndent keeps the width of such an indentation, because the line may be a part of a block scalar.
func plainIndent(match string) string {
	indent := strings.TrimSuffix(match, "#")
	return strings.Repeat(" ", utf8.RuneCountInString(indent)) + match[len(indent):]
}

// parse returns the file's one document, or nil if it is empty.
func (f *File) parse(text string) (*yaml.Node, error) {
	// Bytes that are not UTF-8 do no harm in a comment, and scalar refuses them in a value.
	text = idleIndent.ReplaceAllStringFunc(strings.ToValidUTF8(text, string(utf8.RuneError)), plainIndent)
	f.lines = strings.Split(text, "\n")
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, f.syntaxError(err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, f.errorAt(document.Content[0].Line, "a second YAML document starts here").
				WithHint("remove the ---, and put several pipelines under the key %s", pipelinesKey)
		default:
			root = document.Content[0]
		}
	}
}

var (
	// libraryError matches the line, if there is one, and the cause in an error of the YAML library.
	libraryError = regexp.MustCompile(`^(?:yaml: )?(?:unmarshal errors:\s+)?(?:line (\d+): )?(.*)`)
	// repeated matches what such a cause repeats of the file, which may be a password.
	repeated = regexp.MustCompile("(anchor|key) ['\"].*['\"]| `.*`")
)

func (f *File) syntaxError(err error) error {
	match := libraryError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // It is 0 if the library names none.
	return f.errorAt(line, "this is not valid YAML: %s", repeated.ReplaceAllString(match[2], "$1")).WithHint(
		"the cause may be further down: check the indentation, remove tabs, no-break spaces and Markdown fences, "+
			"use single quotes around a backslash, and %s", quoteHint)
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// A word processor or a web page puts these where YAML's syntax was meant, and YAML would take them as part of the value.
var (
	typographicQuote = regexp.MustCompile(`^\x{a0}*[“”„‘’‚«»]`)
	noBreakSpace     = regexp.MustCompile(`^-\x{a0}|^\x{a0}[\x{a0} ]*[-'"[]`)
)

// scalar returns a value as it was typed. YAML takes a bare !tmp_* for a tag, and would drop it.
func (f *File) scalar(node *yaml.Node) (string, error) {
	tagged := !strings.HasPrefix(node.Tag, "!!")
	quoted := node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	switch {
	case tagged && node.Value == "":
		return node.Tag, nil
	case tagged || strings.HasPrefix(f.from(node), "! "):
		return "", f.errorAt(node.Line, "a value starts with !, which is a tag in YAML").WithHint("%s", quoteHint)
	case !quoted && typographicQuote.MatchString(node.Value):
		return "", f.errorAt(node.Line, "a value starts with a typographic quote").WithHint(`use ' or "`)
	case !quoted && noBreakSpace.MatchString(node.Value):
		return "", f.errorAt(node.Line, "the line has a no-break space where YAML needs a space").WithHint("type its spaces again")
	case strings.ContainsRune(node.Value, utf8.RuneError):
		return "", f.errorAt(node.Line, "this is not text in UTF-8 or UTF-16").WithHint("save the file as UTF-8")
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

// entries lists a mapping in its order, and then what its << key merges in. Of two spellings of a key, the
// first wins. what names the mapping for an error.
func (f *File) entries(node *yaml.Node, what string) ([]entry, error) {
	node = resolved(node)
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return nil, f.errorAt(node.Line, "%s must hold keys with values", what).
			WithHint("write one `key: value` on each line, with a space after the colon")
	}
	var entries []entry
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if earlier, twice := lines[underscored(key.Value)]; twice {
			return nil, f.errorAt(key.Line, "the key%s is already on line %d", mention(key.Value), earlier).WithHint("remove one of the two")
		}
		lines[underscored(key.Value)] = key.Line
		switch value := resolved(pair[1]); {
		case key.Tag != "!!merge":
			entries = append(entries, entry{key.Value, key.Line, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	// The library refuses a merge of anything but mappings, and one that leads back to itself.
	if err := node.Decode(new(map[string]yaml.Node)); err != nil {
		return nil, f.syntaxError(err)
	}
	for _, block := range merged {
		inherited, err := f.entries(block, "<<")
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if _, taken := lines[underscored(e.name)]; !taken {
				lines[underscored(e.name)] = e.line
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

// plainWord matches the only kind of text from the file that an error repeats. Any other may hold a password.
var plainWord = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_ -]{0,39}$`)

// mention returns a space and the word, or nothing if the word may be a secret.
func mention(word string) string {
	if !plainWord.MatchString(word) {
		return ""
	}
	return ` "` + word + `"`
}
