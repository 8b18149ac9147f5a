package engine

import (
	"context"
	"database/sql"
	"time"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// SchemaPins keeps alive the schemas that a transaction's new tables and views point to. The zero value is ready.
//
// The DuckLake of DuckDB 1.5.5 has a lake's schemas in a cache, and holds them only for the length of a statement. It drops
// them when memory is short, or when two connections have loaded them at once. The COMMIT then reads freed memory: it fails,
// ends the process, or stores a view under a random schema, after which nobody can open the lake. So a query on another
// connection is left unfinished, which holds them too.
type SchemaPins struct {
	// seen tells the schemas that were pinned last from any that are loaded later.
	seen int64
	// looked is when they were last found to be the present ones.
	looked time.Time
	held   []*openQuery
}

// loadedSchemas gives another number whenever the schemas have been loaded anew.
const loadedSchemas = "SELECT coalesce(sum(oid), 0)::BIGINT FROM duckdb_schemas() WHERE database_name = '" + meta.Alias + "'"

// lookEvery spares a long row of quick statements most looks. DuckLake would have to drop its schemas twice to do harm, and
// once within this time.
const lookEvery = 5 * time.Millisecond

// Define runs a statement that makes or alters a table or a view, in the transaction of a session.
func (p *SchemaPins) Define(ctx context.Context, e *Engine, s Session, statement string) error {
	if len(p.held) == 0 {
		if err := p.renew(ctx, e, s); err != nil {
			return err
		}
	}
	if err := s.Exec(ctx, statement); err != nil || time.Since(p.looked) < lookEvery {
		return err
	}
	return p.renew(ctx, e, s)
}

func (p *SchemaPins) renew(ctx context.Context, e *Engine, s Session) error {
	loaded, err := s.Count(ctx, loadedSchemas)
	p.looked = time.Now()
	if err != nil || loaded == p.seen && len(p.held) > 0 {
		return err
	}
	conn, err := e.Conn(ctx)
	if err != nil {
		return err
	}
	held := &openQuery{conn: conn}
	p.held = append(p.held, held)
	p.seen = loaded
	return held.start(ctx)
}

// Release follows the end of the transaction.
func (p *SchemaPins) Release() {
	for _, held := range p.held {
		bindings.DestroyResult(&held.result)
		bindings.DestroyPrepare(&held.prepared)
		Discard(held.conn)
	}
	p.held = nil
}

// openQuery is a query whose first rows have been fetched, and whose end has not.
type openQuery struct {
	conn     *sql.Conn
	prepared bindings.PreparedStatement
	result   bindings.Result
}

func (p *openQuery) start(ctx context.Context) error {
	// Discard can end this transaction safely, unlike one that the query would begin by itself.
	if err := On(p.conn).Exec(ctx, "BEGIN"); err != nil {
		return err
	}
	handle, err := Handle(p.conn)
	if err != nil {
		return err
	}
	defer InterruptOnCancel(ctx, handle)()
	if bindings.Prepare(handle, loadedSchemas, &p.prepared) == bindings.StateError {
		return Explain(NewError(bindings.PrepareError(p.prepared)))
	}
	if bindings.ExecutePreparedStreaming(p.prepared, &p.result) != bindings.StateError {
		if chunk := bindings.FetchChunk(p.result); chunk.Ptr != nil {
			bindings.DestroyDataChunk(&chunk)
			return nil
		}
	}
	return Explain(NewError(bindings.ResultError(&p.result)))
}
