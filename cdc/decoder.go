package cdc

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// Batch is the net effect of a run of changes, taken as of the end of the batch before it. It must be released.
type Batch struct {
	// Tables holds the tables that changed.
	Tables []*Changes
	// End is the position after the batch's last transaction. It is 0 if the batch ends inside a transaction that is
	// too big for one: it must then be applied together with those that follow, up to one that has an End.
	End LSN
	// Last is the latest transaction up to End that changed a published table. It is zero if the reader has met none.
	Last Commit

	arena arena
	// released, unless it is nil, tells the feed that the batch's memory is free.
	released func()
}

// Commit identifies a transaction so closely that no other history of the log has its like.
type Commit struct {
	At LSN `json:"at"`
	// Time is in microseconds since 2000.
	Time int64 `json:"time"`
}

// Release frees the batch's memory.
func (b *Batch) Release() {
	b.arena.release()
	if b.released != nil {
		b.released()
	}
}

// decoder turns pgoutput messages into batches, whichever way they arrive.
type decoder struct {
	*Reader
	binary bool
	routes map[uint32]*route
	labels []map[int]*labelCheck // by table and column
	emit   func(*Batch) error

	message  pgoutput.Message
	scratch  scratch
	commit   Commit // of the current transaction
	open     bool   // between a Begin and its Commit
	last     Commit // see Batch.Last
	xid      uint32 // of the current transaction
	position LSN    // after the last whole transaction
	marked   bool
	batch    *Batch
	changes  []*Changes // the batch's, by table
	overflow bool       // the current transaction began in an earlier batch
}

func newDecoder(r *Reader, from LSN, emit func(*Batch) error) *decoder {
	d := &decoder{
		Reader: r, binary: true, routes: map[uint32]*route{}, emit: emit, position: from,
		batch: &Batch{}, changes: make([]*Changes, len(r.Tables)),
	}
	for i, t := range r.Tables {
		companions := t.companions()
		for oid, relation := range t.Relations {
			d.routes[oid] = &route{table: i, relation: relation, companions: companions}
		}
		d.labels = append(d.labels, newLabelChecks(&t, r.Text))
		// Fill values are text, and a multiset must see a row as the same bytes before and after it gained a column.
		// Touched keys go back to the source as text.
		d.binary = d.binary && len(t.Fill) == 0 && !t.KeysOnly &&
			!slices.ContainsFunc(t.Columns, func(c arrowconv.Column) bool { return !c.Type.Native() })
	}
	return d
}

func (d *decoder) decode(data []byte) error {
	m := &d.message
	if err := pgoutput.Parse(data, m); err != nil {
		return err
	}
	switch m.Kind {
	case pgoutput.KindBegin:
		d.commit, d.xid, d.open = Commit{LSN(m.CommitLSN), m.CommitTime}, m.XID, true
	case pgoutput.KindInsert, pgoutput.KindUpdate, pgoutput.KindDelete:
		d.last = d.commit
		if err := d.change(m); err != nil {
			return err
		}
		if d.batch.arena.used >= d.BatchBytes {
			d.overflow = true
			return d.flush(0)
		}
	case pgoutput.KindCommit:
		d.position, d.open = max(d.position, LSN(m.EndLSN)), false
		// Cutting early leaves room, so that only a transaction that is large by itself is split.
		if d.overflow || d.batch.arena.used >= d.BatchBytes-d.BatchBytes/8 {
			d.overflow = false
			return d.flush(d.position)
		}
	case pgoutput.KindRelation:
		if r := d.routes[m.RelationID]; r != nil {
			r.announced, r.bound = m.Relation, false
		}
	case pgoutput.KindTruncate:
		d.last = d.commit
		return d.truncate(m.Truncated)
	case pgoutput.KindLogical:
		// A mark carries the name of the pipeline's slot, which that of a fork starts with.
		d.marked = !m.Transactional && strings.HasPrefix(d.Slot.Name, string(m.Prefix))
	case pgoutput.KindOrigin, pgoutput.KindType:
	}
	return nil
}

