package testenv

import (
	"context"
	"net"
	"net/url"
	"sync"
)

// Proxy stands between clients and a server on loopback, and fails as a network can. It is safe for concurrent use.
type Proxy struct {
	target   string
	listener net.Listener
	workers  sync.WaitGroup

	mu     sync.Mutex
	moved  *sync.Cond // It signals that frozen was cleared, or that links were closed.
	links  map[*link]bool
	frozen bool
	down   bool
	thaws  int
	hook   func(Message) Verdict
}

// link is one client's connection, and the one to the server that serves it.
type link struct{ client, server net.Conn }

// Message is what one read gave. That is one whole request or reply, if it is small and the peers take turns.
type Message struct {
	// Conn numbers the connections from 1.
	Conn     int
	ToServer bool
	// Data is valid during the call of the hook.
	Data []byte
}

// Verdict is what becomes of a Message.
type Verdict int

// The verdicts of a hook.
const (
	Pass    Verdict = iota
	Swallow         // The message is lost, and the connection stays.
	Sever           // The message is lost, and both sides are disconnected.
	Delay           // The client is disconnected at once, and the server gets the message at the next Thaw.
)

// StartProxy forwards a new port to target, a host:port on loopback, until the test ends.
func StartProxy(t T, target string) *Proxy {
	t.Helper()
	if host, _, _ := net.SplitHostPort(target); !net.ParseIP(host).IsLoopback() {
		t.Fatalf("the proxy's target %q is not on loopback", target)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("start a proxy: %v", err)
	}
	p := &Proxy{target: target, listener: listener, links: map[*link]bool{}}
	p.moved = sync.NewCond(&p.mu)
	p.workers.Go(p.accept)
	t.Cleanup(func() {
		_ = listener.Close() // It was only listening.
		p.Down()
		p.workers.Wait()
	})
	return p
}

// ProxyURL starts a proxy for the server in a URL, and returns the URL that leads through it.
func ProxyURL(t T, serverURL string) (*Proxy, string) {
	t.Helper()
	u, err := url.Parse(serverURL)
	if err != nil {
		t.Fatalf("%v", err)
	}
	p := StartProxy(t, u.Host)
	u.Host = p.Addr()
	return p, u.String()
}

// Addr returns the host:port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes the connections that are open. New ones are served.
func (p *Proxy) Cut() { p.change(p.closeAll) }

// Down closes the connections that are open, and each new one until Thaw.
func (p *Proxy) Down() { p.change(func() { p.down = true; p.closeAll() }) }

// Freeze lets nothing through until Thaw, not even the end of a connection. New connections are accepted, and wait.
func (p *Proxy) Freeze() { p.change(func() { p.frozen = true }) }

// Thaw ends Freeze and Down, and delivers what was held up.
func (p *Proxy) Thaw() {
	p.change(func() {
		p.frozen = false
		p.down = false
		p.thaws++
	})
}

// Intercept has hook decide on every message from now on; nil lets all pass. The hook is called by one goroutine per
// connection and direction, may block that direction, and may call the proxy's methods.
func (p *Proxy) Intercept(hook func(Message) Verdict) { p.change(func() { p.hook = hook }) }

func (p *Proxy) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	p.moved.Broadcast()
}

func (p *Proxy) closeAll() {
	for l := range p.links {
		p.close(l)
	}
}

func (p *Proxy) close(l *link) {
	delete(p.links, l)
	// Either may be closed already.
	_ = l.client.Close()
	_ = l.server.Close()
}

func (p *Proxy) accept() {
	for id := 1; ; id++ {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := new(net.Dialer).DialContext(context.Background(), "tcp", p.target)
		if err != nil {
			_ = client.Close() // This is how the client learns that the server is away.
			continue
		}
		l := &link{client, server}
		p.change(func() {
			p.links[l] = true
			if p.down {
				p.close(l)
			}
		})
		p.workers.Go(func() { p.forward(l, client, server, Message{Conn: id, ToServer: true}) })
		p.workers.Go(func() { p.forward(l, server, client, Message{Conn: id}) })
	}
}

func (p *Proxy) forward(l *link, from, to net.Conn, message Message) {
	defer p.change(func() { p.close(l) })
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		hook := p.await(l)
		if err != nil {
			return
		}
		verdict := Pass
		message.Data = buffer[:n]
		if hook != nil {
			verdict = hook(message)
		}
		switch verdict {
		case Swallow:
			continue
		case Sever:
			return
		case Delay:
			p.delay(l)
		case Pass:
			p.await(l)
		}
		if _, err := to.Write(message.Data); err != nil {
			return
		}
	}
}

// await waits until the link may move or is closed, and returns the hook.
func (p *Proxy) await(l *link) func(Message) Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.frozen && p.links[l] {
		p.moved.Wait()
	}
	return p.hook
}

func (p *Proxy) delay(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = l.client.Close() // It may be closed already.
	for thaws := p.thaws; p.thaws == thaws && p.links[l]; {
		p.moved.Wait()
	}
}
