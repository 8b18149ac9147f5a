package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Screen takes out of a selection the tables through which hidden or excluded rows would reach the lake, and the new
// ones that are to be skipped.
type Screen struct {
	Selector *Selector
	Records  map[uint32]state.Record
	// Withheld is what Apply returned the last time.
	Withheld []state.Withheld
	// Established is set once a run has completed, so that a table without a record has appeared since.
	Established bool
	// Destroyed is the state's IsDestroyed.
	Destroyed bool
	// Absent is the head's.
	Absent []state.Absent
}

// Choose is Selector.Choose, except that a pattern may name a partition that has been withheld, and that a wildcard
// keeps an extension's table which is mirrored already.
func (s Screen) Choose(listed []source.Listed) ([]source.Listed, error) {
	for _, w := range s.Withheld {
		put(&s.Selector.nameable, w.SourceName, true)
	}
	listed = slices.Clone(listed)
	for i, l := range listed {
		listed[i].Extension = l.Extension && !s.mirrors(l.OID, listedName(l))
	}
	return s.Selector.Choose(listed)
}

// mirrors also goes by the name, because a restore or an update of an extension makes its tables anew.
func (s Screen) mirrors(oid uint32, name state.SourceName) bool {
	for _, r := range s.Records {
		if !r.Retired && (r.Source.OID == oid || nameOf(r.Source.Relation) == name) {
			return true
		}
	}
	return false
}

// Excluded returns the tables that the patterns leave out, without their signatures.
func (s Screen) Excluded(listed []source.Listed) (excluded []state.Withheld) {
	children := map[uint32][]uint32{}
	for _, l := range listed {
		children[l.Parent] = append(children[l.Parent], l.OID)
	}
	for _, l := range listed {
		excludes, exactly := s.Selector.tables.Excludes(l.Schema, l.Name)
		if !excludes || l.Parent != 0 || onRequest(l.Kind) {
			continue
		}
		w := state.Withheld{
			OID: l.OID, SourceName: listedName(l),
			Parts: slices.Clone(children[l.OID]), Cause: state.ExcludedByWildcard,
		}
		for i := 0; i < len(w.Parts); i++ {
			w.Parts = append(w.Parts, children[w.Parts[i]]...)
		}
		if exactly || s.Selector.tables.ExcludesSchema(l.Schema) {
			w.Cause = state.ExcludedByName
		}
		excluded = append(excluded, w)
	}
	return excluded
}

// Apply returns the chosen tables that may be mirrored, and all tables that are withheld. excluded comes from Excluded.
func (s Screen) Apply(chosen []source.Table, excluded []state.Withheld) (admitted []source.Table, withheld []state.Withheld) {
	skipping := s.skipsNew()
	// To have been skipped as new leaves no mark: such a table may become a partition, or be let in under any name.
	s.Withheld = without(s.Withheld, state.Withheld.IsNew)
	screen := &screening{
		Screen: s, chosen: chosen, excluded: excluded, skipping: skipping,
		byOID: map[uint32]state.Withheld{}, byName: map[state.SourceName]state.Withheld{},
	}
	for _, w := range s.Withheld {
		screen.index(w)
	}
	withheld = slices.Clone(excluded)
	for _, t := range chosen {
		cause, origin := screen.causeOf(t)
		if cause == "" {
			var attached []state.Withheld
			t.Parts, attached = screen.admittedParts(t)
			admitted = append(admitted, t)
			withheld = append(withheld, attached...)
			continue
		}
		w := state.Withheld{OID: t.OID, SourceName: nameOf(t.Relation), Signature: t.Signature(), Cause: cause, Origin: origin}
		for _, part := range t.Parts {
			w.Parts = append(w.Parts, part.OID)
		}
		withheld = append(withheld, w)
	}
	return admitted, withheld
}

// screening is one call of Screen.Apply.
type screening struct {
	Screen
	chosen   []source.Table
	excluded []state.Withheld
	// skipping is set if new tables are withheld.
	skipping bool
	// byOID holds the tables that were withheld before, also under their partitions' oids, and byName those that
	// have no oid or stay withheld if they are made anew.
	byOID  map[uint32]state.Withheld
	byName map[state.SourceName]state.Withheld
	// hider and originals are nil until they are needed. originals holds, by signature, the tables that are known.
	hider     *hider
	originals map[string][]original
}

