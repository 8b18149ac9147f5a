package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/loader"
)

var boolWords = []string{"true", "false", "yes", "no", "on", "off"}

// shapeKeys holds the keys of an entry of table_settings that shape a lake table.
var shapeKeys = []Key{
	choiceKey("history", Bool, "keep every committed version of every row in TABLE__history", boolWords...),
	choiceKey("soft-delete", Bool, "keep a deleted row, with its time in the column _deleted_at", boolWords...),
	{Name: "omit", Kind: List, Help: "columns to leave out; those of several entries add up"},
	{Name: "mask-null", Kind: List, Help: "columns whose values become NULL"},
	{Name: "mask-hmac", Kind: List, Help: "columns whose values become their HMAC under mask_key, so that joins still work"},
	{Name: "unmask", Kind: List, Help: "columns to show in the clear, although an earlier entry or an earlier run omits or masks them"},
	{Name: "filter", Kind: Text, Help: "a condition in Postgres's SQL that the mirrored rows must meet; an empty one shows all rows"},
	{Name: "partition-by", Kind: List, Help: "columns, or year(), month() or day() of one, by which the lake divides its files"},
	{Name: "sort-by", Kind: List, Help: "columns, each with an optional DESC, by which the rows of a file are sorted"},
	choiceKey("compression", Choice, "the compression of the Parquet files", "snappy", "zstd", "gzip", "lz4", "brotli", "uncompressed"),
	{
		Name: "file-size", Kind: Size, Help: "the size that data files should have",
		Accepts: func(text string) bool { _, ok := ParseSize(text); return ok }, Wants: "a size such as 256MB",
	},
	choiceKey("format", Choice, "the format of the data files; vortex is for the modes append and refresh", "parquet", "vortex"),
}

// listed matches an element of a list that is written with commas.
var listed = regexp.MustCompile(`(?:"[^"]*"|[^,])+`)

// Shapes returns the entries of table_settings that shape lake tables. The result is not nil.
func (p *Pipeline) Shapes() ([]loader.TableSettings, error) {
	shapes := []loader.TableSettings{}
	for _, rule := range p.rules {
		if !slices.ContainsFunc(shapeKeys, func(key Key) bool { _, has := rule[key.Name]; return has }) {
			continue
		}
		// A key that is there without a value has an empty list, and one that is not there has nil.
		texts := map[string][]string{}
		for name, setting := range rule {
			values, err := rule.get(p.file, name)
			if err != nil {
				return nil, err
			}
			texts[name] = []string{}
			for _, value := range values {
				if setting.key.Kind != List {
					texts[name] = append(texts[name], value.Text)
					continue
				}
				for _, element := range listed.FindAllString(value.Text, -1) {
					texts[name] = append(texts[name], strings.TrimSpace(element))
				}
			}
		}
		shapes = append(shapes, shapeOf(texts))
	}
	return shapes, nil
}

func shapeOf(texts map[string][]string) loader.TableSettings {
	word := func(name string) string { return strings.ToLower(strings.Join(texts[name], "")) }
	flag := func(name string) *bool {
		if word(name) == "" {
			return nil
		}
		return new(slices.Contains([]string{"true", "yes", "on"}, word(name)))
	}
	shape := loader.TableSettings{
		Match: texts["match"], History: flag("history"), SoftDelete: flag("soft-delete"),
		PartitionBy: texts["partition-by"], SortBy: texts["sort-by"], Compression: word("compression"), Format: word("format"),
	}
	shape.Omit = append(shape.Omit, texts["omit"]...)
	shape.FileBytes, _ = ParseSize(word("file-size")) // it has been checked, or is not set
	if texts["filter"] != nil {
		shape.Filter = new(strings.Join(texts["filter"], ""))
	}
	// Of a column that one entry names twice, the least is shown.
	for _, mask := range [][2]string{{"unmask", "none"}, {"mask-hmac", "hmac"}, {"mask-null", "null"}} {
		for _, column := range texts[mask[0]] {
			if shape.Masks == nil {
				shape.Masks = map[string]string{}
			}
			shape.Masks[column] = mask[1]
		}
	}
	return shape
}
