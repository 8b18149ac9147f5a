package apply

import (
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
)

func TestPace(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		took, left time.Duration
		want       cdc.LSN // 0 is no further window
	}{
		{time.Second, time.Hour, 8 << 20},
		{time.Second, 4 * time.Second, 2 << 20},
		{4 * time.Second, 8 * time.Second, 1 << 20},
		{time.Second, time.Second, 0},
	} {
		p := windows{deadline: now.Add(c.left), size: 1 << 20, most: 1 << 30}
		if !p.next(c.took, now) {
			p.size = 0
		}
		if p.size != c.want {
			t.Errorf("after %s with %s left the window is %d, want %d", c.took, c.left, p.size, c.want)
		}
	}
}
