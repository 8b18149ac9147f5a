package term

// These are the settings of a pipeline.
const (
	Name            Setting = "Name"
	Tables          Setting = "Tables"
	Refresh         Setting = "Refresh"
	Append          Setting = "Append"
	TargetSchemas   Setting = "TargetSchemas"
	Publication     Setting = "Publication"
	Unfit           Setting = "Unfit"
	OnSchemaChange  Setting = "OnSchemaChange"
	OnLostSlot      Setting = "OnLostSlot"
	KeepGoing       Setting = "KeepGoing"
	Follow          Setting = "Follow"
	Interval        Setting = "Interval"
	RefreshInterval Setting = "RefreshInterval"
	MaxDuration     Setting = "MaxDuration"
	MaxRate         Setting = "MaxRate"
	SnapshotFor     Setting = "SnapshotFor"
	Workers         Setting = "Workers"
	Memory          Setting = "Memory"
	LockTimeout     Setting = "LockTimeout"
	StallTimeout    Setting = "StallTimeout"
)

// These say how to reach a lake.
const (
	Data           Setting = "Data"
	MetadataSchema Setting = "MetadataSchema"
	ExtensionDir   Setting = "ExtensionDir"
	S3Endpoint     Setting = "S3.Endpoint"
	S3Region       Setting = "S3.Region"
	S3URLStyle     Setting = "S3.URLStyle"
	S3SSL          Setting = "S3.SSL" // the opposite of S3NoSSL
	S3NoSSL        Setting = "S3.NoSSL"
)

// These belong to single calls.
const (
	Only        Setting = "Only"
	Keep        Setting = "Keep"
	Grace       Setting = "Grace"
	MaxLag      Setting = "MaxLag"
	Repair      Setting = "Repair"
	Slot        Setting = "Slot"
	DropData    Setting = "DropData"
	Write       Setting = "Write"
	From        Setting = "From"
	Azure       Setting = "Azure"
	MetricsAddr Setting = "MetricsAddr"
	MetricsFile Setting = "MetricsFile"
)

// These say how to use Temporal.
const (
	Temporal          Setting = "Temporal"
	TemporalNamespace Setting = "TemporalNamespace"
	TemporalQueue     Setting = "TemporalQueue"
	TemporalTLS       Setting = "TemporalTLS"
	TemporalCA        Setting = "TemporalCA"
	TemporalCert      Setting = "TemporalCert"
	TemporalKey       Setting = "TemporalKey"
	CopySlots         Setting = "CopySlots"
	RunSlots          Setting = "RunSlots"
)

// These are the settings of a benchmark.
const (
	Workloads  Setting = "Workloads"
	Baselines  Setting = "Baselines"
	Scale      Setting = "Scale"
	Repeat     Setting = "Repeat"
	Soak       Setting = "Soak"
	Catalog    Setting = "Catalog"
	Bucket     Setting = "Bucket"
	Dir        Setting = "Dir"
	ProfileDir Setting = "ProfileDir"
)

// These are the calls that messages advise.
const (
	Sync              Call = "Sync"
	Resync            Call = "Resync"
	Check             Call = "Check"
	Status            Call = "Status"
	Destroy           Call = "Destroy"
	ListSlots         Call = "ListSlots"
	Maintain          Call = "Maintain"
	Snapshots         Call = "Snapshots"
	Worker            Call = "Worker"
	InstallExtensions Call = "InstallExtensions"
)
