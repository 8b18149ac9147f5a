// Package term names settings and calls in messages, in the words of whoever reads them. A program that uses the
// libraries sees their Go names. The lakeferry command calls Translate, so that its users see flags and subcommands.
package term

import (
	"strings"
	"sync/atomic"
)

// Setting is a field of a configuration, by its Go name.
type Setting string

// Call is one of the product's operations, by its Go name.
type Call string

// Wording is how one audience writes settings and calls.
type Wording struct {
	Setting func(Setting) string
	// Given is a setting with a value, which is spelt as a shell would take it.
	Given func(setting Setting, value string) string
	// Call is a call with settings that are already spelt.
	Call func(call Call, settings []string) string
}

var goWording = Wording{
	Setting: func(s Setting) string { return string(s) },
	Given:   func(s Setting, value string) string { return string(s) + " = " + value },
	Call: func(c Call, settings []string) string {
		if len(settings) == 0 {
			return string(c)
		}
		return string(c) + " with " + strings.Join(settings, " and ")
	},
}

var translated atomic.Pointer[Wording]

// Translate sets the wording for the whole process. Only a main package calls it, before it does anything else.
func Translate(w Wording) { translated.Store(&w) }

func wording() *Wording {
	if w := translated.Load(); w != nil {
		return w
	}
	return &goWording
}

func (s Setting) String() string { return wording().Setting(s) }

// Is names the setting together with a value.
func (s Setting) Is(value string) string { return wording().Given(s, value) }

func (c Call) String() string { return c.With() }

// With names the call together with settings, each from Setting.String or Setting.Is.
func (c Call) With(settings ...string) string { return wording().Call(c, settings) }
