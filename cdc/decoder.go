package cdc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// decoder turns pgoutput messages into batches, whichever way they arrive.
type decoder struct {
	tables     []Table
	reader     *Reader
	batchBytes int64
	text       func() arrowconv.Options
	binary     bool
	routes     map[uint32]*route
	emit       func(*Batch) error

	message  pgoutput.Message
	scratch  scratch
	commit   Commit // of the current transaction
	open     bool   // between a Begin and its Commit
	last     Commit // see Batch.Last
	xid      uint32 // of the current transaction
	position LSN    // after the last whole transaction
	until    LSN    // unless it is 0, the end of the window
	batch    *Batch
	changes  []*Changes // the batch's, by table
	overflow bool       // the current transaction began in an earlier batch
	// seen counts the changes since the last Begin, and taken those of the transaction that are in a batch. They differ
	// while a transaction is sent for the second time.
	seen, taken int64
	// received counts the bytes of the messages.
	received int64
}

func newDecoder(r *Reader, from LSN, emit func(*Batch) error) *decoder {
	d := &decoder{
		tables: r.Tables, reader: r, batchBytes: cmp.Or(r.BatchBytes, defaultBatchBytes), text: r.Text,
		binary: r.readsBinary(), routes: map[uint32]*route{}, emit: emit, position: from,
		batch: &Batch{}, changes: make([]*Changes, len(r.Tables)),
	}
	if d.text == nil {
		d.text = func() arrowconv.Options { return arrowconv.Options{} }
	}
	for i, t := range r.Tables {
		companions := t.companions()
		labels := newLabelChecks(&t, d.text)
		for oid, matcher := range t.Relations {
			d.routes[oid] = &route{table: i, matcher: matcher, companions: companions, labels: labels}
		}
	}
	return d
}

func (d *decoder) decode(data []byte) error {
	d.received += int64(len(data))
	m := &d.message
	if err := pgoutput.Parse(data, m); err != nil {
		return err
	}
	switch m.Kind {
	case pgoutput.KindBegin:
		if d.until != 0 && LSN(m.CommitLSN) >= d.until {
			return errWindowEnd
		}
		d.seen = 0
		d.commit = Commit{LSN(m.CommitLSN), m.CommitTime}
		d.xid = m.XID
		d.open = true
	case pgoutput.KindInsert, pgoutput.KindUpdate, pgoutput.KindDelete:
		if !d.take() {
			return nil
		}
		if err := d.change(m); err != nil {
			return err
		}
		if d.batch.arena.used >= d.batchBytes {
			d.overflow = true
			return d.flush(0)
		}
	case pgoutput.KindCommit:
		d.position = max(d.position, LSN(m.EndLSN))
		d.open = false
		d.taken = 0
		// Cutting early leaves room, so that only a transaction that is large by itself is split.
		if d.overflow || d.batch.arena.used >= d.batchBytes-d.batchBytes/8 {
			d.overflow = false
			return d.flush(d.position)
		}
	case pgoutput.KindRelation:
		if r := d.routes[m.RelationID]; r != nil {
			r.announced = m.Relation
			r.bound = false
		}
	case pgoutput.KindTruncate:
		if d.take() {
			return d.truncate(m.Truncated)
		}
	case pgoutput.KindLogical, pgoutput.KindOrigin, pgoutput.KindType:
	}
	return nil
}

// pass notes that the server has sent every transaction that commits before a position.
func (d *decoder) pass(position LSN) error {
	switch {
	case d.open:
	case d.until != 0 && position >= d.until:
		return errWindowEnd
	default:
		d.position = max(d.position, position)
	}
	return nil
}

// take notes a change, and returns false if it has come before.
func (d *decoder) take() bool {
	d.last = d.commit
	d.seen++
	if d.seen <= d.taken {
		return false
	}
	d.taken = d.seen
	return true
}

// lacksBinary reports whether an error may be cured by reading text. pgoutput sends a value as text if its type has no
// binary output, but fails for an array, a composite or a range of such a type. The tables' descriptions cannot rule
// that out: the value may be in a column that is gone or ignored, or in another table of the publications.
func (d *decoder) lacksBinary(err error) bool {
	return d.binary && pg.Code(err) == pg.UndefinedFunction
}

// useText changes the format between two batches.
func (d *decoder) useText() {
	d.binary = false
	d.reader.textOnly = true
}

// wanted returns the relation's route, unless the current transaction's changes to it are to be skipped.
func (d *decoder) wanted(oid uint32) *route {
	r := d.routes[oid]
	if r == nil || d.commit.At < d.position || d.commit.At < d.tables[r.table].From {
		return nil
	}
	return r
}

