// Package term names settings and calls in messages, in the words of whoever reads them. A program that uses the
// libraries sees their Go names. The lakeferry command calls Translate, so that its users see flags and subcommands.
package term

import (
	"strings"
)

// Setting is a field of a configuration, by its Go name.
type Setting string

// Call is one of the product's operations, by its Go name.
type Call string

// Wording is how one audience writes settings and calls.
type Wording struct {
	Setting func(Setting) string
	// Given is a setting with a value, which is spelt as a shell would take it.
	Given func(setting Setting, value string) string
	// Call is a call with settings that are already spelt.
	Call func(call Call, settings []string) string
}

// wording is that of Go until Translate replaces it.
var wording = Wording{
	Setting: func(s Setting) string { return string(s) },
	Given:   func(s Setting, value string) string { return string(s) + " = " + value },
	Call: func(c Call, settings []string) string {
		if len(settings) == 0 {
			return string(c)
		}
		return string(c) + " with " + strings.Join(settings, " and ")
	},
}

// Translate sets the wording for the whole process. Only a main package calls it, before it does anything else.
func Translate(w Wording) { wording = w }

func (s Setting) String() string { return wording.Setting(s) }

// Is names the setting together with a value.
func (s Setting) Is(value string) string { return wording.Given(s, value) }

func (c Call) String() string { return c.With() }

// With names the call together with settings, each from Setting.String or Setting.Is.
func (c Call) With(settings ...string) string { return wording.Call(c, settings) }

// These are the settings of a pipeline.
const (
	SourceAuth      Setting = "SourceAuth"
	Name            Setting = "Name"
	Tables          Setting = "Tables"
	Refresh         Setting = "Refresh"
	Append          Setting = "Append"
	TargetSchemas   Setting = "TargetSchemas"
	NewTables       Setting = "NewTables"
	Publication     Setting = "Publication"
	NoSlot          Setting = "NoSlot"
	Unfit           Setting = "Unfit"
	OnSchemaChange  Setting = "OnSchemaChange"
	OnLostSlot      Setting = "OnLostSlot"
	Follow          Setting = "Follow"
	Interval        Setting = "Interval"
	RefreshInterval Setting = "RefreshInterval"
	MaxDuration     Setting = "MaxDuration"
	MaxRate         Setting = "MaxRate"
	SnapshotFor     Setting = "SnapshotFor"
	Workers         Setting = "Workers"
	Decoders        Setting = "Decoders"
	Memory          Setting = "Memory"
	LockTimeout     Setting = "LockTimeout"
	StallTimeout    Setting = "StallTimeout"
)

// These say how to reach a lake.
const (
	Data           Setting = "Data"
	MetadataSchema Setting = "MetadataSchema"
	CatalogAuth    Setting = "CatalogAuth"
	ExtensionDir   Setting = "ExtensionDir"
	S3Endpoint     Setting = "S3.Endpoint"
	S3Region       Setting = "S3.Region"
	S3URLStyle     Setting = "S3.URLStyle"
	S3SSL          Setting = "S3.SSL" // the opposite of S3NoSSL
	S3NoSSL        Setting = "S3.NoSSL"
)

// These say how tables are published for Iceberg.
const (
	IcebergInterval   Setting = "IcebergInterval"
	IcebergCatalog    Setting = "IcebergCatalog.URL"
	IcebergWarehouse  Setting = "IcebergCatalog.Warehouse"
	IcebergToken      Setting = "IcebergCatalog.Token"
	IcebergCredential Setting = "IcebergCatalog.Credential"
	IcebergOAuthURL   Setting = "IcebergCatalog.OAuthURL"
	IcebergSigV4      Setting = "IcebergCatalog.SigV4"
)

// These belong to single calls.
const (
	Only        Setting = "Only"
	Keep        Setting = "Keep"
	Grace       Setting = "Grace"
	Orphans     Setting = "Orphans"
	Purge       Setting = "Purge"
	Where       Setting = "Where"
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
