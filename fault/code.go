package fault

import "errors"

// Code names a kind of failure. Its text is stable across releases, and docs/errors.md gives the remedy for each.
type Code string

// The call is wrong.
const (
	BadUsage            Code = "usage"
	ConfigInvalid       Code = "config_invalid"
	PatternInvalid      Code = "pattern_invalid"
	PatternUnmatched    Code = "pattern_unmatched"
	ColumnUnmatched     Code = "column_unmatched"
	PipelineMissing     Code = "pipeline_missing"
	TableUnknown        Code = "table_unknown"
	TableAmbiguous      Code = "table_ambiguous"
	TableNotRetired     Code = "table_not_retired"
	SyncNeeded          Code = "sync_needed"
	SlotUnknown         Code = "slot_unknown"
	SnapshotMissing     Code = "snapshot_missing"
	DestinationInvalid  Code = "destination_invalid"
	DestinationNotEmpty Code = "destination_not_empty"
	NotConfirmed        Code = "not_confirmed"
	QueryFailed         Code = "query_failed"
	MetricsUnavailable  Code = "metrics_unavailable"
)

// The source is the cause.
const (
	SourceInvalid      Code = "source_invalid"
	SourceUnreachable  Code = "source_unreachable"
	SourceLost         Code = "source_lost"
	SourceAuth         Code = "source_auth"
	SourceBusy         Code = "source_busy"
	SourceBehind       Code = "source_behind"
	SourceBlocked      Code = "source_blocked"
	SourceChanging     Code = "source_changing"
	SourceDiffers      Code = "source_differs"
	SourceDiskFull     Code = "source_disk_full"
	SourceLimit        Code = "source_limit"
	SearchPath         Code = "search_path"
	SourcePooler       Code = "source_pooler"
	SourceStandby      Code = "source_standby"
	SourceSynchronous  Code = "source_synchronous"
	SourceTooNew       Code = "source_too_new"
	SourceTooOld       Code = "source_too_old"
	WALLevel           Code = "wal_level"
	MissingRight       Code = "missing_right"
	PublicationMissing Code = "publication_missing"
	PublicationUnfit   Code = "publication_unfit"
	SlotLost           Code = "slot_lost"
	TooManyTables      Code = "too_many_tables"
)

// One table is the cause.
const (
	SchemaChanged     Code = "schema_changed"
	SettingUnfit      Code = "setting_unfit"
	ValueUnfit        Code = "value_unfit"
	RowSecurity       Code = "row_security"
	RowTooLarge       Code = "row_too_large"
	NameNotText       Code = "name_not_text"
	FormatUnsupported Code = "format_unsupported"
	TableForeign      Code = "table_foreign"
	TableUnsupported  Code = "table_unsupported"
	TablesSetAside    Code = "tables_set_aside"
)

// The lake, its catalog or its store is the cause.
const (
	LakeInvalid      Code = "lake_invalid"
	LakeMissing      Code = "lake_missing"
	LakeUnreachable  Code = "lake_unreachable"
	LakeAuth         Code = "lake_auth"
	LakeLocked       Code = "lake_locked"
	LakeMoved        Code = "lake_moved"
	LakeNotShared    Code = "lake_not_shared"
	LakeUnsupported  Code = "lake_unsupported"
	LakeUnusable     Code = "lake_unusable"
	LakeUnwritable   Code = "lake_unwritable"
	StateDamaged     Code = "state_damaged"
	StateNewer       Code = "state_newer"
	StoreAuth        Code = "store_auth"
	StoreMissing     Code = "store_missing"
	StoreRefused     Code = "store_refused"
	StoreUnreachable Code = "store_unreachable"
)

// An Iceberg table is behind its lake table.
const (
	IcebergCatalog Code = "iceberg_catalog"
	IcebergUnfit   Code = "iceberg_unfit"
)

// This machine is the cause.
const (
	DiskFull          Code = "disk_full"
	MemoryExhausted   Code = "memory_exhausted"
	ExtensionChecksum Code = "extension_checksum"
	ExtensionDir      Code = "extension_dir"
	ExtensionDownload Code = "extension_download"
	ExtensionInvalid  Code = "extension_invalid"
	ExtensionMissing  Code = "extension_missing"
)

// Temporal or a worker is the cause.
const (
	TemporalAuth        Code = "temporal_auth"
	TemporalUnreachable Code = "temporal_unreachable"
	WorkerLost          Code = "worker_lost"
	WorkerMismatch      Code = "worker_mismatch"
	WorkerMissing       Code = "worker_missing"
)

// These are outcomes of a command.
const (
	Failed         Code = "failed"
	Cancelled      Code = "interrupted"
	PipelineBusy   Code = "pipeline_busy"
	OutOfTime      Code = "out_of_time"
	CheckFailed    Code = "check_failed"
	LakeDiffers    Code = "differs"
	LagExceeded    Code = "lag_exceeded"
	TableBehind    Code = "table_behind"
	BenchFailed    Code = "bench_failed"
	BenchDiffers   Code = "bench_differs"
	BenchLeftovers Code = "bench_leftovers"
)

// CodeOf returns the code of the outermost *Error that err wraps, or "" if it wraps none.
func CodeOf(err error) Code {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Code
	}
	return ""
}
