package forget

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func (s *Search) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// noteDoubts warns of each reason why the person may have rows that the condition has not found.
func (s *Search) noteDoubts(ctx context.Context) error {
	for _, name := range s.record.Disowned(s.catalog) {
		s.warn("%s was not searched, because somebody has replaced or renamed it", pg.Show(name.Schema, name.Table))
	}
	for _, c := range s.record.Columns {
		if c.Mask != "" && s.condition.reads(c.Lake()) && !s.Any() && s.Following == 0 {
			s.warn("nothing matches, and column %s is masked: the lake has its hash or NULL, and not its value", pg.Show(c.LakeName))
		}
	}
	for _, h := range s.holders {
		if err := s.noteOlderRows(ctx, h); err != nil {
			return fmt.Errorf("search %s: %w", h, blame(err))
		}
	}
	return nil
}

// noteOlderRows looks for rows that are older than a column which the condition reads, or than its type.
func (s *Search) noteOlderRows(ctx context.Context, h *holder) error {
	var unknown, earlier, filled []string
	for i, own := range ownOf(s.record) {
		switch {
		case !s.condition.reads(own.Lake()) || own.Num == 0:
		case h.values[i] == "":
			s.warn("%s has no column %s, which counts as NULL there", h, pg.Show(own.LakeName))
		default:
			unknown = append(unknown, "("+h.values[i]+") IS NULL")
		}
	}
	for _, c := range slices.DeleteFunc(slices.Clone(h.columns), func(c state.KeptColumn) bool { return c.Num != 0 || s.condition.reads(c.Lake()) }) {
		earlier = append(earlier, c.LakeName)
		filled = append(filled, "t."+duck.Ident(c.LakeName)+" IS NOT NULL")
	}
	if len(unknown) == 0 || len(earlier) == 0 {
		return nil
	}
	rows, err := s.w.Count(ctx, fmt.Sprintf("SELECT count(*) FROM %s t WHERE NOT (%s) AND (%s) AND (%s)",
		h.table.Name.SQL(), h.following, strings.Join(unknown, " OR "), strings.Join(filled, " OR ")))
	if rows > 0 {
		s.warn("older rows of %s, %d in all, have NULL where the condition looks; it can also name their earlier columns: %s", h, rows, pg.ShowAll(earlier))
	}
	return err
}
