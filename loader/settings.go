package loader

import (
	"cmp"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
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
	c.Memory = cmp.Or(c.Memory, 1<<30)
	c.LockTimeout = cmp.Or(c.LockTimeout, time.Minute)
	c.StallTimeout = cmp.Or(c.StallTimeout, time.Minute)
	c.Interval = cmp.Or(c.Interval, 5*time.Second)
	c.RefreshInterval = cmp.Or(c.RefreshInterval, 15*time.Minute)
	// Two batches can be in memory at once, beside DuckDB's share.
	c.batchBytes = cmp.Or(c.batchBytes, c.Memory/5)
	c.windowBytes = cmp.Or(c.windowBytes, 2<<30)
	c.SnapshotFor = cmp.Or(c.SnapshotFor, 15*time.Minute)
	c.rangeBytes = cmp.Or(c.rangeBytes, c.defaultRangeBytes())

	invalid := func(flag, value, hint string) error {
		return fault.New(fault.Usage, fault.ConfigInvalid, "%s cannot be %q", flag, value).WithHint("%s", hint)
	}
	switch {
	case !pipelineName.MatchString(c.Name):
		return invalid("--name", c.Name, "use up to 30 lower-case letters, digits and underscores")
	case !slices.Contains([]UnfitPolicy{UnfitWiden, UnfitText, UnfitStop, UnfitNull}, c.Unfit):
		return invalid("--unfit", string(c.Unfit), "use widen, text, stop or null")
	case c.OnSchemaChange != SchemaChangeApply && c.OnSchemaChange != SchemaChangeStop:
		return invalid("--on-schema-change", string(c.OnSchemaChange), "use apply or stop")
	case c.OnLostSlot != LostSlotStop && c.OnLostSlot != LostSlotResync:
		return invalid("--on-lost-slot", string(c.OnLostSlot), "use stop or resync")
	case c.LockTimeout < 0 || c.LockTimeout > 24*time.Hour:
		return invalid("--lock-timeout", c.LockTimeout.String(), "use a duration of up to 24h, such as 30s")
	case c.StallTimeout < 100*time.Millisecond || c.StallTimeout > 24*time.Hour:
		return invalid("--stall-timeout", c.StallTimeout.String(), "use a duration from 100ms to 24h, such as 30s")
	case c.Interval < 10*time.Millisecond:
		return invalid("--interval", c.Interval.String(), "use a duration of at least 10ms, such as 5s")
	case c.RefreshInterval < 10*time.Millisecond:
		return invalid("--refresh-interval", c.RefreshInterval.String(), "use a duration of at least 10ms, such as 15m")
	case c.SnapshotFor < 0:
		return invalid("--snapshot-for", c.SnapshotFor.String(), "use a duration such as 15m")
	case c.MaxDuration < 0:
		return invalid("--max-duration", c.MaxDuration.String(), "use a duration such as 10m")
	case c.MaxRate < 0 || c.MaxRate > 0 && c.MaxRate < 1<<10:
		return fault.New(fault.Usage, fault.ConfigInvalid, "--max-rate cannot be %d bytes per second", c.MaxRate).WithHint("give a size with its unit, such as 20MB")
	case len(c.Publication) > 63 || strings.ContainsRune(c.Publication, 0):
		return fault.New(fault.Usage, fault.ConfigInvalid, "--publication is no Postgres name").WithHint("give the name that pg_publication shows")
	case c.Workers < 1 || c.Workers > 256:
		return fault.New(fault.Usage, fault.ConfigInvalid, "--workers cannot be %d", c.Workers).WithHint("use 1 to 256")
	case c.Memory < minMemory:
		return fault.New(fault.Usage, fault.ConfigInvalid, "--memory cannot be %d bytes", c.Memory).WithHint("give at least 256MiB")
	}
	for _, list := range []*[]string{&c.Tables, &c.Refresh, &c.Append, &c.TargetSchemas} {
		var err error
		if *list, err = pattern.Split(*list); err != nil {
			return err
		}
	}
	return nil
}

// defaultRangeBytes lets a copy that is slowed down finish several ranges per lane before its time is up.
func (c *Config) defaultRangeBytes() int64 {
	most, span := min(c.Memory/4, 1<<30), c.SnapshotFor
	if c.MaxRate <= 0 {
		return most
	}
	if c.MaxDuration > 0 {
		span = min(span, c.MaxDuration/2)
	}
	return int64(min(float64(most), max(float64(c.MaxRate)*span.Seconds()/float64(c.Workers)/4, 64<<10)))
}

// engineMemory is DuckDB's share of the budget.
func (c *Config) engineMemory() int64 { return c.Memory * 2 / 5 }

// keepPlan makes the configuration that of one whole run which mirrors what the last one did, in the same way.
func (c *Config) keepPlan() {
	c.Tables, c.Refresh, c.Append, c.TargetSchemas, c.History, c.TableSettings = nil, nil, nil, nil, nil, nil
	c.Follow, c.MaxDuration = false, 0
}
