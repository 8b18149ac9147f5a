package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Selector applies a selection.
type Selector struct {
	state.Selection
	// NoSlot is the caller's to set. It has every table refreshed.
	NoSlot bool

	previous                 state.Selection
	tables, refresh, append  pattern.List
	targets, previousTargets targets
	rules, heldRules         []rule
	previousRules            []rule
	heldExcludes             pattern.List
	// nameable holds the tables that a pattern may name even if they are partitions.
	nameable map[state.SourceName]bool
	// existing holds, by oid, all tables that Choose was last given.
	existing map[uint32]source.Listed
}

// NewSelector combines the lists that a run was given with the previous ones, which stand in for those that are nil.
func NewSelector(given, previous state.Selection) (_ *Selector, err error) {
	s := &Selector{previous: previous, Selection: state.Selection{
		Tables:        orElse(given.Tables, previous.Tables),
		Refresh:       orElse(given.Refresh, previous.Refresh),
		Append:        orElse(given.Append, previous.Append),
		TargetSchemas: orElse(given.TargetSchemas, previous.TargetSchemas),
		Rules:         orElse(given.Rules, previous.Rules),
		NewTables:     cmp.Or(given.NewTables, previous.NewTables),
		History:       cmp.Or(given.History, previous.History),
		SyncedAt:      cmp.Or(given.SyncedAt, previous.SyncedAt),
		Iceberg:       cmp.Or(given.Iceberg, previous.Iceberg),
	}}
	s.HeldRules = holdRules(previous, s.Rules)
	if s.tables, err = pattern.Parse(s.Tables); err != nil {
		return nil, err
	}
	if s.refresh, err = pattern.Parse(s.Refresh); err != nil {
		return nil, err
	}
	if s.append, err = pattern.Parse(s.Append); err != nil {
		return nil, err
	}
	if err := s.holdPatterns(); err != nil {
		return nil, err
	}
	if s.rules, err = parseRules(s.Rules); err != nil {
		return nil, err
	}
	for i, r := range s.rules {
		s.rules[i].fresh = !slices.ContainsFunc(previous.Rules, hidingLike(r.Rule))
	}
	if s.heldRules, err = parseRules(s.HeldRules); err != nil {
		return nil, err
	}
	if s.previousRules, err = parseRules(previous.Rules); err != nil {
		return nil, err
	}
	if s.previousTargets, err = parseTargets(previous.TargetSchemas); err != nil {
		return nil, err
	}
	s.targets, err = parseTargets(s.TargetSchemas)
	return s, err
}

// orElse is cmp.Or for slices, of which only nil counts as not given.
func orElse[T any](given, fallback []T) []T {
	if given == nil {
		return fallback
	}
	return given
}

// holdPatterns keeps a new list of tables from widening the selection by what it leaves unsaid. One that only excludes
// narrows the previous list, and an earlier exclusion holds until a new pattern takes its tables in.
func (s *Selector) holdPatterns() error {
	previous, err := pattern.Parse(slices.Concat(s.previous.HeldExcludes, s.previous.Tables))
	if err != nil {
		return err
	}
	if len(s.tables) > 0 && !s.Includes() {
		choosing := without(previous, func(p pattern.Pattern) bool { return !p.Chooses() })
		s.tables = append(choosing, s.tables...)
		s.Tables = nil
		for _, p := range s.tables {
			s.Tables = append(s.Tables, p.Text)
		}
	}
	for _, old := range previous {
		takenBack := slices.ContainsFunc(s.tables, func(p pattern.Pattern) bool {
			return !p.Exclude && !slices.Contains(s.previous.Tables, p.Text) && p.Covers(old)
		})
		if old.Exclude && !takenBack && !slices.Contains(s.Tables, old.Text) && !slices.Contains(s.HeldExcludes, old.Text) {
			s.HeldExcludes = append(s.HeldExcludes, old.Text)
			s.heldExcludes = append(s.heldExcludes, old)
		}
	}
	return nil
}

