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
	"github.com/lakeferry/lakeferry/internal/term"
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
	c.SnapshotFor = cmp.Or(c.SnapshotFor, 15*time.Minute)

	invalid := func(setting term.Setting, value, hint string) error {
		return fault.New(fault.Usage, fault.ConfigInvalid, "%s cannot be %q", setting, value).WithHint("%s", hint)
	}
	switch {
	case !pipelineName.MatchString(c.Name):
		return invalid(term.Name, c.Name, "use up to 30 lower-case letters, digits and underscores")
	case !slices.Contains([]UnfitPolicy{UnfitWiden, UnfitText, UnfitStop, UnfitNull}, c.Unfit):
		return invalid(term.Unfit, string(c.Unfit), "use widen, text, stop or null")
	case c.OnSchemaChange != SchemaChangeApply && c.OnSchemaChange != SchemaChangeStop:
		return invalid(term.OnSchemaChange, string(c.OnSchemaChange), "use apply or stop")
	case c.OnLostSlot != LostSlotStop && c.OnLostSlot != LostSlotResync:
		return invalid(term.OnLostSlot, string(c.OnLostSlot), "use stop or resync")
	case c.LockTimeout < 0 || c.LockTimeout > 24*time.Hour:
		return invalid(term.LockTimeout, c.LockTimeout.String(), "use a duration of up to 24h, such as 30s")
	case c.StallTimeout < 100*time.Millisecond || c.StallTimeout > 24*time.Hour:
		return invalid(term.StallTimeout, c.StallTimeout.String(), "use a duration from 100ms to 24h, such as 30s")
	case c.Interval < 10*time.Millisecond:
		return invalid(term.Interval, c.Interval.String(), "use a duration of at least 10ms, such as 5s")
	case c.RefreshInterval < 10*time.Millisecond:
		return invalid(term.RefreshInterval, c.RefreshInterval.String(), "use a duration of at least 10ms, such as 15m")
	case c.SnapshotFor < 0:
		return invalid(term.SnapshotFor, c.SnapshotFor.String(), "use a duration such as 15m")
	case c.MaxDuration < 0:
		return invalid(term.MaxDuration, c.MaxDuration.String(), "use a duration such as 10m")
	case c.MaxRate < 0 || c.MaxRate > 0 && c.MaxRate < 1<<10:
		return fault.New(fault.Usage, fault.ConfigInvalid, "%s cannot be %d bytes per second", term.MaxRate, c.MaxRate).
			WithHint("give a size with its unit, such as 20MB")
	case len(c.Publication) > 63 || strings.ContainsRune(c.Publication, 0):
		return fault.New(fault.Usage, fault.ConfigInvalid, "%s is no Postgres name", term.Publication).
			WithHint("give the name that pg_publication shows")
	case c.Workers < 1 || c.Workers > 256:
		return fault.New(fault.Usage, fault.ConfigInvalid, "%s cannot be %d", term.Workers, c.Workers).
			WithHint("use 1 to 256")
	case c.Memory < minMemory:
		return fault.New(fault.Usage, fault.ConfigInvalid, "%s cannot be %d bytes", term.Memory, c.Memory).
			WithHint("give at least 256MiB")
	}
	for _, list := range []*[]string{&c.Tables, &c.Refresh, &c.Append, &c.TargetSchemas} {
		var err error
		if *list, err = pattern.Split(*list); err != nil {
			return err
		}
	}
	return nil
}

// keepPlan makes the configuration that of one whole run which mirrors what the last one did, in the same way.
func (c *Config) keepPlan() {
	c.Tables = nil
	c.Refresh = nil
	c.Append = nil
	c.TargetSchemas = nil
	c.History = nil
	c.TableSettings = nil
	c.Follow = false
	c.MaxDuration = 0
}
