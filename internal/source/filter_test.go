package source

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/arrowconv"
)

func TestAFilterIsOneExpressionOnOneRow(t *testing.T) {
	for text, want := range map[string]string{
		`Lower("Na""me") = 'a;''(' AND age > 1`: `[lower Na"me and age] [lower]`,
		`note = E'\') OR (select'`:              `[note] []`,
		`a = 1; DROP TABLE t`:                   `has a stray ";"`,
		`a = 1 -- rest`:                         `has a stray "--"`,
		`a = $$x$$`:                             `has a stray "$"`,
		`a = 'open`:                             `has a stray "'"`,
		`a) OR (true`:                           `closes a parenthesis that it has not opened`,
		`(a`:                                    `leaves a parenthesis open`,
		`a IN (SELECT 1)`:                       `has a subquery`,
		`day > 'today'`:                         `uses 'today', so that a row could leave it without a change`,
		`age (day) > '1 day'`:                   `uses age, so that a row could leave it without a change`,
	} {
		filter, err := ParseFilter(text)
		got := fmt.Sprint(filter.Names, filter.Calls)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAPredicateAgreesWithTheCopy(t *testing.T) {
	d := newDatabase(t, `
		CREATE TABLE t (n int, amount numeric(5,2), code char(3));
		INSERT INTO t VALUES (0, 9.5, 'a'), (1, 10, 'b'), (2, NULL, 'a'), (3, 100, NULL)`)
	relation := d.table("t").Relation
	s, _ := d.snapshot()
	values := [][][]byte{texts("9.50", "10.00", "NULL", "100.00"), texts("a  ", "b  ", "a  ", "NULL")}
	for filter, want := range map[string]string{
		"amount >= 10":                  "[1 3]",
		"code = 'a'":                    "[0 2]",
		"NOT (amount > 10)":             "[0 1]",
		"code IS NULL OR amount < 9.51": "[0 3]",
	} {
		predicate, problem, err := NewPredicate(t.Context(), d.conn, relation, filter, []int16{2, 3})
		if problem != "" || err != nil {
			t.Fatalf("%s: %s (%v)", filter, problem, err)
		}
		passing, err := predicate.Passing(t.Context(), d.conn, 4, values)
		d.must(err)
		slices.Sort(passing)
		copied, err := d.copyColumn(s, Range{Relation: relation}, 1, filter, arrowconv.Options{})
		if fmt.Sprint(passing) != want || fmt.Sprint(copied) != want || err != nil {
			t.Errorf("%s: %v pass and %v are copied (%v), want %s", filter, passing, copied, err, want)
		}
	}

	for filter, want := range map[string]string{
		"amount > random()": "calls random, which is not immutable",
		"amount + 1":        "Postgres refuses: argument of WHERE must be type boolean",
		"t IS NOT NULL":     `Postgres refuses: column "t" does not exist`,
	} {
		if _, problem, err := NewPredicate(t.Context(), d.conn, relation, filter, []int16{2}); !strings.HasPrefix(problem, want) || err != nil {
			t.Errorf("%s: got %q (%v), want %q", filter, problem, err, want)
		}
	}
	d.exec("DROP TABLE t")
	if _, _, err := NewPredicate(t.Context(), d.conn, relation, "amount > 0", []int16{2}); !errors.Is(err, ErrChanged) {
		t.Errorf("a table that is gone gave %v", err)
	}
}
