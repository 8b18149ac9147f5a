// Package config defines the settings of the lakeferry command, and reads them from lakeferry.yaml.
//
// Each setting is one row of the table in settings.go, from which its flag, its variable, its key, the JSON Schema and
// docs/cli.md all come. To add one, give it a row there, and add its name to the flags of the commands that take it.
// A setting of single tables is one row of the table in table_settings.go.
package config

import (
	"time"

	"github.com/lakeferry/lakeferry/bench"
	"github.com/lakeferry/lakeferry/fleet"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader"
)

// Settings holds the values that one command has for one pipeline. A setting that the command does not take is zero.
type Settings struct {
	Loader   loader.Config
	Temporal fleet.Options
	Slots    fleet.Slots
	Bench    bench.Config

	// Pipeline is the --name of a command that picks a pipeline but does not run it.
	File, Pipeline           string
	JSON                     bool
	LogFormat, CPUProfile    string
	MetricsAddr, MetricsFile string

	Keep, Grace                  *time.Duration
	Every, MaintainEvery, MaxLag time.Duration

	At, Format, From, Output, Slot, SVG, Where                                     string
	Limit                                                                          int
	DropData, DryRun, Force, List, Orphans, Purge, Raw, Remove, Repair, Write, Yes bool
	Azure, Iceberg, Vortex                                                         bool
}

