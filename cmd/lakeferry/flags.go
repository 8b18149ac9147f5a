package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

// errBadValue never reaches users: valueError words the message from the flag's type.
var errBadValue = errors.New("bad value")

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	target *T
	words  []string
}

// addChoiceFlag adds a flag whose default is the first of its words.
func addChoiceFlag[T ~string](cmd *cobra.Command, target *T, name, usage string, words ...T) {
	*target = words[0]
	value := choice[T]{target: target}
	for _, word := range words {
		value.words = append(value.words, string(word))
	}
	cmd.Flags().Var(value, name, usage)
	// This fails only for a flag that is missing or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(value.words, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[T]) Type() string { return strings.Join(c.words, "|") }

func (c choice[T]) String() string { return string(*c.target) }

func (c choice[T]) Set(text string) error {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(c.words, word) {
		return errBadValue
	}
	*c.target = T(word)
	return nil
}

// byteSize is a flag that takes a size.
type byteSize int64

func (*byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*b))
}

func (b *byteSize) Set(text string) error {
	size, ok := config.ParseSize(text)
	if !ok {
		return errBadValue
	}
	*b = byteSize(size)
	return nil
}

// optionalBool is a flag for a setting that is nil unless it is given.
type optionalBool struct{ target **bool }

func (optionalBool) Type() string { return "bool" }

func (o optionalBool) String() string { return strconv.FormatBool(*o.target != nil && **o.target) }

func (o optionalBool) Set(text string) error {
	value, err := strconv.ParseBool(text)
	*o.target = &value
	return err
}

func addExtensionDirFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "extension-dir", "", "`folder` of DuckDB extensions, in DuckDB's layout")
}
