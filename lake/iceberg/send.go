package iceberg

import (
	"context"
	"errors"
	"sync"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/icetable"
)

// Send creates, updates, renames and drops tables in the catalog, under the names that they have in the lake. It never
// purges one, and never changes one that is not of this lake. The receipt is for Record, also with an error.
func (c Catalog) Send(ctx context.Context, backlog Backlog) (Receipt, error) {
	receipt := Receipt{catalog: c.id()}
	if backlog.Empty() {
		return receipt, nil
	}
	client, err := c.connect(ctx)
	if err != nil {
		return receipt, c.explain(ctx, "reach", err)
	}
	defer client.Close()
	s := sender{client: client, lake: backlog.lake}
	var mu sync.Mutex
	var failure error
	sending, giveUp := context.WithCancel(ctx)
	defer giveUp()
	// A table that goes may first have to give its place to another.
	for _, errands := range [][]errand{backlog.updates, backlog.drops} {
		inParallel(len(errands), func(i int) {
			e := errands[i]
			err := s.run(sending, e)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				receipt.done = append(receipt.done, e)
			} else if failure == nil {
				failure = c.explain(ctx, "update "+pg.Show(e.name.Schema, e.name.Table)+" in", err)
			}
			if isDown(err) {
				giveUp()
			}
		})
	}
	return receipt, failure
}

// sender runs errands.
type sender struct {
	client *rest.Catalog
	// lake is the value of lakeKey in its own tables.
	lake string
}

func identifier(name lake.Name) table.Identifier { return table.Identifier{name.Schema, name.Table} }

func (s sender) run(ctx context.Context, e errand) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	listed, err := s.load(ctx, e.name)
	switch {
	case err != nil:
		return err
	case e.metadata == nil && s.owns(listed):
		return s.client.DropTable(ctx, identifier(e.name))
	case e.metadata == nil:
		return nil
	case listed == nil:
		if listed, err = s.make(ctx, e); err != nil {
			return err
		}
	}
	// Some catalogs answer the making of a table that exists with that table.
	if !s.owns(listed) {
		return fault.New(fault.Act, fault.IcebergCatalog, "the Iceberg catalog has a table %s that is not of this lake", pg.Show(e.name.Schema, e.name.Table)).
			WithHint("drop or rename it there, or give the lake's table another schema with %s", term.TargetSchemas)
	}
	return s.update(ctx, e, listed)
}

func (s sender) owns(listed table.Metadata) bool {
	return listed != nil && listed.Properties()[lakeKey] == s.lake
}

// load returns nil for a table that the catalog does not have.
func (s sender) load(ctx context.Context, name lake.Name) (table.Metadata, error) {
	t, err := s.client.LoadTable(ctx, identifier(name))
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		return nil, nil //nolint:nilnil // that is no failure
	}
	if err != nil {
		return nil, err
	}
	return t.Metadata(), nil
}

// make prefers a rename, which keeps the table's grants. Where the catalog cannot do that, the former table is dropped later.
func (s sender) make(ctx context.Context, e errand) (table.Metadata, error) {
	namespace := table.Identifier{e.name.Schema}
	if _, err := s.client.LoadNamespaceProperties(ctx, namespace); errors.Is(err, catalog.ErrNoSuchNamespace) {
		// It may have been made meanwhile for another table, and a catalog need not say so in one way. Any other failure recurs.
		if err := s.client.CreateNamespace(ctx, namespace, nil); err != nil {
			if _, again := s.client.LoadNamespaceProperties(ctx, namespace); again != nil {
				return nil, err
			}
		}
	}
	if e.former != nil {
		if former, _ := s.load(ctx, *e.former); s.owns(former) { // its own errand reports a failure
			if renamed, err := s.client.RenameTable(ctx, identifier(*e.former), identifier(e.name)); err == nil {
				return renamed.Metadata(), nil
			}
		}
	}
	made, err := s.client.CreateTable(ctx, identifier(e.name), e.metadata.CurrentSchema(), catalog.WithLocation(e.metadata.Location()),
		catalog.WithProperties(map[string]string{lakeKey: s.lake, table.MetadataDeleteAfterCommitEnabledKey: "true"}))
	if err != nil {
		return nil, err
	}
	return made.Metadata(), nil
}

// update gives the listed table the current snapshot, and takes from it those that have expired. The schema is sent even to a
// new table, whose fields the catalog has numbered by itself.
func (s sender) update(ctx context.Context, e errand, listed table.Metadata) error {
	ours := e.metadata.CurrentSnapshot()
	var theirs *int64
	if current := listed.CurrentSnapshot(); current != nil {
		if isLater(current, ours) {
			return nil // another process has got there first
		}
		theirs = &current.SnapshotID
	}
	var updates []table.Update
	if theirs == nil || *theirs != ours.SnapshotID {
		snapshot := *ours
		// A catalog refuses a snapshot that is much older than its table.
		snapshot.TimestampMs = max(snapshot.TimestampMs, listed.LastUpdatedMillis())
		updates = icetable.Advance(listed, snapshot, e.metadata.CurrentSchema(), e.metadata.Properties())
	}
	if listed.Location() != e.metadata.Location() {
		updates = append(updates, table.NewSetLocationUpdate(e.metadata.Location()))
	}
	var expired []int64
	for _, snapshot := range listed.Snapshots() {
		if e.metadata.SnapshotByID(snapshot.SnapshotID) == nil {
			expired = append(expired, snapshot.SnapshotID)
		}
	}
	if len(expired) > 0 {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(expired, false))
	}
	if len(updates) == 0 {
		return nil
	}
	requirements := []table.Requirement{table.AssertTableUUID(listed.TableUUID()), table.AssertRefSnapshotID(table.MainBranch, theirs)}
	_, _, err := s.client.CommitTable(ctx, identifier(e.name), requirements, updates)
	return err
}

// isLater reports whether a listed snapshot is one that was published after another. Anybody else's is replaced, or refused.
func isLater(listed, ours *table.Snapshot) bool {
	published := listed.Summary != nil && listed.Summary.Properties[icetable.DigestKey] != ""
	return published && listed.SequenceNumber > ours.SequenceNumber && listed.TimestampMs >= ours.TimestampMs
}