// original is a table of which a new one may be a copy.
type original struct {
	name state.SourceName
	// table is nil if all its rows are left out.
	table   *source.Table
	retired bool
}

func (s *screening) index(w state.Withheld) {
	if w.OID == 0 || w.Implied() {
		s.byName[w.SourceName] = w
	}
	s.byOID[w.OID] = w
	for _, part := range w.Parts {
		s.byOID[part] = w
	}
}

func (s *screening) earlier(r source.Relation) (state.Withheld, bool) {
	if w, found := s.byOID[r.OID]; found {
		return w, true
	}
	w, found := s.byName[nameOf(r)]
	return w, found
}

func (s *screening) hides() *hider {
	if s.hider == nil {
		s.hider = newHider(s.Selector, s.Records, s.chosen)
	}
	return s.hider
}

// causeOf returns "" for a table that may be mirrored.
func (s *screening) causeOf(t source.Table) (cause state.WithheldCause, origin state.SourceName) {
	name := nameOf(t.Relation)
	record, known := s.Records[t.OID]
	if known && !record.Retired {
		return "", origin
	}
	if id, taken := s.hides().named[name]; taken && !s.Records[id].Retired {
		return "", origin // it replaces that table
	}
	w, wasWithheld := s.earlier(t.Relation)
	if wasWithheld && w.Cause == state.LookAlike {
		origin = w.Origin
	} else {
		cause, origin = s.exclusionOf(t)
	}
	if cause == "" && !wasWithheld && !known && s.Established {
		origin = s.originalOf(t)
	}
	if cause == "" && origin != (state.SourceName{}) && !s.Selector.namesApart(name, origin) {
		cause = state.LookAlike
	}
	if cause == "" && s.skipping && s.isNew(t) && !s.namesLiterally(name) {
		return state.NewTable, state.SourceName{}
	}
	return cause, origin
}

// exclusionOf says why a table counts as excluded although no present pattern leaves it out, or returns "".
func (s *screening) exclusionOf(t source.Table) (cause state.WithheldCause, origin state.SourceName) {
	name := nameOf(t.Relation)
	w, wasWithheld := s.earlier(t.Relation)
	excludedEarlier, byName := s.Selector.heldExcludes.Excludes(t.Schema, t.Name)
	switch {
	// A pattern that named the table while it was excluded by name does not take it in now.
	case s.Selector.takesIn(name) && !byName:
		return "", origin
	case excludedEarlier:
		return state.ExcludedEarlier, origin
	case !wasWithheld:
		return s.excludedParent(t)
	case w.Cause == state.ExcludedKin:
		return state.ExcludedKin, w.Origin
	case w.SourceName != name && w.Cause != state.Stricter || w.Cause == state.Attached:
		return state.ExcludedKin, w.SourceName
	}
	return "", origin // the pattern that left it out has been taken back
}

// excludedParent finds a table that t inherits from and that is left out.
func (s *screening) excludedParent(t source.Table) (cause state.WithheldCause, origin state.SourceName) {
	for _, parent := range t.Lineage.Parents {
		name := listedName(parent)
		present, _ := s.Selector.tables.Excludes(parent.Schema, parent.Name)
		if present || s.byOID[parent.OID].Implied() && !s.Selector.takesIn(name) {
			return state.ExcludedKin, name
		}
	}
	return "", origin
}

// originalOf names a table with the same columns that is not mirrored in full. It returns the zero name if there is none, or if a
// table with those columns shows all that t would.
func (s *screening) originalOf(t source.Table) (name state.SourceName) {
	own := s.hides().of(t)
	if s.originals == nil {
		s.findOriginals()
	}
	for _, other := range s.originals[t.Signature()] {
		if other.table == nil {
			name = cmp.Or(name, other.name)
			continue
		}
		theirs := s.hider.of(*other.table)
		if !own.covers(t.Relation, theirs, other.table.Relation) {
			name = cmp.Or(name, other.name)
		} else if !other.retired || len(theirs.masks) > 0 || theirs.filter != "" {
			return state.SourceName{}
		}
	}
	return name
}

