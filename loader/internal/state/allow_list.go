package state

import (
	"maps"
	"slices"
)

// AllColumns lets every column in, if it is the only name on an allow-list.
const AllColumns = "*"

// AllowList is the Columns of a Rule, with the patterns by which it is told from the lists of other rules.
type AllowList struct {
	Match   []string `json:"match"`
	Columns []string `json:"columns"`
}

// Open reports whether the list lets every column in.
func (l AllowList) Open() bool { return slices.Equal(l.Columns, []string{AllColumns}) }

// Allowance is what allow-lists have done to a table.
type Allowance struct {
	// Lists holds those that are in force, also for the columns to come.
	Lists []AllowList `json:"lists,omitempty"`
	// Unlisted holds the attnums of the columns that they leave out. Each has the mask that it would have if it were
	// listed, which may be Omitted or "".
	Unlisted map[int16]string `json:"unlisted,omitempty"`
	// Narrowings counts the times that they have left out what they had let in.
	Narrowings int `json:"narrowings,omitempty"`
}

// HiddenByName is Hidden as it would be without allow-lists.
func (r Record) HiddenByName() map[int16]string {
	hidden := r.Hidden()
	maps.Copy(hidden, r.Allowance.Unlisted)
	maps.DeleteFunc(hidden, func(_ int16, mask string) bool { return mask == "" })
	return hidden
}
