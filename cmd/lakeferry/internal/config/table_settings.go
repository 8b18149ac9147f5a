package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lakeferry/lakeferry/loader"
)

// tableSettings lists every key of an entry of table_settings, bound to its field of t. For each key, the last entry that
// matches a table decides. A name with a hyphen here has an underscore in the file.
func tableSettings(t *loader.TableSettings) []Setting {
	fileSize := size(&t.FileBytes)
	fileSize.Wants = "a size such as 256MB"
	return []Setting{
		{Name: "match", Field: list(Patterns, &t.Match), Help: "patterns of the tables that this entry is for"},
		// These two have no field, because applyRules makes them part of the lists tables, refresh and append.
		{Name: "mode", Field: choice(new(string), "stream", "refresh", "append"),
			Help: "how the tables are kept up to date; stream falls back to refresh for a table without a replica identity"},
		{Name: "exclude", Field: boolean(new(bool)),
			Help: "true leaves the tables out; false takes them in, even if tables does not"},

		{Name: "history", Field: optional(Bool, parseBool, &t.History), Help: "keep every committed version of every row in TABLE__history"},
		{Name: "soft-delete", Field: optional(Bool, parseBool, &t.SoftDelete),
			Help: "keep a deleted row, with its time in the column _deleted_at"},
		{Name: "synced-at", Field: optional(Bool, parseBool, &t.SyncedAt), Help: "add the column _synced_at, which says when each row last changed"},
		{Name: "iceberg", Field: optional(Bool, parseBool, &t.Iceberg), Help: "also publish the table for Iceberg's readers, over the same files"},
		{Name: "columns", Field: columns(into(&t.Columns)),
			Help: "the only columns to mirror, so that those added later are left out too; '*' takes earlier lists back"},
		{Name: "omit", Field: columns(func(names []string) { t.Omit = append(t.Omit, names...) }),
			Help: "columns to leave out; those of several entries add up"},
		{Name: "mask-null", Field: mask(t, "null"), Help: "columns whose values become NULL"},
		{Name: "mask-hmac", Field: mask(t, "hmac"), Help: "columns whose values become their HMAC under mask_key, so that joins still work"},
		{Name: "unmask", Field: mask(t, "none"),
			Help: "columns to show in the clear, although an earlier entry or an earlier run omits or masks them"},
		{Name: "filter", Field: Field{Parse: asTyped, Store: func(texts []string) { t.Filter = new(strings.Join(texts, "")) }},
			Help: "a condition in Postgres's SQL that the mirrored rows must meet; an empty one shows all rows"},
		{Name: "types", Field: columnTypes(t),
			Help: "columns, each with its type in the lake: VARCHAR for any, JSON for json, DOUBLE or DECIMAL(p,s) for numeric"},
		{Name: "partition-by", Field: columns(into(&t.PartitionBy)),
			Help: "columns, or year(), month() or day() of one, by which the lake divides its files"},
		{Name: "sort-by", Field: columns(into(&t.SortBy)), Help: "columns, each with an optional DESC, by which the rows of a file are sorted"},
		{Name: "compression", Field: choice(&t.Compression, "snappy", "zstd", "gzip", "lz4", "brotli", "uncompressed"),
			Help: "the compression of the Parquet files"},
		{Name: "file-size", Field: fileSize, Help: "the size that data files should have"},
		{Name: "format", Field: choice(&t.Format, "parquet", "vortex"),
			Help: "the format of the data files; vortex is for the modes append and refresh"},
	}
}

// TableKeys returns the keys of an entry of table_settings.
func TableKeys() []Setting { return tableSettings(new(loader.TableSettings)) }

func isShaping(name string) bool { return name != "match" && name != "mode" && name != "exclude" }

// listed matches an element of a list that is written with commas.
var listed = regexp.MustCompile(`(?:"[^"]*"|[^,])+`)

func columns(store func(names []string)) Field {
	return Field{Kind: List, Parse: asTyped, Store: func(texts []string) {
		names := []string{}
		for _, text := range texts {
			for _, name := range listed.FindAllString(text, -1) {
				names = append(names, strings.TrimSpace(name))
			}
		}
		store(names)
	}}
}

