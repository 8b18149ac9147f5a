package main

import (
	"bytes"
	"context"
	"net"
	"net/url"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// delayed returns a URL that leads to the same server, but takes a round trip's time more to answer.
func delayed(owner testenv.T, server string, roundTrip time.Duration) string {
	u, err := url.Parse(server)
	if err != nil {
		owner.Fatalf("%v", err)
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		owner.Fatalf("start a proxy: %v", err)
	}
	owner.Cleanup(func() { _ = listener.Close() })
	go serve(listener, u.Host, roundTrip)
	u.Host = listener.Addr().String()
	return u.String()
}

func serve(listener net.Listener, target string, roundTrip time.Duration) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			time.Sleep(roundTrip) // TCP's handshake takes one.
			server, err := new(net.Dialer).DialContext(context.Background(), "tcp", target)
			if err != nil {
				_ = client.Close()
				return
			}
			go forward(client, server, roundTrip/2)
			forward(server, client, roundTrip/2)
		}()
	}
}

// forward reads on while earlier bytes wait, so that the delay does not limit the bandwidth. It closes to at the end.
func forward(from, to net.Conn, delay time.Duration) {
	type packet struct {
		due  time.Time
		data []byte
	}
	underWay := make(chan packet, 1024)
	defer close(underWay)
	go func() {
		defer to.Close()
		for p := range underWay {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // If it has gone, the other direction notices, and closes from.
		}
	}()
	buffer := make([]byte, 256<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		underWay <- packet{time.Now().Add(delay), bytes.Clone(buffer[:n])}
	}
}
