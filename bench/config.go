package bench

import (
	"cmp"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
)

// Config describes a benchmark. Only Source is required.
type Config struct {
	// Source is a libpq URL or conninfo string. The benchmark works in a database of its own on that server, or in a
	// schema of its own if the role may not create a database.
	Source string
	// Program is the lakeferry command to measure, which must be of this package's release. The default is the one on PATH.
	Program string

	// Workloads holds names of workloads and of the groups "copy", "catch-up", "idle", "commands", "growth", "default" and "all".
	// Only "growth" holds the workloads of several times the size, and a group holds those in an object store only if Bucket is set.
	// It holds vectors only if the role can create pgvector's extension in a database of its own.
	// An entry may hold several, separated by commas. The default is lineitem and scattered.
	Workloads []string
	// Baselines holds names of baselines, or "default", "all" or "none".
	// The default is floor, walsender, duckdb, fresh, one-decoder and temporal.
	Baselines []string
	// Scale multiplies the numbers of rows and changes. The default is 1.
	Scale float64
	// Repeat is the number of timed runs behind each result. The default is 3.
	Repeat int
	// Checkpoint has the whole server write a checkpoint before changes are made and before timed runs.
	Checkpoint bool
	// Soak is how long the follow workload runs. The default is one minute.
	Soak time.Duration

	// Catalog is the URL of a Postgres database, and Bucket that of a folder in an object store, which S3 says how to
	// reach. The workloads that need them make schemas in the one and a folder in the other, and remove them.
	Catalog, Bucket string
	S3              lake.S3
	// Temporal is the address of a server, without TLS, for the baseline of that name.
	Temporal string

	// Workers, Decoders, Memory and ExtensionDir are those of loader.Config. The copy floor has as many streams as Workers.
	Workers      int
	Decoders     int
	Memory       int64
	ExtensionDir string
	// Dir is where a temporary folder for the lakes is made. The default is the system's temporary folder.
	Dir string
	// ProfileDir, if set, receives a CPU profile of each timed run of lakeferry.
	ProfileDir string

	// Logger receives one line per step. Nil discards them.
	Logger *slog.Logger
}

const (
	maxScale     = 1000
	mostDecoders = 16
	leastMemory  = 256 << 20
)

func (c Config) withDefaults() (Config, error) {
	c.Program = cmp.Or(c.Program, "lakeferry")
	c.Scale = cmp.Or(c.Scale, 1)
	c.Repeat = cmp.Or(c.Repeat, 3)
	c.Workers = cmp.Or(c.Workers, min(runtime.GOMAXPROCS(0), 8))
	c.Decoders = cmp.Or(c.Decoders, 2)
	c.Memory = cmp.Or(c.Memory, 1<<30)
	c.Soak = cmp.Or(c.Soak, time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	switch {
	case !(c.Scale > 0 && c.Scale <= maxScale):
		return c, usage("%s must be above 0 and at most %d", term.Scale, maxScale).WithHint("try %s for a short run", term.Scale.Is("0.1"))
	case c.Repeat < 1:
		return c, usage("%s must be at least 1", term.Repeat).WithHint("leave it out for 3")
	case c.Soak < time.Second:
		return c, usage("%s must be at least 1s", term.Soak).WithHint("leave it out for one minute")
	case (c.Catalog == "") != (c.Bucket == ""):
		return c, usage("%s and %s go together", term.Catalog, term.Bucket).WithHint("give both, as in %s", sharedExample())
	case c.Workers < 1:
		return c, usage("%s must be at least 1", term.Workers).WithHint("leave it out for one per CPU")
	case c.Decoders < 1 || c.Decoders > mostDecoders:
		return c, usage("%s must be from 1 to %d", term.Decoders, mostDecoders).WithHint("leave it out for 2")
	case c.Memory < leastMemory:
		return c, usage("%s must be at least 256MiB", term.Memory).WithHint("leave it out for 1GiB")
	}
	return c, nil
}

func sharedExample() string {
	return term.Catalog.Is("postgres://host/catalog") + " " + term.Bucket.Is("s3://bucket/folder")
}

func usage(format string, args ...any) *fault.Error {
	return fault.New(fault.Usage, fault.BadUsage, format, args...)
}

func (c Config) workloads() ([]workload.Workload, error) {
	all := workload.All(c.Scale)
	var menu menu
	for _, w := range all {
		menu.add(w.Name, w.Name)
	}
	for _, w := range all {
		switch {
		case w.Large:
			menu.add("growth", w.Against, w.Name)
		case !w.Shared || c.Bucket != "":
			menu.add(w.Group, w.Name)
			menu.add("all", w.Name)
		}
	}
	menu.add("default", "lineitem", "scattered")
	chosen, err := menu.choose(term.Workloads, c.Workloads)
	all = slices.DeleteFunc(all, func(w workload.Workload) bool { return !slices.Contains(chosen, w.Name) })
	if i := slices.IndexFunc(all, isShared); i >= 0 && c.Bucket == "" {
		return nil, usage("the workload %s needs %s and %s", all[i].Name, term.Catalog, term.Bucket).
			WithHint("add them, as in %s", sharedExample())
	}
	return all, err
}

func (c Config) baselines() ([]rival, error) {
	var menu menu
	for _, r := range rivals {
		menu.add(r.name, r.name)
	}
	for _, r := range rivals {
		menu.add("all", r.name)
	}
	menu.add("default", "floor", "walsender", "duckdb", freshName, firstCopyName, oneDecoderName, temporalName)
	menu.add("none")
	chosen, err := menu.choose(term.Baselines, c.Baselines)
	return slices.DeleteFunc(slices.Clone(rivals), func(r rival) bool { return !slices.Contains(chosen, r.name) }), err
}

// menu holds the words that a list may have, and the names that each stands for.
type menu struct {
	words []string
	names map[string][]string
}

func (m *menu) add(word string, names ...string) {
	if m.names == nil {
		m.names = map[string][]string{}
	}
	if !slices.Contains(m.words, word) {
		m.words = append(m.words, word)
	}
	m.names[word] = append(m.names[word], names...)
}

// words splits the entries of a list, each of which may hold several.
func words(entries []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(entries, ","), ",", " "))
}

func (m *menu) choose(setting term.Setting, entries []string) (names []string, err error) {
	given := words(entries)
	if len(given) == 0 {
		return m.names["default"], nil
	}
	for _, word := range given {
		if !slices.Contains(m.words, word) {
			// The word is not repeated: if the flag's value was forgotten, it is the source.
			return nil, usage("%s holds an unknown name", setting).WithHint("choose from %s", strings.Join(m.words, ", "))
		}
		names = append(names, m.names[word]...)
	}
	return names, nil
}
