package backlog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// records reads rows of words, with - for NULL, whose columns have the types that some letters name: integer, float, text or boolean.
func records(t *testing.T, types string, rows ...string) array.RecordReader {
	if len(rows) == 0 {
		return nil
	}
	byLetter := map[rune]arrow.DataType{
		'i': arrow.PrimitiveTypes.Int64, 'f': arrow.PrimitiveTypes.Float64, 't': arrow.BinaryTypes.String, 'b': arrow.FixedWidthTypes.Boolean,
	}
	var fields []arrow.Field
	for i, letter := range types {
		fields = append(fields, arrow.Field{Name: lake.StagedColumn(i), Type: byLetter[letter], Nullable: true})
	}
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	for _, row := range rows {
		for i, value := range strings.Fields(row) {
			if value == "-" {
				builder.Field(i).AppendNull()
			} else {
				laketest.Must(t, builder.Field(i).AppendValueFromString(value))
			}
		}
	}
	reader, err := array.NewRecordReader(builder.Schema(), []arrow.RecordBatch{builder.NewRecordBatch()})
	laketest.Must(t, err)
	return reader
}

func columns(types string) (all []lake.Column) {
	for i, letter := range types {
		all = append(all, lake.Column{Name: lake.StagedColumn(i), Type: map[rune]string{'i': "BIGINT", 'f': "DOUBLE", 't': "VARCHAR"}[letter]})
	}
	return all
}

// listed prints a relation's first n columns as a script has them.
func listed(t *testing.T, l *lake.Lake, rows *lake.Staged, n int) string {
	if rows == nil {
		return ""
	}
	return laketest.Answer(t, l, fmt.Sprintf(`SELECT string_agg(line, ', ' ORDER BY line) FROM (
		SELECT concat_ws(' ', *COLUMNS(*)) AS line FROM (SELECT coalesce(COLUMNS(*)::VARCHAR, '-') FROM (SELECT %s FROM %s)))`,
		lake.StagedColumns(n), rows.SQL()))
}

func TestCollapse(t *testing.T) {
	l := laketest.Fresh(t)
	byID := []int{0}
	keyed := Shape{Columns: columns("it"), Key: byID}
	lenient := Shape{Columns: columns("it"), Key: byID, Lenient: true}
	soft := Shape{Columns: columns("iti"), Key: byID, Lenient: true, SoftDelete: true}
	filtered := soft
	filtered.Filtered = true
	versions := Shape{Columns: columns("itii"), Key: byID, EventWidth: 1}
	const diverged = "diverged"
	// A batch is written as deletes / inserts / patches. Patches have a flag for the second column.
	for name, c := range map[string]struct {
		shape   Shape
		batches []string
		want    string
		absent  int64
	}{
		"only a key's last row stays":           {keyed, []string{"1/1 a, 2 b/", "1, 3/1 c/", "1/1 d/"}, "1, 3/1 d, 2 b/", 0},
		"a new key is looked for in the lake":   {keyed, []string{"/1 a/", "1//"}, "1//", 1},
		"a key is deleted twice":                {keyed, []string{"1//", "1//"}, diverged, 0},
		"two rows share a key":                  {keyed, []string{"/1 a/", "/1 b/", "1//", "1//"}, diverged, 0},
		"a lenient delete takes any number":     {lenient, []string{"1//", "1/1 a/", "/1 b/", "1/1 c/"}, "1/1 c/", 0},
		"a NULL key equals none":                {lenient, []string{"/- a/", "-//"}, "-/- a/", 0},
		"a patch follows its row to a new key":  {keyed, []string{"1//2 - 1 true", "2//3 - 2 true"}, "1, 2//3 - 1 true", 1},
		"floats are equal as for DuckDB":        {Shape{Columns: columns("ft")}, []string{"/0 a, NaN a, 1 a/", "-0 a, NaN a//"}, "/1.0 a/", 0},
		"a patch finds no row":                  {lenient, []string{"1//", "1//1 - 1 true"}, diverged, 0},
		"a marked row lends nothing":            {soft, []string{"1/1 a 7/", "1//1 - 8 1 true"}, diverged, 0},
		"a live row lends beside a marked one":  {soft, []string{"1/1 a 7, 1 b -/", "1//1 - 8 1 true"}, "1/1 b 8/", 0},
		"a mark outside the filter is left out": {filtered, []string{"1//", "1//1 - 8 1 true"}, "1//", 0},
		"a mark needs no value":                 {soft, []string{"1/1 a -/", "1//1 a 8 1 false"}, "1/1 a 8/", 0},
		"a multiset loses one row for each": {
			Shape{Columns: columns("it")}, []string{"1 -/1 a, 1 a, 2 -/", "1 a, 2 -, 2 -//"}, "1 -, 2 -/1 a/", 0,
		},
		"versions get their ends": {
			versions, []string{"1 10/1 a 10 20, 1 b 20 -/", "1 30//1 - 30 - 1 true", "1 40//"}, "1 10/1 a 10 20, 1 b 20 30, 1 b 30 40/", 0,
		},
		"a version that nobody saw goes, but lends": {
			versions, []string{"1 10/1 a 10 -/", "1 10//1 - 10 - 1 true"}, "1 10/1 a 10 -/", 0,
		},
		"the latest equal version ends first": {
			Shape{Columns: columns("itii"), EventWidth: 1}, []string{"/1 a 10 -/", "/1 a 20 -/", "1 a 30//"}, "/1 a 10 -, 1 a 20 30/", 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var row string
			for _, column := range c.shape.Columns {
				row += map[string]string{"BIGINT": "i", "DOUBLE": "f", "VARCHAR": "t"}[column.Type]
			}
			key := row[:len(c.shape.identity())] + strings.Repeat("i", c.shape.EventWidth)
			b := New(l, c.shape)
			defer func() { laketest.Must(t, b.Drop(t.Context())) }()
			for _, text := range c.batches {
				parts := strings.Split(text, "/")
				read := func(part int, types string) array.RecordReader {
					return records(t, types, strings.FieldsFunc(parts[part], func(r rune) bool { return r == ',' })...)
				}
				laketest.Must(t, b.Add(Batch{Deletes: read(0, key), Inserts: read(1, row), Patches: read(2, row+"ib"), Unsent: []int{1}}))
			}
			net, err := b.Collapse(t.Context())
			got := diverged
			if !errors.Is(err, lake.ErrDiverged) {
				laketest.Must(t, err)
				rows, err := b.StageRows(t.Context())
				laketest.Must(t, err)
				got = listed(t, l, net.Deletes, len(key)) + "/" + listed(t, l, rows, len(row)) + "/" + listed(t, l, net.Patches, len(row)+2)
			}
			if got != c.want || net.Absent != c.absent {
				t.Errorf("got %q with %d absent, want %q with %d", got, net.Absent, c.want, c.absent)
			}
		})
	}

	t.Run("a backlog is full when its deletes would fill the memory", func(t *testing.T) {
		l.Engine().Memory = 3 * bytesPerDelete
		b := New(l, keyed)
		for deletes := 1; deletes <= 3; deletes++ {
			laketest.Must(t, b.Add(Batch{Deletes: records(t, "i", fmt.Sprint(deletes)), Inserts: records(t, "it", "7 a", "8 b")}))
			if b.Full() != (deletes == 3) {
				t.Errorf("with %d deletes, Full is %t", deletes, b.Full())
			}
		}
		laketest.Must(t, b.Drop(t.Context()))
	})

	t.Run("random batches leave what they would one by one", func(t *testing.T) {
		// Little memory makes for several pages of events, and shelves that forget.
		l.Engine().Memory = 256 << 10
		playRandomly(t, l)
	})
}

