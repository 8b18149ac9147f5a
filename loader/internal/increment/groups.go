package increment

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/canon"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// groups divides keys alike in both databases.
type groups struct {
	// atSource and inLake are the expressions for the number of a key's group.
	atSource, inLake string
	// column is set if each group is a span of that integer column, which leads the key's index, and has 2^shift values.
	column string
	shift  int
}

var oneGroup = groups{atSource: "0", inLake: "0"}

// mostGroups is about as many as Postgres can count in its default work_mem.
const mostGroups = 1 << 15

func isInteger(c state.Column) bool {
	kinds := []arrowconv.Kind{arrowconv.Int16, arrowconv.Int32, arrowconv.Int64}
	return c.Mask == "" && !c.Type.List && slices.Contains(kinds, c.Type.Kind)
}

// chooseGroups returns some that hold about as many keys each, and their sizes in the lake.
func (s *search) chooseGroups(ctx context.Context, held survey, lost int64) (groups, map[int64]int64, error) {
	// With this many, the counts take about as many bytes as the keys that are read afterwards.
	wanted := min(int64(math.Sqrt(float64(held.others)*float64(lost))), mostGroups)
	if wanted < 2*lost {
		return oneGroup, nil, nil
	}
	if isInteger(s.keyTable.Columns[0]) {
		g := s.spans(held, wanted)
		sizes, err := s.countInLake(ctx, g)
		// A first column with few values, or with some far from the others, leaves most keys in a few spans.
		if err != nil || int64(len(sizes)) > wanted/16 && slices.Max(slices.Collect(maps.Values(sizes))) <= held.others/(2*lost) {
			return g, sizes, err
		}
	}
	g, err := s.hashes(ctx, wanted)
	if err != nil || g == oneGroup {
		return g, nil, err
	}
	sizes, err := s.countInLake(ctx, g)
	return g, sizes, err
}

func (s *search) spans(held survey, wanted int64) groups {
	g := groups{column: pg.Ident(s.keyTable.SourceName(0)), shift: bits.Len64(uint64(held.greatest-held.least) / uint64(wanted))}
	g.atSource = fmt.Sprintf("(%s >> %d)", g.column, g.shift)
	g.inLake = fmt.Sprintf("(%s >> %d)", lake.StagedColumn(0), g.shift)
	return g
}

// hashes goes by those of the key's columns that Postgres can hash as the lake has them.
func (s *search) hashes(ctx context.Context, wanted int64) (groups, error) {
	var atSource []canon.Form
	var inLake []string
	for i, c := range s.keyTable.Columns {
		recoded := s.Encoding.Name() != "UTF8" && canon.ClassOf(c.Type) == canon.AsText
		if c.Mask == "" && !c.Type.Escaped && !recoded {
			typ := canon.TypeOf(c, s.table.Source.Attribute(c.Num))
			atSource = append(atSource, canon.SourceForm(typ, pg.Ident(s.keyTable.SourceName(i)), false, false))
			inLake = append(inLake, canon.LakeForm(typ, lake.StagedColumn(i)))
		}
	}
	if alike, err := canon.HashesAlike(ctx, s.Snapshot.Control); err != nil || !alike || len(inLake) == 0 {
		return oneGroup, err
	}
	function, err := s.Lake.Define(ctx, canon.HashRows)
	return groups{
		atSource: fmt.Sprintf("(%s %% %d)", canon.SourceHash(atSource), wanted),
		inLake:   fmt.Sprintf("(%s(%s) %% %d)", function, strings.Join(inLake, ", "), wanted),
	}, err
}

// read is a query for some keys.
type read struct {
	part  source.Range
	where string
}

// spansAtOnce limits the spans that one query looks up in the index.
const spansAtOnce = 500

// reads returns the queries for the keys of some of all groups. A few spans are looked up, and else the ranges are scanned.
func (g groups) reads(ranges []source.Range, some []int64, all int) (reads []read) {
	for _, part := range ranges {
		switch {
		case g == oneGroup:
			reads = append(reads, read{part: part})
		case g.column == "" || len(some) > all/8:
			reads = append(reads, read{part, fmt.Sprintf("%s = ANY('{%s}'::bigint[])", g.atSource, list(some))})
		case part.First == 0:
			for spans := range slices.Chunk(some, spansAtOnce) {
				reads = append(reads, read{source.Range{Relation: part.Relation}, g.withinSpans(spans)})
			}
		}
	}
	return reads
}

func (g groups) withinSpans(spans []int64) string {
	terms := make([]string, len(spans))
	for i, span := range spans {
		first := span << g.shift
		terms[i] = fmt.Sprintf("%[1]s >= '%[2]d'::bigint AND %[1]s <= '%[3]d'::bigint", g.column, first, first+(1<<g.shift-1))
	}
	return strings.Join(terms, " OR ")
}

func (g groups) amongInLake(some []int64) string {
	return fmt.Sprintf("%s IN (SELECT unnest(string_split('%s', ','))::BIGINT)", g.inLake, list(some))
}

func list(numbers []int64) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = strconv.FormatInt(n, 10)
	}
	return strings.Join(texts, ",")
}
