package lake

import (
	"context"

	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Workspace runs the queries of work that can be done inside a transaction, or ahead of one and without the catalog lock.
type Workspace struct {
	Session
	lake   *Lake
	thrift engine.Thrift
	stage  func(ctx context.Context, query string) (*Staged, error)
	write  func(ctx context.Context, t Table, query string) ([]File, error)
}

// Workspace sees the latest snapshot in each statement. What it stages and writes serves the transactions that begin later.
func (l *Lake) Workspace() Workspace {
	return Workspace{Session: l, lake: l, thrift: l.engine.ViewThrift, stage: l.StageQuery, write: l.WriteQuery}
}

// Workspace sees the transaction's changes. What it stages and writes ends with the transaction.
func (tx *Tx) Workspace() Workspace {
	return Workspace{Session: tx, lake: tx.lake, thrift: tx.thrift, stage: tx.stageQuery, write: tx.WriteQuery}
}

// Lake returns the lake that the workspace belongs to.
func (w Workspace) Lake() *Lake { return w.lake }

// StageQuery copies the result of a query into a scratch table, whose columns have the query's names.
func (w Workspace) StageQuery(ctx context.Context, query string) (*Staged, error) {
	return w.stage(ctx, query)
}

func (tx *Tx) stageQuery(ctx context.Context, query string) (*Staged, error) {
	name := tx.TempTable("scratch")
	rows, err := tx.Count(ctx, "CREATE TEMP TABLE "+name+" AS "+query)
	if err != nil {
		return nil, err
	}
	return &Staged{session: tx, table: name, parts: []string{name}, rows: rows}, nil
}
