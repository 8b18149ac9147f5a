package plan

import (
	"reflect"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// setAside adds a table to p.Aside, and also to p.Absent if it is new.
func (in Input) setAside(p *Plan, table source.Table, mode state.Mode, code fault.Code) {
	if record, known := in.Records[table.OID]; known && !record.Removed {
		p.Aside = append(p.Aside, markAside(record, code))
		return
	}
	p.Aside = append(p.Aside, state.Record{Source: table})
	p.Absent = append(p.Absent, state.Absent{OID: table.OID, SourceName: nameOf(table.Relation), Mode: mode, AsideFor: code})
}

func markAside(record state.Record, code fault.Code) state.Record {
	record.AsideFor = code
	return record.Amended()
}

// awaitSuccessors moves records from gone to p.Awaiting.
func (in Input) awaitSuccessors(p *Plan, gone map[uint32]state.Record) {
	codes := map[state.SourceName]fault.Code{}
	for _, table := range in.Tables {
		codes[nameOf(table.Relation)] = in.Aside[table.OID]
	}
	for _, record := range inOrder(gone) {
		if code := codes[nameOf(record.Source.Relation)]; code != "" && !record.Retired {
			p.Awaiting = append(p.Awaiting, markAside(record, code))
			delete(gone, record.Source.OID)
		}
	}
}

// Behind returns the records that must say, with any commit, that their tables' changes are passed by.
func (p *Plan) Behind() []state.Record {
	return slices.DeleteFunc(slices.Concat(p.Aside, p.Awaiting), func(r state.Record) bool { return r.AsideFor == "" })
}

// DiffersFor reports whether the selector asks something else of a table than another selection does.
func (s *Selector) DiffersFor(t source.Table, selection state.Selection) bool {
	other, err := NewSelector(state.Selection{}, selection)
	return err != nil || !reflect.DeepEqual(s.askedOf(t), other.askedOf(t))
}

// request is all that a selection says of one table.
type request struct {
	selected, named bool
	mode            state.Mode
	schema          string
	settings        settings
	masks           map[int16]string
	lists           allowLists
	filter          string
}

func (s *Selector) askedOf(t source.Table) request {
	ruled := applyRules(s.rules, nameOf(t.Relation), t.Relation)
	r := request{
		selected: s.tables.Include(t.Schema, t.Name, false), named: s.takesIn(nameOf(t.Relation)), mode: s.requested(t),
		schema: s.targets.of(t.Schema), settings: s.settingsOf(t.Schema, t.Name), filter: ruled.filter.value,
		lists: listsFor(s.rules, nameOf(t.Relation)),
	}
	for num, mask := range ruled.columns {
		put(&r.masks, num, mask.value)
	}
	return r
}