// findOriginals takes each table both as it is and as it was, since a copy may have been made before it changed or went.
func (s *screening) findOriginals() {
	s.originals = map[string][]original{}
	for _, w := range slices.Concat(s.excluded, s.Withheld) {
		if w.Cause != state.Stricter {
			s.originals[w.Signature] = append(s.originals[w.Signature], original{name: cmp.Or(w.Origin, w.SourceName)})
		}
	}
	add := func(t source.Table, retired bool) {
		signature := t.Signature()
		s.originals[signature] = append(s.originals[signature], original{nameOf(t.Relation), &t, retired})
	}
	for _, t := range s.chosen {
		record, known := s.Records[t.OID]
		if id, named := s.hider.named[nameOf(t.Relation)]; !known && named {
			record = s.Records[id]
			known = true
		}
		if known && !record.Retired {
			add(t, false)
		}
	}
	records := maps.Clone(s.Records)
	for _, w := range s.excluded {
		delete(records, w.OID)
	}
	for _, r := range inOrder(records) {
		add(r.Source, r.Retired)
	}
}

// admittedParts leaves out the partitions whose rows must not reach the table.
func (s *screening) admittedParts(t source.Table) (parts []source.Relation, withheld []state.Withheld) {
	out := map[uint32]bool{}
	for _, part := range t.Parts {
		if cause := s.causeOfPart(t, part); cause != "" && !s.Selector.takesIn(nameOf(part)) {
			out[part.OID] = true
			withheld = append(withheld, state.Withheld{
				OID: part.OID, SourceName: nameOf(part), Signature: part.Signature(), Cause: cause, Origin: nameOf(t.Relation),
			})
		}
	}
	if len(out) == 0 {
		return t.Parts, nil
	}
	return without(t.Parts, func(part source.Relation) bool {
		for part.OID != t.OID && !out[part.OID] {
			part, _ = t.Find(part.Parent)
		}
		return out[part.OID]
	}), withheld
}

func (s *screening) causeOfPart(t source.Table, part source.Relation) state.WithheldCause {
	record, known := s.Records[t.OID]
	if _, mirrored := record.Source.Find(part.OID); mirrored && !record.Retired {
		return ""
	}
	w, wasWithheld := s.earlier(part)
	switch {
	case !wasWithheld:
	case w.OID == t.OID || w.SourceName == nameOf(t.Relation):
		return "" // it comes with its table
	case w.Cause == state.ExcludedByWildcard && w.SourceName == nameOf(part):
		return "" // such a pattern stands for tables that are loaded under a provisional name, and attached to be mirrored
	case w.Cause == state.LookAlike && w.Signature == t.Signature():
		return "" // it was made to be a partition of the table that it looked like
	case w.Cause == state.Stricter:
		return state.Stricter
	default:
		return state.Attached
	}
	if !known || record.Mode != state.Append && !record.SoftDelete && record.History == nil {
		return ""
	}
	// The partition's settings would hold for the whole table, and take values out of rows that only the lake has.
	whole := t
	alone := t
	whole.Parts = []source.Relation{part}
	alone.Parts = nil
	if s.hides().of(alone).covers(t.Relation, s.hides().of(whole), t.Relation) {
		return ""
	}
	return state.Stricter
}

// noteLookAlikes speaks up for the tables that are about to be mirrored in full for the first time, although one with
// the same columns hides some. Screen lets them pass in a first run, where it cannot tell a copy from its original.
func noteLookAlikes(tables []*Table) {
	hiding := map[string]*Table{}
	for _, t := range tables {
		if t.Hides() {
			hiding[t.Source.Signature()] = t
		}
	}
	for _, t := range tables {
		if len(hiding) == 0 || !t.Independent || t.Hides() {
			continue
		}
		if other := hiding[t.Source.Signature()]; other != nil {
			t.Notes = append(t.Notes, t.Source.String()+" has the columns of "+other.Source.String()+
				", but hides none of them; if it is a copy, give it the same settings")
		}
	}
}
