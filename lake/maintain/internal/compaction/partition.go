package compaction

import (
	"maps"
	"slices"

	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// pools sorts small files into sets that may be merged: those of one partition, and all that hold several.
//
// A column of very many values would leave as many files that never find a partner. So once there are many tiny
// partitions, they count as shared.
func (p Policy) pools(small Group) []Group {
	isTiny := func(f File) bool {
		return f.Rows < meta.TinyRows && f.liveBytes() < p.targetBytes()/(2*meta.FewPartitions)
	}
	tiny := map[string]bool{}
	for _, f := range small {
		if f.Layout == p.Layout && isTiny(f) {
			tiny[f.Partition] = true
		}
	}
	byPartition := map[string]Group{}
	for _, f := range small {
		partition := f.Partition
		if f.Layout != p.Layout || isTiny(f) && len(tiny) > 2*meta.FewPartitions {
			partition = ""
		}
		byPartition[partition] = append(byPartition[partition], f)
	}
	var pools []Group
	for _, partition := range slices.Sorted(maps.Keys(byPartition)) {
		pools = append(pools, byPartition[partition])
	}
	return pools
}
