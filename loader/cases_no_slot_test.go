package loader

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// noTableIsSmall is a size of ranges under which a refresh looks for the changes even in a table of one block.
const noTableIsSmall = 1 << 20

// withoutSlots returns a sourceKind whose servers cannot decode. The cases that ask for none of their own share one.
func withoutSlots(parent *testing.T) sourceKind {
	shared := sync.OnceValue(func() *pgserver.Server { return testenv.StartWithoutSlots(parent, pgserver.Options{}) })
	var databases atomic.Int64
	return func(t *testing.T, steps []caseStep) caseSource {
		kind := heading(steps, "server")
		version := caseVersion(t, heading(steps, "postgres"))
		var server *pgserver.Server
		if kind == "" && version == 0 {
			server = shared()
		} else {
			settings := map[string]string{"max_prepared_transactions": strconv.Itoa(sideBySide)}
			server = testenv.StartWithoutSlots(t, pgserver.Options{Version: version, Settings: settings})
		}
		name := fmt.Sprint("source_", databases.Add(1))
		testenv.Exec(t, server.URL("postgres"), "CREATE DATABASE "+name+" "+heading(steps, "database"))
		s := caseSource{primary: server.URL(name), url: testenv.AsReader(server.URL(name)), noSlot: true}
		if kind == "standby" {
			s.standby = testenv.StartStandby(t, server)
			s.url = testenv.AsReader(s.standby.URL(name))
		}
		return s
	}
}

// adapt leaves out of a step, for a pipeline without a slot, what it says about streaming.
func (s caseSource) adapt(step caseStep) (_ caseStep, applies bool) {
	if !s.noSlot {
		return step, true
	}
	word, rest, _ := strings.Cut(step.text, " ")
	switch step.directive {
	case "cut", "warning":
		return step, false
	case "set":
		return step, word != "append"
	case "table":
		return step, rest == "absent" || strings.HasPrefix(rest, "retired")
	case "sync":
		if word == "merge" {
			step.text = ""
		}
	}
	return step, true
}
