package session

import (
	"context"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// System identifies a Postgres cluster and the history of its log.
type System struct {
	ID       string
	Timeline int
	// forks holds, for each earlier timeline that this one descends from, the position at which it was left.
	forks map[int]cdc.LSN
}

// Identify asks the cluster for its identity and timeline, on a replication session of its own.
func Identify(ctx context.Context, dialer *source.Source) (System, error) {
	replication, err := dialer.ConnectReplication(ctx)
	if err != nil {
		return System{}, err
	}
	defer source.Close(ctx, replication)
	row, err := pg.Command(ctx, replication, "IDENTIFY_SYSTEM", 2)
	if err != nil {
		return System{}, pg.Explain(err, "identify the source")
	}
	system := System{ID: string(row[0]), forks: map[int]cdc.LSN{}}
	if system.Timeline, err = strconv.Atoi(string(row[1])); err != nil || system.Timeline == 1 {
		return system, err
	}
	row, err = pg.Command(ctx, replication, "TIMELINE_HISTORY "+strconv.Itoa(system.Timeline), 2)
	if pg.Code(err) == pg.UndefinedFile {
		return system, nil
	}
	if err != nil {
		return System{}, pg.Explain(err, "read the source's timeline history")
	}
	for line := range strings.Lines(string(row[1])) {
		var fork cdc.LSN
		if fields := strings.Fields(line); len(fields) >= 2 && fork.UnmarshalText([]byte(fields[1])) == nil {
			timeline, _ := strconv.Atoi(fields[0]) // a comment gives 0, which is no timeline
			system.forks[timeline] = fork
		}
	}
	return system, nil
}

// Continues reports whether the cluster's log holds all that a timeline had up to a position.
func (s System) Continues(timeline int, position cdc.LSN) bool {
	return timeline == s.Timeline || s.forks[timeline] >= position
}
