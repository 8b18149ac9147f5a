package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
	"github.com/lakeferry/lakeferry/internal/term"
)

// termsOf reads the constants of one type from the source of package term, so that a new one is tested too.
func termsOf(t *testing.T, kind string) (terms []string) {
	paths, _ := filepath.Glob(checkout.Path("internal", "term", "*.go")) // The pattern is valid.
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok {
				continue
			}
			if name, ok := spec.Type.(*ast.Ident); ok && name.Name == kind {
				for _, value := range spec.Values {
					text, _ := strconv.Unquote(value.(*ast.BasicLit).Value) // The compiler has checked it.
					terms = append(terms, text)
				}
			}
		}
	}
	if len(terms) == 0 {
		t.Fatalf("package term has no constant of type %s", kind)
	}
	return terms
}

func TestEverySettingTermIsAFlag(t *testing.T) {
	var flags []string
	for _, c := range allCommands {
		for _, s := range c.settings() {
			flags = append(flags, "--"+s.Name)
		}
	}
	for _, name := range termsOf(t, "Setting") {
		if flag := term.Setting(name).String(); !slices.Contains(flags, flag) {
			t.Errorf("the term %s becomes %s, which no command has: add it to oddFlags", name, flag)
		}
	}
}

func TestEveryCallTermIsACommand(t *testing.T) {
	for _, name := range termsOf(t, "Call") {
		line := term.Call(name).String()
		cmd, rest, err := newRootCommand(&console{}).Find(strings.Fields(strings.Trim(line, "`"))[1:])
		if err != nil || cmd.HasAvailableSubCommands() || cmd.ParseFlags(rest) != nil {
			t.Errorf("the term %s becomes %s, which is no command line: add it to oddCommands", name, line)
		}
	}
}
