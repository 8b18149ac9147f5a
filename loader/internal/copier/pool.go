package copier

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// LakePool keeps a worker's lake open between the jobs of one copy, because opening it takes longer than a small range.
// It is safe for concurrent use.
type LakePool struct {
	// Pipeline is the name under which the lake must hold the jobs' pipeline.
	Pipeline string

	mu sync.Mutex
	// open is the lake that the next job gets, or nil.
	open *pooledLake
}

type pooledLake struct {
	lake *lake.Lake
	// id is that of the pipeline.
	id    string
	users int
	idle  *time.Timer
}

const lakeIdleFor = 5 * time.Second

func (p *LakePool) acquire(ctx context.Context, options lake.Options, id string) (*pooledLake, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil && p.open.id != id {
		p.retire(p.open)
	}
	if p.open == nil {
		l, err := p.openLake(ctx, options, id)
		if err != nil {
			return nil, err
		}
		p.open = &pooledLake{lake: l, id: id}
	}
	p.open.users++
	return p.open, nil
}

func (p *LakePool) openLake(ctx context.Context, options lake.Options, id string) (*lake.Lake, error) {
	options.Shared = true
	l, err := lake.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	s := state.New(p.Pipeline)
	if err = s.Read(ctx, l); err == nil && s.Head.ID != id {
		err = mismatch("the worker has another lake for pipeline %s", p.Pipeline)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.Assist(id)
	return l, nil
}

// release ends a job's use of a lake. After a failure the next job gets a new one.
func (p *LakePool) release(l *pooledLake, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.users--
	if failed || p.open != l {
		p.retire(l)
		return
	}
	if l.idle != nil {
		l.idle.Stop()
	}
	l.idle = time.AfterFunc(lakeIdleFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.open == l && l.users == 0 {
			p.retire(l)
		}
	})
}

// retire keeps a lake from further jobs, and closes it unless one still uses it. The caller holds p.mu.
func (p *LakePool) retire(l *pooledLake) {
	if p.open == l {
		p.open = nil
	}
	if l.users == 0 {
		_ = l.lake.Close() // all that it has written is durable
	}
}

// Close releases the lake, at once or when the jobs under way have ended.
func (p *LakePool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil {
		p.retire(p.open)
	}
}