// columnTypes leaves it to the loader to say which types there are.
func columnTypes(t *loader.TableSettings) Field {
	return Field{Kind: Mapping, Wants: "{code: VARCHAR, price: 'DECIMAL(12,2)'}", Parse: asTyped, Store: func(texts []string) {
		for pair := range slices.Chunk(texts, 2) {
			if t.Types == nil {
				t.Types = map[string]string{}
			}
			t.Types[pair[0]] = pair[1]
		}
	}}
}

// mask leaves a column alone that has a mask already. The rows of the table go from the mask that shows the least to the
// one that shows the most, so of a column that one entry names twice, the least is shown.
func mask(t *loader.TableSettings, kind string) Field {
	return columns(func(names []string) {
		for _, name := range names {
			if t.Masks == nil {
				t.Masks = map[string]string{}
			}
			if t.Masks[name] == "" {
				t.Masks[name] = kind
			}
		}
	})
}

// TableSettings returns the entries of table_settings that shape lake tables. The result is not nil.
func (p *Pipeline) TableSettings() ([]loader.TableSettings, error) {
	shapes := []loader.TableSettings{}
	for _, rule := range p.rules {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(rule)), isShaping) {
			continue
		}
		var shape loader.TableSettings
		for _, s := range tableSettings(&shape) {
			values, err := p.file.get(rule, s.Name)
			if err != nil {
				return nil, err
			}
			if _, has := rule[s.Name]; has {
				s.Store(Texts(values))
			}
		}
		shapes = append(shapes, shape)
	}
	return shapes, nil
}

func (f *File) readRules(node *yaml.Node) ([]block, error) {
	const shape = "write each entry like `- {match: public.events, mode: append}`"
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		return nil, f.errorAt(node.Line, "%s must be a list", rulesKey).WithHint(shape)
	}
	rules := []block{}
	for _, element := range node.Content {
		if resolved(element).Kind != yaml.MappingNode {
			return nil, f.errorAt(element.Line, "an entry of %s must hold keys with values", rulesKey).WithHint(shape)
		}
		entries, err := f.entries(element, rulesKey)
		if err != nil {
			return nil, err
		}
		rule := block{}
		for _, e := range entries {
			key, known := find(TableKeys(), e.name)
			if !known {
				return nil, f.unknownKey(e, TableKeys())
			}
			if err := f.read(rule, key, e); err != nil {
				return nil, err
			}
		}
		if len(rule["match"].items) == 0 || len(rule) < 2 {
			return nil, f.errorAt(element.Line, "an entry of %s needs match and a setting", rulesKey).WithHint(shape)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// applyRules appends to the list of --tables, --refresh or --append what the settings of tables mean for it.
func (p *Pipeline) applyRules(name string, list []Value) ([]Value, error) {
	decides := map[string]string{"tables": "exclude", "refresh": "mode", "append": "mode"}[name]
	if decides == "" {
		return list, nil
	}
	for _, rule := range p.rules {
		decision, err := p.file.get(rule, decides)
		if err != nil {
			return nil, err
		}
		if len(decision) == 0 {
			continue
		}
		matches, err := p.file.get(rule, "match")
		if err != nil {
			return nil, err
		}
		for _, match := range matches {
			if strings.ContainsAny(match.Text[:1], "!+") {
				return nil, p.file.errorAt(rule["match"].line, "a pattern of match cannot start with %s", match.Text[:1]).
					WithHint("make the exception in an entry further down, which wins over this one")
			}
			switch word := strings.ToLower(decision[0].Text); {
			case word == name && len(list) == 0:
			case word == name || name == "tables" && !IsTrue(word):
				match.Text = "+" + match.Text
			case name == "tables" || len(list) > 0:
				match.Text = "!" + match.Text
			default:
				continue // An exclusion alone would give all other tables this mode.
			}
			list = append(list, match)
		}
	}
	return list, nil
}
