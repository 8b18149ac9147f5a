package main

import (
	"cmp"
	"errors"
	"os"
	"runtime/pprof"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

// pipeline is what the commands that take SOURCE and LAKE share: their flags, the progress display and the profile.
type pipeline struct {
	console    *console
	config     loader.Config
	cpuProfile string
}

// newPipeline adds the shared flags to cmd. A flag that is not given leaves the default to the loader.
func newPipeline(cmd *cobra.Command, c *console) *pipeline {
	p := &pipeline{console: c}
	flags, config := cmd.Flags(), &p.config
	flags.SortFlags = false
	flags.StringArrayVar(&config.Tables, "tables", nil, "`patterns` of the tables to work on, such as 'public.*,!public.tmp_*'")
	flags.StringVar(&config.Name, "name", "", "`name` that tells apart the pipelines of one lake (default \"default\")")
	flags.IntVar(&config.Workers, "workers", 0, "parallel COPY streams (default: one per CPU, at most 8)")
	flags.Var((*byteSize)(&config.Memory), "memory", "memory budget, at least 256MiB (default: 1GiB, and more only if a huge value needs it)")
	flags.DurationVar(&config.LockTimeout, "lock-timeout", 0, "longest wait for a lock or transaction at the source (default 1m)")
	flags.DurationVar(&config.StallTimeout, "stall-timeout", 0, "longest silence of the source, the catalog or the store (default 1m)")
	flags.StringVar(&config.MaskKey, "mask-key", "", "`secret` of the hmac masks; give it as a variable or in the file, where no process list shows it")
	addLakeFlags(cmd, &config.MetadataSchema, &config.S3)
	addExtensionDirFlag(cmd, &config.ExtensionDir)
	flags.StringVar(&p.cpuProfile, "cpuprofile", "", "write a CPU profile to this `file`")
	c.addLogFlag(cmd)
	c.addJSONFlag(cmd)
	return p
}

// addPlanFlags adds the flags that, with --tables, say what a pipeline mirrors and where to.
func (p *pipeline) addPlanFlags(cmd *cobra.Command) {
	flags, config := cmd.Flags(), &p.config
	flags.StringArrayVar(&config.Refresh, "refresh", nil, "`patterns` of the tables to copy on every run")
	flags.StringArrayVar(&config.Append, "append", nil, "`patterns` of the tables to mirror without updates and deletes")
	flags.StringArrayVar(&config.TargetSchemas, "target-schema", nil, "`mapping` of source schemas to lake schemas, such as public=shop or '*=shop_*'")
	flags.VarPF(optionalBool{&config.History}, "history", "", "keep every version of every row, in tables named TABLE__history; the lake remembers it").NoOptDefVal = "true"
	flags.StringVar(&config.Publication, "publication", "", "`name` of a publication that a DBA has made, to use instead of lakeferry's own")
	flags.StringVar(&config.Data, "data", "", "`location` of a new lake's Parquet files: a folder, or a URL such as s3://bucket/lake")
}

// addPolicyFlags adds the flags of a command that copies tables and merges changes.
func (p *pipeline) addPolicyFlags(cmd *cobra.Command) {
	flags, config := cmd.Flags(), &p.config
	addChoiceFlag(cmd, &config.Unfit, "unfit",
		"for a value that its lake type cannot hold: make numbers DOUBLE beside their exact text, make the column VARCHAR, fail, or write NULL and keep the original",
		loader.UnfitWiden, loader.UnfitText, loader.UnfitStop, loader.UnfitNull)
	addChoiceFlag(cmd, &config.OnSchemaChange, "on-schema-change", "when DDL has changed a mirrored table: alter or copy it, or fail",
		loader.SchemaChangeApply, loader.SchemaChangeStop)
	flags.BoolVar(&config.KeepGoing, "keep-going", false, "set a table that cannot be synced aside, and go on with the others")
	flags.Var((*byteSize)(&config.MaxRate), "max-rate", "most bytes per second to read from the source")
	flags.DurationVar(&config.RetryFor, "retry-for", 0, "how long to retry failures that may pass; -1s is never (default 2m, with --follow for ever)")
}

// complete returns the configuration that the flags, the arguments and the file make.
func (p *pipeline) complete(cmd *cobra.Command, args []string) (config loader.Config, err error) {
	config = p.config
	if p.console.shapes != nil {
		config.TableSettings, config.History = p.console.shapes, cmp.Or(config.History, new(false))
	}
	config.Source, config.Lake, err = sourceAndLake(cmd, args)
	return config, err
}

// run calls work with the finished configuration. The display is closed when run returns, so results can be printed.
func (p *pipeline) run(cmd *cobra.Command, args []string, work func(loader.Config) error) (err error) {
	config, err := p.complete(cmd, args)
	if err != nil {
		return err
	}
	if p.cpuProfile != "" {
		stop, profileErr := startProfile(p.cpuProfile)
		if profileErr != nil {
			return profileErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	defer p.console.watch(&config)()
	err = work(config)
	p.console.blameFile(cmd, config, err)
	return err
}

func startProfile(path string) (stop func() error, err error) {
	file, err := os.Create(path)
	if err != nil {
		// The path is left out: if the flag's value was forgotten, it is SOURCE.
		return nil, fault.New(fault.Usage, fault.BadUsage, "cannot write the CPU profile: %w", errors.Unwrap(err)).
			WithHint("give --cpuprofile a file in a folder that exists")
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