// takesIn reports whether the list of tables asks for this very table: by its name, or with a +.
func (s *Selector) takesIn(name state.SourceName) bool {
	return slices.ContainsFunc(s.tables, func(p pattern.Pattern) bool {
		return !p.Exclude && (p.Add || !p.Wild) && p.Matches(name.Schema, name.Table)
	})
}

// namesApart reports whether a + takes a table in, or a pattern of any list or rule has it without a wildcard, and does
// not match another as well.
func (s *Selector) namesApart(name, other state.SourceName) bool {
	all := slices.Concat(s.tables, s.refresh, s.append)
	for _, r := range s.rules {
		all = append(all, r.match...)
	}
	return slices.ContainsFunc(all, func(p pattern.Pattern) bool {
		return !p.Exclude && p.Matches(name.Schema, name.Table) && (p.Add || !p.Wild && !p.Matches(other.Schema, other.Table))
	})
}

// Includes reports whether the selection names the tables that it wants, and not just those that it does not.
func (s *Selector) Includes() bool {
	return slices.ContainsFunc(s.tables, func(p pattern.Pattern) bool { return !p.Exclude })
}

// Overlap counts the records whose tables the selection would put into the lake schemas that they are in.
func (s *Selector) Overlap(records map[uint32]state.Record) (n int) {
	for _, r := range records {
		t := r.Source
		if s.tables.Include(t.Schema, t.Name, onRequest(t.Kind)) && duck.Fold(s.targets.of(t.Schema)) == duck.Fold(r.LakeSchema) {
			n++
		}
	}
	return n
}

// Choose picks the selected tables. Views, foreign tables, the tables of extensions and the work tables of pg_repack count
// only if a pattern names them without a wildcard. The chunks of TimescaleDB never do.
//
// A pattern that matches nothing is taken for a typing mistake, unless the pipeline had it before: then its table was
// dropped, and that must not stop a scheduled job.
func (s *Selector) Choose(listed []source.Listed) ([]source.Listed, error) {
	s.existing = make(map[uint32]source.Listed, len(listed))
	for _, l := range listed {
		s.existing[l.OID] = l
	}
	chosen := without(listed, func(l source.Listed) bool {
		return l.Parent != 0 || l.Chunk || !s.tables.Include(l.Schema, l.Name, onRequest(l.Kind) || l.Scratch || l.Extension)
	})
	roots := without(listed, func(l source.Listed) bool {
		return l.Chunk || l.Parent != 0 && !s.nameable[listedName(l)]
	})
	for _, list := range []struct {
		setting    term.Setting
		patterns   pattern.List
		previous   []string
		candidates []source.Listed
	}{
		{term.Tables, s.tables, s.previous.Tables, roots},
		{term.Refresh, s.refresh, s.previous.Refresh, chosen},
		{term.Append, s.append, s.previous.Append, chosen},
	} {
		for _, p := range list.patterns {
			matched := slices.ContainsFunc(list.candidates, func(l source.Listed) bool {
				return p.Matches(l.Schema, l.Name) && (!p.Wild || !onRequest(l.Kind) && (!l.Extension || slices.Contains(chosen, l)))
			})
			if !p.Exclude && !matched && !slices.Contains(list.previous, p.Text) {
				return nil, unmatched(list.setting, p, listed)
			}
		}
	}
	return chosen, s.targets.check(s.previousTargets, listed)
}

func onRequest(kind source.Kind) bool { return kind != source.Plain && kind != source.Partitioned }

func unmatched(setting term.Setting, p pattern.Pattern, listed []source.Listed) error {
	err := fault.OfSetting(fault.PatternUnmatched, setting, "%q matches no table", p.Text)
	inAnyCase := p.InAnyCase()
	for _, l := range listed {
		name := pg.Show(l.Schema, l.Name)
		switch {
		case p.Matches(l.Schema, l.Name) && l.Chunk:
			return err.WithHint("%s is a part of a TimescaleDB hypertable, and is not mirrored on its own", name)
		case p.Matches(l.Schema, l.Name) && l.Parent != 0:
			return err.WithHint("%s is a partition: name the partitioned table, which is mirrored as a whole", name)
		case p.Matches(l.Schema, l.Name):
			return err.WithHint("to mirror %s, name it in %s", name, term.Tables)
		case !p.Wild && inAnyCase(l.Name):
			return err.WithHint("did you mean %s?", name)
		}
	}
	return err.WithHint("check the spelling and the database; patterns look like public.orders or 'public.*'")
}