func (d *decoder) change(m *pgoutput.Message) error {
	r := d.wanted(m.RelationID)
	if r == nil || m.Kind != pgoutput.KindInsert && d.tables[r.table].InsertsOnly {
		return nil
	}
	t := &d.tables[r.table]
	if !r.bound {
		err := r.bind(t, d.text())
		if _, unmatched := errors.AsType[*ResyncError](err); unmatched && t.SkipUnmatched {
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
		return t.resync(r.table, "its replica identity was another for a while")
	}
	if t.KeyProof == KeyByIdentity && m.Kind != pgoutput.KindInsert && r.announced.Identity == 'f' {
		return t.resync(r.table, reasonSharedKey)
	}
	if len(t.Labels)+len(t.Names) > 0 {
		if err := d.checkRenames(m, r); err != nil {
			return err
		}
	}
	changes := d.changesOf(r.table)
	if changes.table.keeps() {
		changes.enter(d.commit)
	}
	if t.KeysOnly {
		changes.noteTransaction(d.xid)
	}
	used := d.batch.arena.used
	err := changes.apply(m, r)
	if len(t.Computed) > 0 {
		// Compute stores each row again, with values that may be as large as their inputs.
		d.batch.arena.used += 2 * (d.batch.arena.used - used)
	}
	switch {
	case err == nil || !errors.Is(err, errImpossible):
		return err
	case t.KeyProof != KeyTrusted:
		return t.resync(r.table, reasonSharedKey)
	}
	return t.resync(r.table, err.Error())
}

const reasonSharedKey = "its key was made anew, and the stream does not show that rows were unique meanwhile"

// truncate follows each table's TruncatePolicy.
func (d *decoder) truncate(oids []uint32) error {
	named := map[int][]uint32{}
	for _, oid := range oids {
		if r := d.wanted(oid); r != nil {
			named[r.table] = append(named[r.table], oid)
		}
	}
	for table, relations := range named {
		t := &d.tables[table]
		if t.Truncate == TruncateResync || t.Truncate == TruncateTable && len(relations) < len(t.Relations) {
			return t.resync(table, "a partition was truncated")
		}
		// The rows before it must reach the consumer, which keeps some or all of them.
		if (t.keeps() || t.Truncate == TruncateRelations) && d.changes[table] != nil {
			d.overflow = true
			if err := d.flush(0); err != nil {
				return err
			}
		}
	}
	for table, relations := range named {
		changes := d.changesOf(table)
		if changes.table.Truncate == TruncateRelations {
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
	t := &d.tables[table]
	c := &Changes{
		Table: table, table: t, columns: slices.Clone(t.Columns), tag: pgoutput.TagText, text: d.text(),
		arena: &d.batch.arena, scratch: &d.scratch,
	}
	if d.binary {
		c.tag = pgoutput.TagBinary
	}
	for i := range c.columns {
		c.columns[i].Binary = d.binary
	}
	d.changes[table] = c
	d.batch.Tables = append(d.batch.Tables, c)
	return c
}

// flush hands the batch over and starts the next.
func (d *decoder) flush(end LSN) error {
	full := d.batch
	for _, c := range full.Tables {
		d.changes[c.Table] = nil
		c.index.slots = nil
	}
	full.End = end
	full.Last = d.last
	d.batch = &Batch{}
	return d.emit(full)
}

// route leads from a relation to its table.
type route struct {
	table   int
	matcher Matcher
	// announced is the latest Relation message. It is matched with the table only when a change needs it, because the
	// changes that are skipped may have any shape.
	announced *pgoutput.Relation
	bound     bool
	// columns holds the table's column for each of a tuple's, or -1.
	columns []int
	// absent holds, for each of the table's columns, the cell that it gets if the tuple lacks it.
	absent []pgoutput.Cell
	// companions holds the columns that get the cell of another.
	companions []companion
	// labels holds the checks of enum columns, which the table's routes share.
	labels map[int]*labelCheck
	// direct is set if tuples have exactly the table's columns, in order.
	direct bool
	// identified is set if updates and deletes carry what identifies a row.
	identified bool
}

type companion struct{ column, of int }

func (t *Table) companions() (companions []companion) {
	for i, c := range t.Columns {
		if c.Companion {
			of := slices.IndexFunc(t.Columns, func(other arrowconv.Column) bool { return other.Name == c.Name })
			companions = append(companions, companion{column: i, of: of})
		}
	}
	return companions
}

func (r *route) bind(t *Table, text arrowconv.Options) error {
	if r.announced == nil {
		return errors.New("a change came before its relation was announced")
	}
	fields := make([]Field, len(r.announced.Columns))
	for i, c := range r.announced.Columns {
		name, err := arrowconv.Print(arrowconv.Column{Type: arrowconv.Type{Kind: arrowconv.Text}}, []byte(c.Name), text)
		if err != nil {
			return err
		}
		fields[i] = Field{Name: name, TypeOID: c.TypeOID, Modifier: c.Modifier}
	}
	r.columns, r.bound = r.matcher(fields)
	if !r.bound {
		return t.resync(r.table, "the stream shows columns that its definition does not explain")
	}
	var key []int
	r.direct = len(r.columns) == len(t.Columns)
	for i, column := range r.columns {
		r.direct = r.direct && column == i
		if r.announced.Columns[i].Key {
			key = append(key, column)
		}
	}
	r.absent = r.absent[:0]
	for column := range t.Columns {
		cell := pgoutput.NullCell
		if fill, ok := t.Fill[column]; ok {
			cell = pgoutput.TextCell(fill)
		}
		r.absent = append(r.absent, cell)
	}
	slices.Sort(key)
	r.identified = r.announced.Identity == 'f' || len(key) > 0 && slices.Equal(key, slices.Sorted(slices.Values(t.Key)))
	return nil
}