// table lists every setting, bound to its field of s. Without a Default, a setting that is not given leaves the default
// to the library. The keys appear in this order in the manual and in a new file.
func (s *Settings) table() []Setting {
	c := &s.Loader
	ice := &c.IcebergCatalog
	t := &s.Temporal
	b := &s.Bench
	const (
		tablesHelp  = "`patterns` of the tables to work on, such as 'public.*,!public.tmp_*'"
		unfitHelp   = "null is the default if the pipeline has used it"
		catchUpHelp = "as for sync, while catching up"
	)
	unfit := choice(&c.Unfit, loader.UnfitWiden, loader.UnfitText, loader.UnfitStop, loader.UnfitNull)
	onSchemaChange := choice(&c.OnSchemaChange, loader.SchemaChangeApply, loader.SchemaChangeStop)
	onLostSlot := choice(&c.OnLostSlot, loader.LostSlotStop, loader.LostSlotResync)
	return []Setting{
		// These two are arguments, not flags.
		{Name: "source", Field: literal(Connection, &c.Source), Help: "SOURCE: a libpq URL or conninfo string"},
		{Name: "lake", Field: literal(Location, &c.Lake), Help: "LAKE: a folder or a catalog"},

		// These are for every command that works on a pipeline.
		{Name: "tables", Scope: Plan, Field: list(Patterns, &c.Tables), Help: tablesHelp},
		{Name: "tables", For: "verify", Scope: OneRun, Field: list(Patterns, &c.Tables), Help: tablesHelp},
		// A variable that is set for sync would keep resync from replacing a lost slot.
		{Name: "tables", For: "resync", Scope: FlagOnly, Field: list(Patterns, &c.Tables), Help: tablesHelp},
		{Name: "tables", For: "export", Scope: OneRun, Field: list(Patterns, &c.Tables),
			Help: "`patterns` of the lake's tables to export (default: all)"},
		{Name: "name", Field: literal(Text, &c.Name), Help: "`name` that tells apart the pipelines of one lake (default \"default\")"},
		{Name: "name", For: "attach export maintain query snapshots", Field: literal(Text, &s.Pipeline),
			Help: "`name` of the pipeline in the configuration file whose lake is meant"},
		{Name: "name", For: "drop", Field: literal(Text, &c.Name), Help: "`name` of the pipeline that has the table (default: any)"},
		{Name: "name", For: "schedule", Scope: OneRun, Field: literal(Text, &s.Pipeline),
			Help: "`name` of the one pipeline whose schedules are meant"},
		{Name: "workers", Field: integer(&c.Workers), Help: "streams that copy tables at once (default: one per CPU, at most 8)"},
		{Name: "decoders", Field: integer(&c.Decoders), Help: "most Postgres processes that decode a large backlog at once (default 2)"},
		{Name: "memory", Field: size(&c.Memory),
			Help: "memory budget, at least 256MiB (default: 1GiB, and more only if a huge value needs it)"},
		{Name: "memory", For: "maintain", Field: size(&c.Memory), Help: "memory budget, at least 256MiB (default 1GiB)"},
		{Name: "memory", For: "query", Field: size(&c.Memory), Help: "memory budget (default: DuckDB's own, or 512MiB with --write)"},
		{Name: "memory", For: "export", Field: size(&c.Memory), Help: "memory budget (default: 512MiB)"},
		{Name: "memory", For: "bench", Field: size(&c.Memory), Help: "lakeferry's memory budget, at least 256MiB (default 1GiB)"},
		{Name: "lock-timeout", Field: duration(&c.LockTimeout), Help: "longest wait for a lock or transaction at the source (default 1m)"},
		{Name: "stall-timeout", Field: duration(&c.StallTimeout), Help: "longest silence of the source, the catalog or the store (default 1m)"},
		{Name: "stall-timeout", For: "maintain", Field: duration(&c.StallTimeout),
			Help: "longest silence of the catalog or the store (default 1m)"},
		{Name: "stall-timeout", For: "schedule", Field: duration(&c.StallTimeout), Help: "longest silence of a worker (default 1m)"},
		{Name: "source-auth", Field: choice(&c.SourceAuth, lake.AuthPassword, lake.AuthAWSIAM), Default: "password",
			Help: "how to log in at the source; aws-iam is for RDS and Aurora"},
		{Name: "mask-key", Field: literal(Text, &c.MaskKey), Secret: true,
			Help: "`secret` of the hmac masks; give it as a variable or in the file, where no process list shows it"},

		// These say how to reach a lake.
		{Name: "metadata-schema", Scope: Lake, Field: literal(Text, &c.MetadataSchema),
			Help: "`schema` of the catalog database that holds the lake's own tables"},
		{Name: "catalog-auth", Scope: Lake, Field: choice(&c.CatalogAuth, lake.AuthPassword, lake.AuthAWSIAM), Default: "password",
			Help: "how to log in at a Postgres catalog; aws-iam is for RDS and Aurora"},
		{Name: "s3-endpoint", Field: literal(Text, &c.S3.Endpoint), Help: "`host` or URL of an S3-compatible store"},
		{Name: "s3-region", Field: literal(Text, &c.S3.Region), Help: "`region` of the bucket (default: the store is asked)"},
		{Name: "s3-url-style", Field: literal(Text, &c.S3.URLStyle),
			Help: "`style` of the store's URLs: path or vhost (default: vhost for AWS, else path)"},
		{Name: "s3-ssl", Field: scalar(Bool, parseBool, func(on bool) { c.S3.NoSSL = !on }), Default: "true",
			Help: "use HTTPS for an --s3-endpoint that is only a host"},
		{Name: "extension-dir", Field: path(Folder, &c.ExtensionDir), Help: "`folder` of DuckDB extensions, in DuckDB's layout"},

		// These say how to reach an Iceberg catalog.
		{Name: "iceberg-catalog", Scope: Lake, Field: literal(Text, &ice.URL),
			Help: "`URL` of an Iceberg REST catalog that is to list the published tables, or none to forget one"},
		{Name: "iceberg-warehouse", Scope: Lake, Field: literal(Text, &ice.Warehouse),
			Help: "`name` of the catalog's warehouse, such as an AWS account or a Polaris catalog"},
		{Name: "iceberg-prefix", Scope: Lake, Field: literal(Text, &ice.Prefix), Help: "`prefix` of the catalog's paths, if it does not tell its own"},
		{Name: "iceberg-sigv4", Scope: Lake, Field: literal(Text, &ice.SigV4),
			Help: "AWS `service`, such as glue, for which to sign the catalog's requests"},
		{Name: "iceberg-token", Scope: Lake, Field: literal(Text, &ice.Token), Secret: true,
			Help: "bearer `token` for the catalog; give it as a variable or in the file"},
		{Name: "iceberg-credential", Scope: Lake, Field: literal(Text, &ice.Credential), Secret: true,
			Help: "OAuth `ID:SECRET` for the catalog; give it as a variable or in the file"},
		{Name: "iceberg-oauth-url", Scope: Lake, Field: literal(Text, &ice.OAuthURL),
			Help: "`URL` that gives tokens for that credential (default: the catalog's own)"},
		{Name: "iceberg-scope", Scope: Lake, Field: literal(Text, &ice.Scope), Help: "OAuth `scope` of those tokens (default \"catalog\")"},

		// These concern the process.
		{Name: "config", Scope: OneRun, Field: path(Path, &s.File),
			Help: "configuration `file`, or none (default: " + DefaultName + ", if it is there)"},
		{Name: "cpuprofile", Scope: OneRun, Field: path(Path, &s.CPUProfile), Help: "write a CPU profile to this `file`"},
		{Name: "log-format", Scope: Process, Field: choice(&s.LogFormat, "auto", "text", "json"), Default: "auto",
			Help: "form of the log on stderr; auto is progress bars on a terminal, else text"},
		{Name: "json", Scope: Process, Field: boolean(&s.JSON), Help: "print the result as one JSON object, on failure too"},

		// These say, with tables, what a pipeline mirrors and where to.
		{Name: "new-tables", Field: choice(&c.NewTables, loader.NewTablesInclude, loader.NewTablesSkip),
			Help: "for a table that appears after the first run: mirror it, or wait until a pattern names it without a wildcard; " +
				"the lake remembers it (default include)"},
		{Name: "new-tables", For: "verify resync", Field: choice(&c.NewTables, loader.NewTablesInclude, loader.NewTablesSkip),
			Help: "skip is as for sync; include keeps what the lake remembers"},
		{Name: "refresh", Scope: Plan, Field: list(Patterns, &c.Refresh), Help: "`patterns` of the tables to scan on every run, instead of streaming them"},
		{Name: "append", Scope: Plan, Field: list(Patterns, &c.Append), Help: "`patterns` of the tables to mirror without updates and deletes"},
		{Name: "target-schema", Scope: Plan, Field: list(List, &c.TargetSchemas),
			Help: "`mapping` of source schemas to lake schemas, such as public=shop or '*=shop_*'"},
		{Name: "history", Field: optional(Bool, parseBool, &c.History),
			Help: "keep every version of every row, in tables named TABLE__history; the lake remembers it"},
		{Name: "synced-at", Field: optional(Bool, parseBool, &c.SyncedAt),
			Help: "give every table a column _synced_at, which says when each row last changed; the lake remembers it"},
		{Name: "iceberg", Field: optional(Bool, parseBool, &c.Iceberg),
			Help: "also publish every table for Iceberg's readers, over the same files; the lake remembers it"},
		{Name: "no-slot", Field: optional(Bool, parseBool, &c.NoSlot),
			Help: "scan the tables for changes instead of reading a slot, which needs only SELECT; the lake remembers it"},
		{Name: "publication", Field: literal(Text, &c.Publication),
			Help: "`name` of a publication that a DBA has made, to use instead of lakeferry's own"},
		{Name: "data", Scope: Lake, Field: literal(Location, &c.Data),
			Help: "`location` of a new lake's Parquet files: a folder, or a URL such as s3://bucket/lake"},

		// These say how a run copies and merges.
		{Name: "unfit", Field: unfit, Default: "widen",
			Help: "for a value that its lake type cannot hold: make numbers DOUBLE beside their exact text, " +
				"make the column VARCHAR, fail, or write NULL and keep the original"},
		{Name: "unfit", For: "resync", Field: unfit, Help: "as for sync; " + unfitHelp},
		{Name: "unfit", For: "verify", Field: unfit, Help: catchUpHelp + "; " + unfitHelp},
		{Name: "on-schema-change", Field: onSchemaChange, Default: "apply",
			Help: "when DDL has changed a mirrored table: alter or copy it, or fail"},
		{Name: "on-schema-change", For: "check", Field: onSchemaChange, Default: "apply", Help: "as for sync"},
		{Name: "on-schema-change", For: "verify", Field: onSchemaChange, Default: "apply", Help: catchUpHelp},
		{Name: "keep-going", Field: boolean(&c.KeepGoing), Help: "set a failing table aside also in a first run, and instead of stopping"},
		{Name: "max-rate", Field: size(&c.MaxRate), Help: "most bytes per second to read from the source"},
		{Name: "retry-for", Field: duration(&c.RetryFor),
			Help: "how long to retry failures that may pass; -1s is never (default 2m, with --follow for ever)"},
		{Name: "on-lost-slot", Field: onLostSlot, Default: "stop", Help: "when the source has lost changes: fail, or copy every table again"},
		{Name: "on-lost-slot", For: "check", Field: onLostSlot, Default: "stop", Help: "as for sync"},
		{Name: "follow", Field: boolean(&c.Follow), Help: "keep running, and commit the changes every --interval"},
		{Name: "follow", For: "check", Field: boolean(&c.Follow), Help: "also check what a sync with --follow needs"},
		{Name: "interval", Field: duration(&c.Interval), Help: "time between the commits of --follow, or the scans of --no-slot (default 5s)"},
		{Name: "refresh-interval", Field: duration(&c.RefreshInterval),
			Help: "time between scans of the refresh tables under --follow (default 15m)"},
		{Name: "iceberg-interval", Field: duration(&c.IcebergInterval), Help: "time between the Iceberg snapshots of --follow (default 1m)"},
		{Name: "max-duration", Field: duration(&c.MaxDuration), Help: "end the run at a commit before this time has passed"},
		{Name: "snapshot-for", Field: duration(&c.SnapshotFor),
			Help: "how long the first copy of a table with a key reads under one snapshot (default 15m)"},
		{Name: "no-compact", Field: boolean(&c.NoCompact), Help: "leave small files and deleted rows for maintain to clean up"},
		{Name: "metrics-addr", Scope: Process, Field: literal(Text, &s.MetricsAddr),
			Help: "`address` on which to serve /metrics and /healthz, such as 127.0.0.1:19187"},
		{Name: "metrics-file", Scope: Process, Field: path(Path, &s.MetricsFile),
			Help: "keep the metrics in this `file`, for node_exporter's textfile collector"},

		// These say how to reach Temporal.
		{Name: "temporal", Scope: Process, Field: literal(Text, &t.Address),
			Help: "`address` of the Temporal server through which workers share the work, such as localhost:7233"},
		{Name: "temporal-namespace", Scope: Process, Field: literal(Text, &t.Namespace),
			Help: "`name` of the Temporal namespace (default \"default\")"},
		{Name: "temporal-queue", Scope: Process, Field: literal(Text, &t.Queue),
			Help: "`name` of the task queue, whose workers all know the same pipelines (default \"lakeferry\")"},
		{Name: "temporal-tls", Scope: Process, Field: boolean(&t.TLS), Help: "use TLS for Temporal; a certificate or an API key implies it"},
		{Name: "temporal-ca", Scope: Process, Field: path(Path, &t.CA),
			Help: "PEM `file` of the authorities to trust for Temporal (default: the system's)"},
		{Name: "temporal-cert", Scope: Process, Field: path(Path, &t.Cert), Help: "PEM `file` of the client's certificate for Temporal"},
		{Name: "temporal-key", Scope: Process, Field: path(Path, &t.Key), Help: "PEM `file` of that certificate's private key"},
		{Name: "temporal-api-key", Scope: Process, Field: literal(Text, &t.APIKey), Secret: true,
			Help: "`secret` that Temporal admits; give it as a variable or in the file"},

		// These are the keys of maintain, schedule, status and worker.
		{Name: "keep", Scope: Lake, Field: optional(Duration, parseDuration, &s.Keep),
			Help: "expire the snapshots that have not been current for this long (default: keep all)"},
		{Name: "grace", Scope: Lake, Field: optional(Duration, parseDuration, &s.Grace), Default: "1h0m0s",
			Help: "how long a replaced file stays for the queries that still read it"},
		{Name: "orphans", Scope: Lake, Field: boolean(&s.Orphans), Help: "also remove the files that killed runs left more than a day ago"},
		{Name: "purge", Scope: Lake, Field: boolean(&s.Purge), Help: "erase what was deleted from every file, once its snapshots have expired"},
		{Name: "every", Field: duration(&s.Every), Default: "5m0s", Help: "time between a pipeline's scheduled syncs"},
		{Name: "maintain-every", Field: duration(&s.MaintainEvery), Default: "24h0m0s",
			Help: "time between the scheduled maintenance runs of a lake; 0s is never"},
		{Name: "max-lag", Field: duration(&s.MaxLag), Help: "fail if the lake is further behind the source than this"},
		{Name: "copy-slots", Scope: Process, Field: integer(&s.Slots.Copies), Help: "ranges that a worker copies at once (default: one per CPU)"},
		{Name: "run-slots", Scope: Process, Field: integer(&s.Slots.Runs),
			Help: "syncs and maintenance runs that a worker does at once, each with its own --memory (default 2)"},

		// These are for a single run of a command.
		{Name: "at", Scope: OneRun, Field: literal(Text, &s.At), Help: "snapshot or `time` to read the lake at"},
		{Name: "format", For: "query", Scope: OneRun, Field: choice(&s.Format, "table", "csv", "json"), Default: "table",
			Help: "how to print the rows, instead of --json"},
		{Name: "format", For: "export", Scope: OneRun, Field: choice(&s.Format, "parquet", "iceberg", "vortex"), Default: "parquet",
			Help: "format to write"},
		{Name: "raw", Scope: OneRun, Field: boolean(&s.Raw), Help: "in CSV, leave text that a spreadsheet would run as a formula unmarked"},
		{Name: "write", For: "query", Scope: OneRun, Field: boolean(&s.Write), Help: "allow statements that change the lake"},
		{Name: "write", For: "attach", Scope: OneRun, Field: boolean(&s.Write), Help: "attach the lake for writing too"},
		{Name: "limit", Scope: OneRun, Field: integer(&s.Limit), Default: "20", Help: "how many of the latest snapshots to list; 0 lists all"},
		{Name: "repair", Scope: OneRun, Field: boolean(&s.Repair), Help: "copy the tables that differ again, and compare them again"},
		{Name: "dry-run", Scope: OneRun, Field: boolean(&s.DryRun), Help: "change nothing, and print what would be done"},
		{Name: "remove", Scope: OneRun, Field: boolean(&s.Remove), Help: "remove the schedules instead"},
		{Name: "where", Scope: OneRun, Field: literal(Text, &s.Where), Help: "`condition` in DuckDB's SQL over the table's own columns"},
		{Name: "yes", Scope: OneRun, Field: boolean(&s.Yes), Help: "do not ask"},
		{Name: "drop-data", Scope: OneRun, Field: boolean(&s.DropData), Help: "also drop the pipeline's tables and state from the lake"},
		{Name: "list", Scope: OneRun, Field: boolean(&s.List), Help: "remove nothing, and list the slots of all pipelines at the source"},
		{Name: "slot", Scope: OneRun, Field: literal(Text, &s.Slot), Help: "`name` of the slot to remove, for a pipeline whose lake is gone"},
		{Name: "output", Scope: OneRun, Field: path(Path, &s.Output), Default: DefaultName, Help: "`file` to write, or - for stdout"},
		{Name: "force", Scope: OneRun, Field: boolean(&s.Force), Help: "replace the file if it exists"},
		{Name: "from", Scope: OneRun, Field: literal(Location, &s.From),
			Help: "`source`: a folder, a mirror's URL, or pypi (default: DuckDB's repository)"},
		{Name: "azure", Scope: OneRun, Field: boolean(&s.Azure), Help: "also install the extension for az://"},
		{Name: "iceberg", For: "install", Scope: OneRun, Field: boolean(&s.Iceberg),
			Help: "also install the extensions with which a DuckDB of your own reads Iceberg"},
		{Name: "vortex", Scope: OneRun, Field: boolean(&s.Vortex), Help: "also install the extension for Vortex tables and exports"},

		// These are for a benchmark.
		{Name: "workloads", Scope: OneRun, Field: list(List, &b.Workloads),
			Help: "`names` of workloads or their groups, or all (default lineitem,scattered)"},
		{Name: "baselines", Scope: OneRun, Field: list(List, &b.Baselines),
			Help: "`names` of baselines, or all or none (default floor,walsender,duckdb,fresh,one-decoder,temporal)"},
		{Name: "scale", Scope: OneRun, Field: number(&b.Scale), Help: "`factor` for the numbers of rows and changes (default 1)"},
		{Name: "repeat", Scope: OneRun, Field: integer(&b.Repeat), Help: "timed runs behind each result (default 3)"},
		{Name: "checkpoint", Scope: OneRun, Field: boolean(&b.Checkpoint),
			Help: "have the server write a checkpoint before changes and timed runs"},
		{Name: "soak", Scope: OneRun, Field: duration(&b.Soak), Help: "how long the follow workload runs (default 1m)"},
		{Name: "catalog", Scope: OneRun, Field: literal(Text, &b.Catalog),
			Help: "`URL` of a Postgres database for the catalog of the workloads in an object store"},
		{Name: "bucket", Scope: OneRun, Field: literal(Text, &b.Bucket), Help: "`URL` of a folder in an object store for their files"},
		{Name: "temporal", For: "bench", Scope: OneRun, Field: literal(Text, &b.Temporal),
			Help: "`address` of a Temporal server without TLS, for the baseline temporal"},
		{Name: "dir", Scope: OneRun, Field: path(Folder, &b.Dir),
			Help: "`folder` on the disk that should hold the lakes (default: the temporary folder)"},
		{Name: "cpuprofile", For: "bench", Scope: OneRun, Field: path(Folder, &b.ProfileDir),
			Help: "write a CPU profile of each timed run of lakeferry into this `folder`"},
		{Name: "svg", Scope: OneRun, Field: path(Path, &s.SVG), Help: "write a chart to this `file`"},
	}
}
