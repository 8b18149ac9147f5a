package lake

import (
	"os"
	"testing"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// BenchmarkFormats has DuckDB write the same million log rows as a Parquet table and as a Vortex table, and read both
// through the lake.
func BenchmarkFormats(b *testing.B) {
	ctx := b.Context()
	must := func(b *testing.B, err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	l, err := Open(ctx, Options{Location: b.TempDir(), Create: true, ExtensionDir: testenv.ExtensionDir(b)})
	must(b, err)
	defer l.Close()
	must(b, l.loadVortex(ctx))
	must(b, l.Exec(ctx, `CREATE TABLE memory.log AS SELECT id, make_timestamptz(1900000000000000 + id * 1000) AS seen,
		(hash(id) % 50000)::INTEGER AS account, (hash(id, 1) % 100000 / 100)::DECIMAL(12,2) AS amount,
		'/shop/item/' || hash(id, 2) % 5000 AS page, md5(id::VARCHAR) AS token FROM range(1000000) r(id)`))
	columns := []Column{{"id", "BIGINT"}, {"seen", "TIMESTAMPTZ"}, {"account", "INTEGER"}, {"amount", "DECIMAL(12,2)"}, {"page", "VARCHAR"}, {"token", "VARCHAR"}}
	for _, format := range []Format{Parquet, Vortex} {
		table := Table{Name: Name{"main", string(format)}, Columns: columns, Folder: l.data + "main/" + string(format) + "/"}
		var parquet []File
		var vortex VortexFile
		write := func() (err error) {
			if format == Vortex {
				vortex, err = l.writeVortexFrom(ctx, table, "memory.log")
			} else {
				parquet, err = l.writeFile(ctx, l.db, table, func(target string) (int64, error) { return l.Count(ctx, "COPY memory.log TO "+target) })
			}
			return err
		}
		must(b, write())
		must(b, l.transact(ctx, func(tx *Tx) error {
			if format == Vortex {
				return tx.PublishVortex(ctx, table, []VortexFile{vortex})
			}
			if err := tx.Create(ctx, table); err != nil {
				return err
			}
			return tx.AddFiles(ctx, table, parquet)
		}))
		info, err := os.Stat(append(Paths(parquet), vortex.Path)[0])
		must(b, err)
		b.Run(string(format)+"/write", func(b *testing.B) {
			for b.Loop() {
				must(b, write())
			}
			b.ReportMetric(float64(info.Size())/(1<<20), "MiB")
		})
		for name, query := range map[string]string{
			"scan":   "SELECT max(hash(id, seen, account, amount, page, token)) FROM $",
			"sum":    "SELECT sum(amount) FROM $",
			"lookup": "SELECT max(token) FROM $ WHERE id = 777777",
		} {
			b.Run(string(format)+"/"+name, func(b *testing.B) {
				for b.Loop() {
					must(b, l.Exec(ctx, fill(query, duck.Ident(Alias, string(format)))))
				}
			})
		}
	}
}
