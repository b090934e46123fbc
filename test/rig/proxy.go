package rig

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// Proxy forwards loopback TCP connections, and breaks them on demand. Its methods are safe for concurrent use.
//
// A blackhole holds bytes and closes back, as a lossy network does: they arrive after Heal, unless Cut comes first.
// So BlackholeReplies, Cut, Heal loses the acknowledgement of a request that was carried out.
type Proxy struct {
	Addr string

	t            T
	mu           sync.Mutex
	changed      *sync.Cond
	target       string
	listener     net.Listener // nil while refusing
	links        map[*link]struct{}
	holdRequests bool
	holdReplies  bool
	delay        time.Duration
}

// link is one forwarded connection. The proxy's lock guards its flags.
type link struct {
	client, server net.Conn
	silenced, cut  bool
}

// StartProxy starts a proxy in front of target.
func StartProxy(t T, target string) *Proxy {
	t.Helper()
	p := &Proxy{Addr: FreeAddr(t), t: t, target: target, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.Heal()
	t.Cleanup(p.Refuse)
	return p
}

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// Cut closes every open connection. New ones are accepted.
func (p *Proxy) Cut() { p.update(p.cutAll) }

// Refuse closes every open connection, and refuses new ones until Heal.
func (p *Proxy) Refuse() {
	p.update(func() {
		if p.listener != nil {
			_ = p.listener.Close()
			p.listener = nil
		}
		p.cutAll()
	})
}

// Blackhole lets nothing through in either direction until Heal, on new connections too.
func (p *Proxy) Blackhole() { p.update(func() { p.holdRequests, p.holdReplies = true, true }) }

// BlackholeReplies lets nothing through from the server until Heal, on new connections too.
func (p *Proxy) BlackholeReplies() { p.update(func() { p.holdReplies = true }) }

// BlackholeOpen silences the open connections until Heal. New ones work.
func (p *Proxy) BlackholeOpen() {
	p.update(func() {
		for l := range p.links {
			l.silenced = true
		}
	})
}

// Delay adds latency in each direction until Heal, so a round trip takes twice that much longer.
func (p *Proxy) Delay(oneWay time.Duration) { p.update(func() { p.delay = oneWay }) }

// SetTarget sends new connections to another address.
func (p *Proxy) SetTarget(target string) { p.update(func() { p.target = target }) }

// Heal ends every fault.
func (p *Proxy) Heal() {
	p.update(func() {
		p.holdRequests, p.holdReplies, p.delay = false, false, 0
		for l := range p.links {
			l.silenced = false
		}
		if p.listener == nil {
			// A child process that is just starting may still hold a copy of the closed listener.
			Eventually(p.t, "the proxy can listen on "+p.Addr, func() bool {
				p.listener, _ = net.Listen("tcp", p.Addr)
				return p.listener != nil
			})
			go p.accept(p.listener)
		}
	})
}

func (p *Proxy) cutAll() {
	for l := range p.links {
		p.cut(l)
	}
}

func (p *Proxy) cut(l *link) {
	l.cut = true
	_, _ = l.client.Close(), l.server.Close()
	delete(p.links, l)
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go p.serve(listener, client)
	}
}

func (p *Proxy) serve(listener net.Listener, client net.Conn) {
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.update(func() {
		p.links[l] = struct{}{}
		if p.listener != listener { // Refuse came in between
			p.cut(l)
		}
	})
	var directions sync.WaitGroup
	directions.Go(func() { p.forward(l, client, server, &p.holdRequests) })
	directions.Go(func() { p.forward(l, server, client, &p.holdReplies) })
	directions.Wait()
	p.update(func() { p.cut(l) })
}

// chunk is what one read gave. An empty one is the end of the stream.
type chunk struct {
	data []byte
	due  time.Time
}

// forward copies one direction. Reading runs ahead of writing, so that a delay does not limit throughput.
func (p *Proxy) forward(l *link, from, to net.Conn, hold *bool) {
	chunks := make(chan chunk, 256)
	go p.read(from, chunks)
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		p.mu.Lock()
		for (*hold || l.silenced) && !l.cut {
			p.changed.Wait()
		}
		p.mu.Unlock()
		if len(c.data) == 0 {
			_ = to.(*net.TCPConn).CloseWrite()
		} else if _, err := to.Write(c.data); err != nil {
			_ = from.Close()
		}
	}
}

func (p *Proxy) read(from net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	buffer := make([]byte, 64<<10)
	for {
		n, _ := from.Read(buffer)
		p.mu.Lock()
		due := time.Now().Add(p.delay)
		p.mu.Unlock()
		chunks <- chunk{bytes.Clone(buffer[:n]), due}
		if n == 0 {
			return
		}
	}
}
