package engine

import (
	"context"
	"sync"
	"time"
)

// mostPrefetches is the number of queries that wait for a store side by side.
const mostPrefetches = 16

// prefetcher runs queries in the background and in order, for what they leave in DuckDB's cache.
type prefetcher struct {
	mu      sync.Mutex
	queue   []string
	running int
	workers sync.WaitGroup
	// sizesUntil is when DuckDB is to stop keeping the sizes of files, or zero once it has been told.
	sizesUntil time.Time
}

// CacheRemoteFiles has DuckDB keep what it reads of an object store, within its memory limit and for as long as nothing
// else needs the room. No file there may change from then on. The store's extension must be loaded.
//
// DuckDB also keeps each file's size, which spares a request. Those it neither counts nor ever drops, so it keeps them only
// for a while: a follower makes new files without end.
func (s *Store) CacheRemoteFiles(ctx context.Context, sizesFor time.Duration) error {
	if !s.Remote() {
		return nil
	}
	s.prefetcher = &prefetcher{sizesUntil: time.Now().Add(sizesFor)}
	return s.engine.Exec(ctx, "SET GLOBAL enable_external_file_cache = true", "SET GLOBAL enable_http_metadata_cache = true")
}

// Prefetch runs a query in the background, if DuckDB keeps what it reads. An error is left to whoever needs the file.
func (s *Store) Prefetch(query string) {
	p := s.prefetcher
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.sizesUntil.IsZero() && !time.Now().Before(p.sizesUntil) {
		p.sizesUntil = time.Time{}
		p.queue = append(p.queue, "SET GLOBAL enable_http_metadata_cache = false")
	}
	p.queue = append(p.queue, query)
	if p.running < mostPrefetches {
		p.running++
		p.workers.Go(func() {
			for query := p.next(); query != ""; query = p.next() {
				_ = s.engine.Exec(context.Background(), query)
			}
		})
	}
}

// next returns "" for a worker that is to end.
func (p *prefetcher) next() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == 0 {
		p.running--
		return ""
	}
	query := p.queue[0]
	p.queue = p.queue[1:]
	return query
}

// AwaitPrefetches returns when none is left. No other may be started meanwhile.
func (s *Store) AwaitPrefetches() {
	if s.prefetcher != nil {
		s.prefetcher.workers.Wait()
	}
}

// dropPrefetches forgets those that have not begun. DuckDB cannot interrupt the requests of the others.
func (s *Store) dropPrefetches() {
	if p := s.prefetcher; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.queue = nil
	}
}