// wanted returns the relation's route, unless the current transaction's changes to it are to be skipped.
func (d *decoder) wanted(oid uint32) *route {
	r := d.routes[oid]
	if r == nil || d.commit.At < d.position || d.commit.At < d.Tables[r.table].From {
		return nil
	}
	return r
}

func (d *decoder) change(m *pgoutput.Message) error {
	r := d.wanted(m.RelationID)
	if r == nil || m.Kind != pgoutput.KindInsert && d.Tables[r.table].InsertsOnly {
		return nil
	}
	if !r.bound {
		err := r.bind(&d.Tables[r.table], d.Text())
		if _, stale := errors.AsType[*StaleError](err); stale && d.Tables[r.table].Lenient {
			return nil
		}
		if err != nil {
			return err
		}
	}
	if m.Old != nil && m.OldCount != len(r.columns) || m.New != nil && m.NewCount != len(r.columns) {
		return fmt.Errorf("a change to relation %d does not have the %d columns announced", m.RelationID, len(r.columns))
	}
	if m.Kind != pgoutput.KindInsert && !r.identified {
		return &StaleError{r.table, "its replica identity was another for a while"}
	}
	if m.New != nil && len(d.labels[r.table]) > 0 {
		if err := d.checkLabels(m.New, r); err != nil {
			return err
		}
	}
	if m.New != nil && len(d.Tables[r.table].Names) > 0 && !d.namesHold(m.New, r) {
		return &StaleError{r.table, "an object was renamed or dropped after a row had got its name"}
	}
	changes := d.changesOf(r.table)
	if changes.table.keeps() {
		changes.enter(d.commit)
	}
	err := changes.apply(m, r)
	if err != nil && errors.Is(err, errImpossible) {
		return &StaleError{r.table, err.Error()}
	}
	return err
}

// truncate empties the tables of which all relations are named. It cannot tell which rows a single leaf held.
func (d *decoder) truncate(oids []uint32) error {
	named := map[int][]uint32{}
	for _, oid := range oids {
		if r := d.wanted(oid); r != nil {
			named[r.table] = append(named[r.table], oid)
		}
	}
	for table, relations := range named {
		t := &d.Tables[table]
		if !t.Lenient && (t.Outlives || len(relations) < len(t.Relations)) {
			return &StaleError{table, "a partition was truncated"}
		}
		// The rows before it must reach the lake, to be kept there.
		if (t.keeps() || t.Lenient) && d.changes[table] != nil {
			d.overflow = true
			if err := d.flush(0); err != nil {
				return err
			}
		}
	}
	for table, relations := range named {
		changes := d.changesOf(table)
		if changes.table.Lenient {
			changes.TruncatedRelations = relations
			continue
		}
		changes.truncate()
		changes.TruncatedIn = d.commit
	}
	return nil
}

func (d *decoder) changesOf(table int) *Changes {
	if c := d.changes[table]; c != nil {
		return c
	}
	t := &d.Tables[table]
	c := &Changes{
		Table: table, table: t, columns: slices.Clone(t.Columns), tag: pgoutput.TagText, text: d.Text(),
		arena: &d.batch.arena, scratch: &d.scratch,
	}
	if d.binary {
		c.tag = pgoutput.TagBinary
	}
	for i := range c.columns {
		c.columns[i].Binary = d.binary
	}
	d.changes[table], d.batch.Tables = c, append(d.batch.Tables, c)
	return c
}

// flush hands the batch over and starts the next.
func (d *decoder) flush(end LSN) error {
	full := d.batch
	for _, c := range full.Tables {
		d.changes[c.Table], c.index.slots = nil, nil
	}
	full.End, full.Last, d.batch = end, d.last, &Batch{}
	return d.emit(full)
}
