package engine

import (
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pauses"
)

func TestNoCollectionWaitsAMinuteForAThreadOfC(t *testing.T) {
	e, err := Start(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	if longest := pauses.Longest(2 * time.Second); longest >= time.Minute {
		t.Errorf("stopping the world took %s", longest)
	}
}
