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

// withoutStreaming leaves out what a case says about a slot, and about the way in which a table gets its rows.
func withoutStreaming(steps []caseStep) (left []caseStep) {
	for i, step := range steps {
		word, rest, _ := strings.Cut(step.text, " ")
		switch {
		case i > 0 && steps[i-1].directive == "slot", step.directive == "cut", step.directive == "warning":
		case step.directive == "set" && word == "append":
		case step.directive == "table" && rest != "absent" && !strings.HasPrefix(rest, "retired"):
		case step.directive == "sync" && word == "merge":
			left = append(left, caseStep{line: step.line, directive: "sync"})
		default:
			left = append(left, step)
		}
	}
	return left
}