// requested returns the mode that the user has asked for, or "".
func (s *Selector) requested(t source.Table) state.Mode {
	switch {
	case len(s.refresh) > 0 && s.refresh.Include(t.Schema, t.Name, false):
		return state.Refresh
	case len(s.append) > 0 && s.append.Include(t.Schema, t.Name, false):
		return state.Append
	}
	return ""
}

// earlierLists returns the allow-lists that earlier runs have had for a name.
func (s *Selector) earlierLists(name state.SourceName) allowLists {
	lists := listsFor(s.previousRules, name)
	for _, r := range s.heldRules {
		lists = lists.with(listsFor([]rule{r}, name).restricting())
	}
	return lists
}

// Shown names the columns of a table that the rules neither leave out nor mask with NULL.
func (s *Selector) Shown(t source.Table) (names []string) {
	ruled := applyRules(slices.Concat(s.heldRules, s.rules), nameOf(t.Relation), t.Relation)
	unlisted := listsFor(slices.Concat(s.heldRules, s.rules), nameOf(t.Relation)).lacking(t.Relation)
	for num, a := range liveColumns(t.Relation) {
		if mask := ruled.columns[num].value; !unlisted[num] && mask != state.Omitted && mask != state.MaskNull {
			names = append(names, a.Name)
		}
	}
	return names
}

// targets maps source schemas to the lake schemas that the user wants for them.
type targets struct {
	named map[string]string
	// others is for every other schema, whose name takes the place of a *. If it is empty, they keep their names.
	others string
}

const targetName = `("(?:[^"]|"")+"|[^"=]+?)`

var targetEntry = regexp.MustCompile(`^\s*(?:` + targetName + `\s*=\s*)?` + targetName + `\s*$`)

// parseTargets reads entries such as public=shop and *=shop_*. Without a source, an entry is for all schemas.
func parseTargets(entries []string) (targets, error) {
	t := targets{named: map[string]string{}}
	for _, entry := range entries {
		invalid := func(why string) error {
			return fault.OfSetting(fault.ConfigInvalid, term.TargetSchemas, "%q %s", entry, why).
				WithHint("write SOURCE=LAKE, such as public=shop, or '*=shop_*' for every schema")
		}
		match := targetEntry.FindStringSubmatch(entry)
		if match == nil || strings.TrimSpace(match[2]) == "" {
			return t, invalid("is no mapping")
		}
		from := unquote(match[1])
		to := unquote(match[2])
		forAll := match[1] == "" || match[1] == "*"
		switch {
		case schemaNamespace().has(to):
			return t, invalid("names a schema that the lake keeps for itself")
		case forAll && t.others != "", !forAll && t.named[from] != "":
			return t, invalid("maps a schema for the second time")
		case forAll:
			t.others = to
		default:
			t.named[from] = to
		}
	}
	return t, nil
}

func unquote(name string) string {
	if strings.HasPrefix(name, `"`) {
		return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
	}
	return name
}

// of returns the name that a schema should have in the lake.
func (t targets) of(schema string) string {
	switch {
	case t.named[schema] != "":
		return t.named[schema]
	case t.others != "":
		return strings.ReplaceAll(t.others, "*", schema)
	}
	return schema
}

// check takes a new entry for a schema without tables for a typing mistake.
func (t targets) check(previous targets, listed []source.Listed) error {
	for schema := range t.named {
		if previous.named[schema] == "" && !slices.ContainsFunc(listed, func(l source.Listed) bool { return l.Schema == schema }) {
			return fault.OfSetting(fault.PatternUnmatched, term.TargetSchemas,
				"maps %q, but the source has no table in such a schema", schema).
				WithHint("write the source's schema first, as in public=shop")
		}
	}
	return nil
}
