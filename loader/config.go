package loader

import (
	"cmp"
	"log/slog"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/iceberg"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Config describes a pipeline and how one run of it behaves. Only Source and Lake are required.
type Config struct {
	// Source is a libpq URL or conninfo string. The PG* variables fill in what it leaves out.
	Source string
	// SourceAuth says how to log in at the source. The default is lake.AuthPassword.
	SourceAuth lake.Auth
	// Lake is a folder, which is made if it is missing, or a catalog such as sqlite:FILE.
	Lake string
	// Data is where a new lake keeps its Parquet files. An existing lake remembers its own.
	Data string
	// MetadataSchema is the schema of the catalog database that holds DuckLake's tables, if it is not the default one.
	MetadataSchema string
	// CatalogAuth says how to log in at a Postgres catalog. The default is lake.AuthPassword.
	CatalogAuth lake.Auth
	// S3 says how to reach the store of an s3:// or gs:// data path.
	S3 lake.S3
	// IcebergCatalog is a REST catalog that is to list the Iceberg tables. Every call that writes to the lake needs it.
	IcebergCatalog IcebergCatalog
	// Name tells apart the pipelines that write to one lake. The default is "default".
	Name string

	// Tables selects tables with patterns such as "public.*" and "!public.tmp_*"; an entry may hold several,
	// separated by commas. Nil keeps the selection of the previous run, which at first is every table.
	Tables []string
	// NewTables says whether a wildcard takes in a table that appears after the first run. Empty keeps the choice of the
	// previous run, which at first is NewTablesInclude.
	NewTables NewTablePolicy
	// Refresh names the tables to scan on every run instead of streaming them. Nil keeps the previous list.
	Refresh []string
	// Append names the tables of which only inserts and truncates are mirrored. Nil keeps the previous list.
	Append []string
	// TargetSchemas maps source schemas to lake schemas, with entries such as "public=shop" and "*=shop_*".
	// Nil keeps the previous mapping, under which at first every schema keeps its name.
	TargetSchemas []string
	// History is the default for TableSettings.History. Nil keeps that of the previous run, which at first is false.
	History *bool
	// SyncedAt is the same for TableSettings.SyncedAt.
	SyncedAt *bool
	// Iceberg is the same for TableSettings.Iceberg.
	Iceberg *bool
	// TableSettings shapes single tables. Nil keeps the previous list.
	TableSettings []TableSettings
	// MaskKey is the secret for masks of the kind "hmac". It is stored nowhere, so every run needs it.
	MaskKey string
	// Publication names a publication that somebody else looks after, to be used instead of the pipeline's own.
	// The pipeline remembers it.
	Publication string
	// NoSlot has every table refreshed, under one snapshot, which takes only the right to read them. A slot and publications
	// that the pipeline has are dropped. Nil keeps the choice of the previous run, which at first is false.
	NoSlot *bool

	// Unfit says what happens to a value that its lake type cannot hold. The default is UnfitWiden.
	Unfit UnfitPolicy
	// OnSchemaChange says what happens when DDL has changed a mirrored table. The default is SchemaChangeApply.
	OnSchemaChange SchemaChangePolicy
	// OnLostSlot says what happens when the source can no longer send every change. The default is LostSlotStop.
	OnLostSlot LostSlotPolicy
	// KeepGoing sets a table that cannot be synced aside, to be copied by a later run, also where the run would fail
	// otherwise: in a first run, after a change of the table's settings, and under a stop policy. The run still returns an error.
	KeepGoing bool
	// NoCompact leaves small files and deleted rows to Maintain. The change feed shows a rewrite as deletes and inserts.
	NoCompact bool

	// Follow keeps the run going until its context ends, after which it commits what it has read and returns nil.
	Follow bool
	// Interval is the time between the commits of a run that follows, or with NoSlot between its scans. The default is 5 seconds.
	Interval time.Duration
	// RefreshInterval is the time between its copies of the tables in refresh mode. The default is 15 minutes.
	RefreshInterval time.Duration
	// IcebergInterval is the time between its snapshots of the Iceberg tables. The default is one minute.
	IcebergInterval time.Duration
	// MaxDuration ends the run at a commit before this time has passed. The default is no limit.
	MaxDuration time.Duration
	// MaxRate limits the bytes per second that are read from the source. The default is no limit.
	MaxRate int64

	// SnapshotFor is how long the first copy of a table with a key reads under one snapshot, before it catches up and
	// takes another. The default is 15 minutes.
	SnapshotFor time.Duration
	// Copier, if not nil, has other processes copy the tables' ranges. The lake needs a Postgres catalog and a store.
	Copier Copier

	// Workers is the number of parallel streams of a copy. The default is the number of CPUs, at most 8.
	Workers int
	// Decoders is the most Postgres processes that decode a large backlog at once, each with a temporary slot. The default
	// is 2, or 1 with MaxRate.
	Decoders int
	// Memory is the memory budget in bytes. The least is 256 MiB. The default is 1 GiB, and is raised if a single value needs more.
	Memory int64
	// LockTimeout limits each wait for a lock or an open transaction at the source. The default is one minute.
	LockTimeout time.Duration
	// StallTimeout is how long the source, the catalog or the store may give no sign of life. The default is one minute.
	StallTimeout time.Duration
	// RetryFor is how long a run that has started tries again after a failure that may pass. The default is two
	// minutes, or for ever with Follow. A negative value turns retries off.
	RetryFor time.Duration
	// ExtensionDir is a folder of DuckDB extensions in DuckDB's own layout.
	ExtensionDir string

	// Logger receives one line per step. Nil discards them.
	Logger *slog.Logger
	// Progress is called often, by one goroutine at a time, and must return quickly. It may be nil.
	Progress func(Progress)
	// Observe, if not nil, is called with the report so far whenever the run has caught up with the source, and after
	// each failure that it will retry. It is called by one goroutine at a time, and must return quickly.
	Observe func(Report)

	// limits follow from the other fields, unless a test has set smaller ones.
	limits limits
}

// IcebergCatalog says how to reach an Iceberg REST catalog.
type IcebergCatalog = iceberg.Catalog

// NewTablePolicy says what happens to a table that appears after the first run.
type NewTablePolicy string

// The values of Config.NewTables.
const (
	NewTablesInclude NewTablePolicy = "include" // it is mirrored if the patterns select it
	NewTablesSkip    NewTablePolicy = "skip"    // it is reported as skipped, until a pattern names it without a wildcard
)

// UnfitPolicy says what happens to a value that its lake type cannot hold, such as NaN in a DECIMAL.
type UnfitPolicy string

// The values of Config.Unfit.
const (
	// UnfitWiden makes a column of numbers a DOUBLE with the nearest values, and adds a column NAME__text that holds them
	// as Postgres prints them. For a key, and for a value that is no number, it is UnfitText.
	UnfitWiden UnfitPolicy = "widen"

	UnfitText UnfitPolicy = "text" // the column becomes VARCHAR, until a resync
	UnfitStop UnfitPolicy = "stop" // the run fails and names table, column and key
	UnfitNull UnfitPolicy = "null" // the lake gets NULL, and the original is kept in schema _lakeferry
)

// SchemaChangePolicy says what happens when DDL has changed a mirrored table.
type SchemaChangePolicy string

// The values of Config.OnSchemaChange.
const (
	SchemaChangeApply SchemaChangePolicy = "apply" // alter the lake table, or copy it again
	SchemaChangeStop  SchemaChangePolicy = "stop"  // fail and leave the lake as it is
)

// LostSlotPolicy says what happens when the replication slot is missing, invalidated or ahead of the lake.
type LostSlotPolicy string

// The values of Config.OnLostSlot.
const (
	LostSlotStop   LostSlotPolicy = "stop"   // fail and leave the lake as it is
	LostSlotResync LostSlotPolicy = "resync" // make a new slot and copy every table again
)

const minMemory = 256 << 20

// pipelineName is short and plain enough to be part of a slot's name.
var pipelineName = regexp.MustCompile(`^[a-z0-9_]{1,30}$`)

// complete checks the configuration and fills in its defaults.
func (c *Config) complete() error {
	c.Name = cmp.Or(c.Name, "default")
	c.Unfit = cmp.Or(c.Unfit, UnfitWiden)
	c.OnSchemaChange = cmp.Or(c.OnSchemaChange, SchemaChangeApply)
	c.OnLostSlot = cmp.Or(c.OnLostSlot, LostSlotStop)
	c.Workers = cmp.Or(c.Workers, min(runtime.GOMAXPROCS(0), 8))
	if c.MaxRate > 0 {
		c.Decoders = cmp.Or(c.Decoders, 1)
	}
	c.Decoders = cmp.Or(c.Decoders, 2)
	c.Memory = cmp.Or(c.Memory, 1<<30)
	c.LockTimeout = cmp.Or(c.LockTimeout, time.Minute)
	c.StallTimeout = cmp.Or(c.StallTimeout, time.Minute)
	c.Interval = cmp.Or(c.Interval, 5*time.Second)
	c.RefreshInterval = cmp.Or(c.RefreshInterval, 15*time.Minute)
	c.IcebergInterval = cmp.Or(c.IcebergInterval, time.Minute)
	c.SnapshotFor = cmp.Or(c.SnapshotFor, 15*time.Minute)

	invalid := func(setting term.Setting, value any, hint string) error {
		return fault.OfSetting(fault.ConfigInvalid, setting, "cannot be %q", value).WithHint("%s", hint)
	}
	switch {
	case !pipelineName.MatchString(c.Name):
		return invalid(term.Name, c.Name, "use up to 30 lower-case letters, digits and underscores")
	case !slices.Contains([]UnfitPolicy{UnfitWiden, UnfitText, UnfitStop, UnfitNull}, c.Unfit):
		return invalid(term.Unfit, c.Unfit, "use widen, text, stop or null")
	case c.OnSchemaChange != SchemaChangeApply && c.OnSchemaChange != SchemaChangeStop:
		return invalid(term.OnSchemaChange, c.OnSchemaChange, "use apply or stop")
	case c.NewTables != "" && c.NewTables != NewTablesInclude && c.NewTables != NewTablesSkip:
		return invalid(term.NewTables, c.NewTables, "use include or skip")
	case c.OnLostSlot != LostSlotStop && c.OnLostSlot != LostSlotResync:
		return invalid(term.OnLostSlot, c.OnLostSlot, "use stop or resync")
	case c.LockTimeout < 0 || c.LockTimeout > 24*time.Hour:
		return invalid(term.LockTimeout, c.LockTimeout, "use a duration of up to 24h, such as 30s")
	case c.StallTimeout < 100*time.Millisecond || c.StallTimeout > 24*time.Hour:
		return invalid(term.StallTimeout, c.StallTimeout, "use a duration from 100ms to 24h, such as 30s")
	case c.Interval < 10*time.Millisecond:
		return invalid(term.Interval, c.Interval, "use a duration of at least 10ms, such as 5s")
	case c.RefreshInterval < 10*time.Millisecond:
		return invalid(term.RefreshInterval, c.RefreshInterval, "use a duration of at least 10ms, such as 15m")
	case c.IcebergInterval < 10*time.Millisecond:
		return invalid(term.IcebergInterval, c.IcebergInterval, "use a duration of at least 10ms, such as 1m")
	case c.SnapshotFor < 0:
		return invalid(term.SnapshotFor, c.SnapshotFor, "use a duration such as 15m")
	case c.MaxDuration < 0:
		return invalid(term.MaxDuration, c.MaxDuration, "use a duration such as 10m")
	case c.MaxRate < 0 || c.MaxRate > 0 && c.MaxRate < 1<<10:
		return fault.OfSetting(fault.ConfigInvalid, term.MaxRate, "cannot be %d bytes per second", c.MaxRate).
			WithHint("give a size with its unit, such as 20MB")
	case len(c.Publication) > 63 || strings.ContainsRune(c.Publication, 0):
		return fault.OfSetting(fault.ConfigInvalid, term.Publication, "is no Postgres name").
			WithHint("give the name that pg_publication shows")
	case c.Publication != "" && c.NoSlot != nil && *c.NoSlot:
		return fault.OfSetting(fault.ConfigInvalid, term.Publication, "is of no use without a slot").
			WithHint("leave out %s or %s", term.Publication, term.NoSlot)
	case c.Workers < 1 || c.Workers > 256:
		return fault.OfSetting(fault.ConfigInvalid, term.Workers, "cannot be %d", c.Workers).WithHint("use 1 to 256")
	case c.Decoders < 1 || c.Decoders > 16:
		return fault.OfSetting(fault.ConfigInvalid, term.Decoders, "cannot be %d", c.Decoders).WithHint("use 1 to 16")
	case c.Memory < minMemory:
		return fault.OfSetting(fault.ConfigInvalid, term.Memory, "cannot be %d bytes", c.Memory).WithHint("give at least 256MiB")
	}
	for _, list := range []*[]string{&c.Tables, &c.Refresh, &c.Append, &c.TargetSchemas} {
		var err error
		if *list, err = pattern.Split(*list); err != nil {
			return err
		}
	}
	return c.IcebergCatalog.Check()
}

// runOnce makes the configuration that of one whole run.
func (c *Config) runOnce() {
	c.Follow = false
	c.MaxDuration = 0
}

// TableSettings shapes the lake tables of the source tables that it matches. A field that is nil or empty has no say.
// Of several entries for a table the last with a say decides, except that Omit, Masks and Columns all apply. What a run has
// omitted, masked or filtered stays so until an entry takes it back.
type TableSettings struct {
	// Match holds patterns, which are written as in Config.Tables.
	Match []string
	// History keeps every committed version of every row, in a lake table whose name ends in __history.
	History *bool
	// SoftDelete keeps a deleted row, with the time of its deletion in the column _deleted_at.
	SoftDelete *bool
	// Omit names columns to leave out.
	Omit []string
	// Masks holds, by column, "null", "hmac" (under Config.MaskKey), or "none" to show a column that an earlier entry
	// or an earlier run masks or omits.
	Masks map[string]string
	// Filter is a condition in Postgres's SQL. Only the rows that meet it are mirrored. An empty one takes back an earlier one.
	Filter *string
	// PartitionBy holds columns, or terms such as month(created_at), by which the lake divides its files.
	PartitionBy []string
	// SortBy holds the columns, each with an optional DESC, by which the rows of each file are sorted.
	SortBy []string
	// Compression is that of the Parquet files, such as "zstd".
	Compression string
	// FileBytes is the size at which a file is ended, and up to which small ones are merged.
	FileBytes int64
	// Format is "parquet", or "vortex" for a table in append or refresh mode.
	Format string
	// SyncedAt adds the column _synced_at, which says when the row last changed in the lake, and rises from commit to commit.
	SyncedAt *bool
	// Iceberg publishes the table, and its history, as Iceberg tables over the same files.
	Iceberg *bool
	// Types holds, by column, the lake's type for it: "VARCHAR" for any column, "JSON" for one of json, and "DOUBLE" or such
	// as "DECIMAL(12,2)" for a numeric. A value that does not fit stops the run. Those of several entries add up.
	Types map[string]string
	// Columns is an allow-list: every other column is omitted, those added later too. A column must be on the lists of all
	// entries for its table. The list "*" takes back the earlier ones, and an empty one that is not nil is an error.
	Columns []string
}

func rulesOf(settings []TableSettings) []state.Rule {
	if settings == nil {
		return nil
	}
	rules := make([]state.Rule, len(settings))
	for i, s := range settings {
		rules[i] = state.Rule(s)
	}
	return rules
}