// playRandomly changes rows with three values, any of which an update may leave unsent.
func playRandomly(t *testing.T, l *lake.Lake) {
	const keys = 400
	random := rand.New(rand.NewPCG(1, 1))
	table := laketest.Describe(l, "random", "id BIGINT, a VARCHAR, b VARCHAR, c VARCHAR")
	laketest.Create(t, l, table, fmt.Sprintf("SELECT range, 'a' || range, 'b' || range, 'c' || range FROM range(%d)", keys))
	held := map[int][3]string{}
	for id := range keys {
		held[id] = [3]string{fmt.Sprint("a", id), fmt.Sprint("b", id), fmt.Sprint("c", id)}
	}
	b := New(l, Shape{Columns: table.Columns, Key: []int{0}})
	for range 30 {
		var deletes, inserts, patches []string
		// The columns that have flags differ from batch to batch.
		unsent := [][]int{{1, 2, 3}, {1, 2, 3}, {1, 3}}[random.IntN(3)]
		for pair := range slices.Chunk(random.Perm(2 * keys)[:keys/2], 2) {
			from := pair[0]
			to := from
			if _, taken := held[pair[1]]; !taken && random.IntN(3) == 0 {
				to = pair[1]
			}
			row, exists := held[from]
			if exists {
				deletes = append(deletes, fmt.Sprint(from))
				delete(held, from)
			}
			if random.IntN(10) == 0 {
				continue
			}
			var values, flags string
			for i := range row {
				lacks := exists && slices.Contains(unsent, 1+i) && random.IntN(5) > 0
				if lacks {
					values += " -"
				} else {
					row[i] = fmt.Sprintf("%0*d", random.IntN(300), random.Int())
					values += " " + row[i]
				}
				if slices.Contains(unsent, 1+i) {
					flags += fmt.Sprint(" ", lacks)
				}
			}
			held[to] = row
			if strings.Contains(flags, "true") {
				patches = append(patches, fmt.Sprintf("%d%s %d%s", to, values, from, flags))
			} else {
				inserts = append(inserts, fmt.Sprint(to, values))
			}
		}
		laketest.Must(t, b.Add(Batch{
			Deletes: records(t, "i", deletes...), Inserts: records(t, "ittt", inserts...),
			Patches: records(t, "ittti"+strings.Repeat("b", len(unsent)), patches...), Unsent: unsent,
		}))
	}
	net, err := b.Collapse(t.Context())
	laketest.Must(t, err)
	merge := lake.Merge{Key: []int{0}, Deletes: net.Deletes, Absent: net.Absent, Patches: lake.Patches{Rows: net.Patches, Columns: net.Unsent}}
	laketest.Must(t, b.Rows(t.Context(), 2, func(parts []array.RecordReader) (err error) {
		merge.Written, err = l.Write(t.Context(), table, parts...)
		return err
	}))
	if net.Patches.Rows() == 0 || net.Absent == 0 {
		t.Fatalf("the batches leave %d patches and %d absent keys", net.Patches.Rows(), net.Absent)
	}
	laketest.Transact(t, l, func(tx *lake.Tx) error { return tx.Merge(t.Context(), table, merge) })
	laketest.Must(t, b.Drop(t.Context()))
	var want []string
	for id, row := range held {
		want = append(want, fmt.Sprint(id, " ", strings.Join(row[:], " ")))
	}
	laketest.WantRows(t, l, "FROM lake.random", want...)
}
