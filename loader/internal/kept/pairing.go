package kept

import (
	"context"
	"fmt"

	"github.com/lakeferry/lakeferry/lake"
)

// pairing says which of the old rows a copy has. Each row is in at most one pair, so equal rows are counted.
type pairing struct {
	copied identified
	// hashes holds the ids and the hashes of the copied rows.
	hashes *lake.Staged
	// equal and changed hold the ids old and copied. In an equal pair the copied row has all that the old one has.
	equal, changed *lake.Staged
}

func (p pairing) count() int64 { return p.equal.Rows() + p.changed.Rows() }

// all is the relation of all pairs.
func (p pairing) all() string {
	return fmt.Sprintf("(FROM %s UNION ALL FROM %s)", p.equal.SQL(), p.changed.SQL())
}

// pair finds the old rows in the copy, in passes that each take the rows that are left.
func (r *Rows) pair(ctx context.Context) (p pairing, err error) {
	p.copied.table = r.copied.Table
	if err := r.format.identify(ctx, r.scratch, r.copied, &p.copied); err != nil {
		return p, err
	}
	if p.hashes, err = r.scratch.stage(ctx, r.matcher.selectHashes(p.copied.all(), oldValue)); err != nil {
		return p, err
	}
	if p.equal, err = r.scratch.stage(ctx, selectPairs(exactHash, r.present, p.hashes)); err != nil {
		return p, err
	}
	if p.changed, err = r.scratch.stage(ctx, "FROM "+p.equal.SQL()+" WHERE false"); err != nil {
		return p, err
	}
	for _, pass := range r.matcher.looserPasses() {
		if p.count() >= p.hashes.Rows() {
			break
		}
		old, err := r.scratch.stage(ctx, p.selectLeft(pass, r.present, "old"))
		if err != nil {
			return p, err
		}
		copied, err := r.scratch.stage(ctx, p.selectLeft(pass, p.hashes, "copied"))
		if err != nil {
			return p, err
		}
		if err := p.changed.Append(ctx, selectPairs(pass.hash, old, copied)); err != nil {
			return p, err
		}
	}
	return p, nil
}

// selectLeft is the query for the rows of one side, old or copied, that are in no pair yet and that a pass may take.
func (p pairing) selectLeft(pass pass, hashes *lake.Staged, side string) string {
	query := fmt.Sprintf("SELECT id, %s FROM %s ANTI JOIN %s p ON p.%s = id", pass.hash, hashes.SQL(), p.all(), side)
	if pass.partial {
		query += fmt.Sprintf(" WHERE %[1]s IN (SELECT %[1]s FROM %[2]s GROUP BY ALL HAVING min(%[3]s) = max(%[3]s))",
			pass.hash, hashes.SQL(), exactHash)
	}
	return query
}

// selectPairs is the query for the pairs of rows that agree in a hash. Of old rows that are alike, the latest pair first.
func selectPairs(hash string, old, copied *lake.Staged) string {
	ranked := fmt.Sprintf("SELECT id, %[1]s AS alike, row_number() OVER (PARTITION BY %[1]s ORDER BY id DESC) AS rank FROM ", hash)
	return fmt.Sprintf("SELECT o.id AS old, n.id AS copied FROM (%[1]s%[2]s) o JOIN (%[1]s%[3]s) n USING (alike, rank)",
		ranked, old.SQL(), copied.SQL())
}
