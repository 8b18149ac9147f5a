package lake

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/catalog"
	"github.com/lakeferry/lakeferry/lake/internal/lock"
)

// Probe finds what would keep a writer from opening or making the lake. It makes, changes and downloads nothing. It
// returns the lake, open for reading, if there is one and it can be read.
func Probe(ctx context.Context, opts Options) (*Lake, []error) {
	opts.Create = false
	opts.ReadOnly = true
	scout, err := newLake(opts)
	if err != nil {
		return nil, []error{err}
	}
	exists, data, lookErr := scout.scout(ctx)
	absent := scout.missingExtensions(data)
	problems := append([]error{lookErr, absent}, scout.catalog.CheckRights(ctx, lookErr == nil)...)

	var l *Lake
	if exists && lookErr == nil && absent == nil {
		l, err = scout.finishOpening(ctx)
		if errors.Is(err, ErrMissing) {
			data, _ = scout.catalog.NewData()
			err = nil
		} else if err == nil {
			data = l.DataPath()
			err = l.settings.checkWritable(l.catalog)
		}
		problems = append(problems, err)
	} else {
		problems = append(problems, scout.Close())
	}
	if data != "" {
		problems = append(problems, checkStore(ctx, opts, data))
	} else if !exists && lookErr == nil {
		problems = append(problems, errNoData())
	}
	return l, slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// scout is Catalog.Look, and also reads the data path from a catalog file: Open would download the extension for its store.
func (l *Lake) scout(ctx context.Context) (exists bool, data string, err error) {
	exists, data, err = l.catalog.Look(ctx)
	if !exists || data != "" || l.missingExtensions("") != nil {
		return exists, data, err
	}
	if err = l.start(ctx, ""); err == nil {
		err = l.attach(ctx, true, func() error { return nil })
	}
	if errors.Is(err, ErrMissing) {
		data, _ = l.catalog.NewData()
		return false, data, nil
	}
	return true, l.DataPath(), err
}

func (l *Lake) missingExtensions(data string) error {
	missing := slices.DeleteFunc(l.extensions(data), func(name string) bool { return extension.Present(name, l.opts.ExtensionDir) })
	if len(missing) == 0 {
		return nil
	}
	return fault.New(fault.Act, fault.ExtensionMissing,
		"DuckDB extensions are not installed, so a sync would have to download them: %s", strings.Join(missing, ", ")).
		WithHint("run %s with the same %s, if any; %s takes pypi, a folder or a mirror's URL", term.InstallExtensions, term.ExtensionDir, term.From)
}

// checkStore fails if a writer could not use a data path. It writes nothing.
func checkStore(ctx context.Context, opts Options, data string) error {
	opts.ReadOnly = false
	files, err := store.Open(ctx, data, opts.store(nil))
	if err != nil {
		return err
	}
	defer files.Close()
	return files.CheckRights(ctx, data)
}

// CheckShared fails unless processes on several machines could write to a lake with this Options.Location and
// Options.Data. It touches nothing, and so cannot tell where an existing lake has its files; Options.Shared does.
func CheckShared(location, data string) error {
	c, err := catalog.New(Options{Location: location, Data: data}.catalog())
	if err != nil {
		return err
	}
	defer c.Close()
	data, _ = c.NewData()
	return checkShared(c, data)
}

func checkShared(c catalog.Catalog, data string) error {
	local := "its catalog is a file"
	if c.Shared() {
		if data == "" || store.IsURL(data) {
			return nil
		}
		local = "its data is in a folder"
	}
	return fault.New(fault.Usage, fault.LakeNotShared, "workers cannot write to this lake: %s, which only one machine sees", local).
		WithHint("use a Postgres catalog and %s with a URL such as s3://bucket/lake, or sync without %s", term.Data, term.Temporal)
}

// LockStatus says who holds a lake's lock, and who waits for it.
type LockStatus struct {
	Holder LockUser `json:"holder"`
	// Stalled is set if the holder has shown no progress for so long that a writer would give up on it.
	Stalled bool       `json:"stalled"`
	Waiting []LockUser `json:"waiting"`
}

// LockUser is a process that holds a lake's lock or waits for it. What is not known of it is zero.
type LockUser struct {
	// Work is its Options.Work.
	Work string `json:"work,omitempty"`
	Host string `json:"host,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// Backend is the pid of its session at a Postgres catalog.
	Backend int `json:"catalog_session,omitempty"`
	// Since is when it got the lock, or began to wait. Progress is when a holder was last seen to get on.
	Since    time.Time `json:"since,omitzero"`
	Progress time.Time `json:"progress_at,omitzero"`
}

// String names the process for a message.
func (u LockUser) String() string { return lock.Process(u).String() }

// Does reports whether the process has given work as its Options.Work, as far as a Postgres catalog has kept that.
func (u LockUser) Does(work string) bool {
	start, cut := strings.CutSuffix(u.Work, lock.Cut)
	return u.Work == work || cut && strings.HasPrefix(work, start)
}

// LookAtLock returns nil if nobody holds the lake's lock. It neither waits for the lock nor attaches the lake, which
// the process that has a DuckDB catalog open would not allow.
func LookAtLock(ctx context.Context, opts Options) (*LockStatus, error) {
	c, err := catalog.New(opts.catalog())
	if err != nil {
		return nil, err
	}
	defer c.Close()
	state, err := c.Taker().Look(ctx)
	if err != nil || state.Holder == nil {
		return nil, err
	}
	status := &LockStatus{Holder: LockUser(*state.Holder), Waiting: []LockUser{}}
	last := state.Holder.Progress
	if last.IsZero() {
		last = state.Holder.Since
	}
	status.Stalled = !last.IsZero() && time.Since(last) > lock.Patience(opts.stall())
	for _, waiter := range state.Waiters {
		status.Waiting = append(status.Waiting, LockUser(waiter))
	}
	return status, nil
}
