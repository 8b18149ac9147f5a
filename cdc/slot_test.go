package cdc_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestADroppedSlotIsUnreadable(t *testing.T) {
	f := newFixture(t, keyed, "t")
	window := f.pending()
	if status := f.status(); !status.Exists || status.Invalidated || status.Confirmed != f.start || status.Flushed < window.To {
		t.Errorf("a new slot is %+v", status)
	}
	slot := f.reader.Slot
	check(t, errors.Join(slot.Drop(t.Context()), slot.Drop(t.Context())))
	expect(t, f.status(), cdc.SlotStatus{})
	_, pendingErr := slot.Pending(t.Context())
	feed := f.reader.Peek(t.Context(), window)
	_, peekErr := feed.Next(t.Context())
	check(t, feed.Close(t.Context()))
	_, streamErr := f.reader.Stream(t.Context(), f.replication(), f.start, 0)
	for _, err := range []error{pendingErr, peekErr, streamErr} {
		if !errors.Is(err, cdc.ErrUnreadable) {
			t.Errorf("got %v", err)
		}
	}
}

func TestPublicationIsMadeToMatch(t *testing.T) {
	url := testenv.Database(t)
	conn := testenv.Connect(t, url)
	testenv.Exec(t, url, partitioned+"CREATE TABLE u (id int PRIMARY KEY)")
	tables, err := cdc.DescribeTables(t.Context(), conn, "t", "u")
	check(t, err)
	p := cdc.Publication{Name: "p", Members: tables[0].Members}
	published := func() (text string) {
		check(t, conn.QueryRow(t.Context(), `
			SELECT concat_ws(' ', pubupdate::text, (SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables))
			FROM pg_publication`).Scan(&text))
		return text
	}
	match := func() string {
		changed, err := p.Match(t.Context(), conn)
		check(t, err)
		return fmt.Sprintf("changed %t: updates %s", changed, published())
	}
	if _, err := p.Match(t.Context(), conn); err == nil {
		t.Error("Match accepts a publication that does not exist")
	}
	for _, want := range []bool{true, false} {
		changed, err := p.Create(t.Context(), conn)
		check(t, err)
		expect(t, changed, want)
		expect(t, published(), "true high low")
	}
	expect(t, match(), "changed false: updates true high low")
	testenv.Exec(t, url, "ALTER PUBLICATION p SET TABLE low, u")
	expect(t, match(), "changed true: updates true high low")
	p.AppendOnly = true
	expect(t, match(), "changed true: updates false high low")
	check(t, p.Withdraw(t.Context(), conn, []cdc.Member{p.Members[0], tables[1].Members[0]}))
	expect(t, published(), "false high")
	check(t, errors.Join(p.Drop(t.Context(), conn), p.Drop(t.Context(), conn)))
	exists, err := p.Exists(t.Context(), conn)
	check(t, err)
	expect(t, exists, false)
}

func TestDescribeTables(t *testing.T) {
	f := newFixture(t, partitioned+`CREATE SCHEMA "S"; CREATE TABLE "S".k (gone int, a text, b int, c date, PRIMARY KEY (c, a));
		ALTER TABLE "S".k DROP gone; CREATE TABLE bare (id int); CREATE UNLOGGED TABLE fast (id int PRIMARY KEY); CREATE VIEW v AS SELECT 1;
		CREATE TABLE g (a int, twice int GENERATED ALWAYS AS (2 * a) STORED); ALTER TABLE g REPLICA IDENTITY FULL`, `"S".k`, "g")
	k := f.reader.Tables[0]
	expect(t, fmt.Sprint(k.Name, len(k.Columns), k.Key), `"S".k3 [0 2]`)
	f.exec("INSERT INTO g VALUES (1)", "UPDATE g SET a = 2")
	// Postgres sends the generated column from version 18 on.
	expect(t, f.peek(), map[int]string{1: "insert 2", 2: "insert 2,4"}[len(f.reader.Tables[1].Columns)])

	for names, want := range map[string]fault.Code{
		"missing": fault.PatternUnmatched, "t_pkey": fault.PatternUnmatched, "t low": fault.BadUsage,
		"bare": fault.PublicationUnfit, "fast": fault.PublicationUnfit, "v": fault.PublicationUnfit,
	} {
		_, err := cdc.DescribeTables(t.Context(), f.conn, strings.Fields(names)...)
		if known, ok := errors.AsType[*cdc.Error](err); !ok || known.Code != want {
			t.Errorf("%s: got %v, want %s", names, err, want)
		}
	}
}
