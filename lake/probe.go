package lake

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/catalog"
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
	problems = append(problems, scout.Close())

	var l *Lake
	if exists && lookErr == nil && absent == nil {
		l, err = Open(ctx, opts)
		if errors.Is(err, ErrMissing) {
			data, _ = scout.catalog.NewData()
			err = nil
		} else if err == nil {
			data = l.DataPath()
			err = l.settings.checkWritable(l.catalog)
		}
		problems = append(problems, err)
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
		err = l.attach(ctx, true)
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
