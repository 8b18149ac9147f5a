package cdc

import (
	"encoding/binary"

	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// keeping is what a table with History or SoftDelete needs beside its net effect.
type keeping struct {
	// commits holds the transactions that changed the table, in order. Versions refer to them by 1 + their index.
	commits []Commit
	// versions holds those that began or ended in the batch. Others refer to them by 1 + their index.
	versions paged[version]
	// entries is indexed like the net effect's.
	entries []keptEntry
	// deletedAt is the cell that marks a row as deleted by the last of commits.
	deletedAt pgoutput.Cell
}

type keptEntry struct {
	// open is the entry's version that has not ended. In a multiset there can be more under it.
	open uint32
	// deleted is set if the entry's row is one that SoftDelete keeps.
	deleted bool
}

// version is a row as it was from one transaction to another.
type version struct {
	// row is empty for the version that the consumer holds under the entry's key, of which only the end is new.
	row span
	// origin is as for an entry.
	entry, origin uint32
	// before is the version that this one follows, and under the next open one that is equal to it.
	before, under uint32
	from, to      uint32
	began, ended  pgoutput.Kind
	// void is set for a version that nobody could see, or that the filter leaves out.
	void bool
}

const versionBytes, keptEntryBytes, commitBytes = 48, 8, 16

// enter notes the transaction of the change at hand.
func (c *Changes) enter(commit Commit) {
	k := &c.kept
	if n := len(k.commits); n > 0 && k.commits[n-1] == commit {
		return
	}
	k.commits = append(k.commits, commit)
	c.arena.used += commitBytes
	if !c.table.SoftDelete {
		return
	}
	if c.tag == pgoutput.TagText {
		k.deletedAt = pgoutput.TextCell(commit.Clock().AppendFormat(nil, "2006-01-02 15:04:05.999999+00"))
	} else {
		k.deletedAt = binary.BigEndian.AppendUint64(append(k.deletedAt[:0], pgoutput.TagBinary, 0, 0, 0, 8), uint64(commit.Time))
	}
}

func (c *Changes) keptAt(n uint32) *keptEntry {
	for int(n) >= len(c.kept.entries) {
		c.kept.entries = append(c.kept.entries, keptEntry{})
		c.arena.used += keptEntryBytes
	}
	return &c.kept.entries[n]
}

// endVersion ends an entry's open version, or else the consumer's. It returns the last version that anyone could see, and
// the operation with which one that follows begins.
func (c *Changes) endVersion(n uint32, by pgoutput.Kind) (last uint32, next pgoutput.Kind) {
	k := &c.kept
	if !c.table.History {
		return 0, by
	}
	now := uint32(len(k.commits))
	e := c.keptAt(n)
	if e.open == 0 {
		k.versions.add(c.arena, version{entry: n, to: now, ended: by})
		c.arena.used += versionBytes
		return k.versions.count, by
	}
	last = e.open
	v := k.versions.at(last - 1)
	e.open = v.under
	v.to = now
	v.ended = by
	if v.from < now {
		return last, by
	}
	v.void = true
	if v.before != 0 {
		k.versions.at(v.before - 1).ended = by
	}
	return v.before, v.began
}

func (c *Changes) beginVersion(n uint32, row span, origin, before uint32, by pgoutput.Kind) {
	if k := &c.kept; c.table.History {
		e := c.keptAt(n)
		k.versions.add(c.arena, version{
			row: row, entry: n, origin: origin, before: before, under: e.open, from: uint32(len(k.commits)), began: by,
		})
		c.arena.used += versionBytes
		e.open = k.versions.count
	}
}

// applyKeeping is applyToKey with versions and deleted rows. It overwrites no row, since a version may still need it.
func (c *Changes) applyKeeping(m *pgoutput.Message) (err error) {
	s := c.scratch
	by := m.Kind
	var old, before uint32
	var taken entry
	if m.Kind != pgoutput.KindInsert {
		if old, taken, err = c.takeOut(m); err != nil {
			return err
		}
		before, by = c.endVersion(old, m.Kind)
	}
	n := old
	unseen := false
	if m.New != nil && (m.Kind == pgoutput.KindInsert || m.Old != nil) {
		if n, unseen, err = c.findKey(s.new); err != nil {
			return err
		}
	}
	if c.table.SoftDelete && (m.New == nil || m.Kind == pgoutput.KindUpdate && n != old) {
		c.keepDeleted(old, taken, m.OldIsKey)
	}
	if m.New == nil {
		return nil
	}
	e := c.index.at(n)
	kept := c.keptAt(n)
	if e.row.length > 0 && !kept.deleted {
		return errImpossible
	}
	if unseen && c.table.SoftDelete {
		e.removed = 1 // the consumer may keep a deleted row under this key
	}
	e.origin = 0
	kept.deleted = false
	if m.Unsent && !c.inherit(e, taken) {
		return errImpossible
	}
	e.row = c.arena.store(s.join(s.new))
	c.beginVersion(n, e.row, e.origin, before, by)
	return nil
}

var unsentCell = pgoutput.Cell{pgoutput.TagUnsent}

// keepDeleted puts a row that was just taken out back under its key, marked. What neither the batch nor the old tuple
// knows of it is left unsent, and so comes from the consumer.
func (c *Changes) keepDeleted(n uint32, taken entry, oldIsKey bool) {
	s := c.scratch
	e := c.index.at(n)
	switch {
	case !oldIsKey:
		s.earlier = append(s.earlier[:0], s.old...)
		taken.origin = 0
	case taken.row.length > 0:
		s.earlier = split(s.earlier, c.arena.bytes(taken.row))
	default:
		s.earlier = s.earlier[:0]
		for range s.old {
			s.earlier = append(s.earlier, unsentCell)
		}
		for _, column := range c.table.Key {
			s.earlier[column] = s.old[column]
		}
	}
	s.earlier[c.table.shown()-1] = c.kept.deletedAt
	e.row = c.arena.store(s.join(s.earlier))
	e.origin = taken.origin
	c.keptAt(n).deleted = true
}
