package pgcatalog

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestTheUserTimeoutIsInMilliseconds(t *testing.T) {
	c := catalogAt(t, testenv.Database(t)+"&tcp_user_timeout=9000", time.Minute)
	conn, err := c.connect(t.Context(), "postgres")
	if err != nil {
		t.Fatal(err)
	}
	defer hangUp(conn)
	socket, err := conn.Conn().(*net.TCPConn).SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	got := 0
	err = socket.Control(func(fd uintptr) { got, _ = unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT) })
	if err != nil || got != 9000 {
		t.Errorf("got %d (%v)", got, err)
	}
}
