// Package compaction decides which of a table's files are worth rewriting. It does no I/O.
package compaction

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// File is a data file of a table's current version.
type File struct {
	// Name is the last part of its path.
	Name string
	// Added is the snapshot that added it.
	Added int64
	// FirstRowID is the id of its first row.
	FirstRowID int64
	// Rows and Bytes include the deleted rows.
	Rows, Bytes int64
	Deleted     int64
	// Listed counts the entries of all the lists of its deleted rows that merges have written, one after another.
	Listed int64
	// Layout tells the settings under which it was written, and Partition is "" unless all its rows are of one.
	Layout, Partition string
}

func (f File) live() int64 { return f.Rows - f.Deleted }

func (f File) liveBytes() int64 {
	return int64(float64(f.Bytes) * float64(f.live()) / float64(max(f.Rows, 1)))
}

// Group is a set of files whose remaining rows are written together.
type Group []File

// Rows counts the rows of the files, deleted ones included.
func (g Group) Rows() (rows int64) {
	for _, f := range g {
		rows += f.Rows
	}
	return rows
}

// Deleted counts the rows that a rewrite leaves out.
func (g Group) Deleted() (rows int64) {
	for _, f := range g {
		rows += f.Deleted
	}
	return rows
}

// Live counts the rows that a rewrite copies.
func (g Group) Live() int64 { return g.Rows() - g.Deleted() }

// Covers reports whether the group has every file of another.
func (g Group) Covers(other Group) bool {
	return !slices.ContainsFunc(other, func(f File) bool {
		return !slices.ContainsFunc(g, func(own File) bool { return own.Name == f.Name })
	})
}

// Policy says how eagerly to compact.
type Policy struct {
	// Thorough asks for the best layout. Without it, only work that later merges will repay is chosen.
	Thorough bool
	// Brief merges up to smaller files, because a commit may have to wait while one of them is retired.
	Brief bool
	// MaxRows limits a group of several files.
	MaxRows int64
	// Layout is the one that files should have. Only a thorough policy rewrites a file for having another.
	Layout string
	// FileBytes, if not 0, is the size up to which files are merged.
	FileBytes int64
	// Outdated, unless it is nil, names files to rewrite whatever that costs. Only a thorough policy then chooses others.
	Outdated map[string]bool
}

func (p Policy) targetBytes() int64 { return cmp.Or(p.FileBytes, p.share(targetBytes)) }

func (p Policy) targetRows() int64 {
	if p.FileBytes > 0 {
		return p.MaxRows
	}
	return min(p.MaxRows, p.share(targetRows))
}

func (p Policy) share(target int64) int64 {
	if p.Brief {
		return target / 4
	}
	return target
}

const (
	// Small files are merged up to this size, and a file is small below a quarter of it.
	targetRows, targetBytes = 2 << 20, 128 << 20
	// maxFiles bounds the length of a group's statements.
	maxFiles = 1000
	// fanIn is the number of commits whose small files repay the commit that merges them.
	fanIn = 8
	// A file that is this much larger than the others together still joins them, which saves a file for little.
	freeRows, freeBytes = 4 << 10, 128 << 10
	// In time and in bytes written, a rewrite costs about one entry of a list of deleted rows for each row, one more for
	// each entryBytes, and commitEntries for its commit.
	entryBytes, commitEntries = 8, 32 << 10
	// hollowBytes of deleted rows are worth a commit.
	hollowBytes = 2 << 20
)

// Choose returns the groups to rewrite, the cheapest first. Within a group, files are in the order in which they came.
func (p Policy) Choose(files []File) []Group {
	if p.Outdated != nil && !p.Thorough {
		return p.pack(slices.DeleteFunc(slices.Clone(files), func(f File) bool { return !p.Outdated[f.Name] }))
	}
	var small, astray Group
	for _, f := range files {
		if p.Thorough && f.Layout != p.Layout {
			astray = append(astray, f)
		} else if f.Rows < p.targetRows()/4 && f.liveBytes() < p.targetBytes()/4 {
			small = append(small, f)
		}
	}
	var groups []Group
	for _, pool := range p.pools(small) {
		groups = append(groups, p.pack(p.worthMerging(pool))...)
	}
	groups = append(slices.DeleteFunc(groups, func(g Group) bool { return len(g) == 1 }), p.pack(astray)...)
	merged := map[string]bool{}
	for _, f := range slices.Concat(groups...) {
		merged[f.Name] = true
	}
	for _, f := range files {
		if !merged[f.Name] && (p.Worn(f) || p.Outdated[f.Name]) {
			groups = append(groups, Group{f})
		}
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(a.Rows(), b.Rows()) })
	return groups
}

// Whole is Choose for a table whose files cannot be rewritten one by one.
func (p Policy) Whole(files []File) []Group {
	chosen := slices.Concat(p.Choose(files)...)
	all := Group(files)
	if len(chosen) == 0 || !p.Thorough && p.Outdated == nil && all.Rows() > 4*(chosen.Rows()+commitEntries) {
		return nil
	}
	return []Group{all}
}

// Worn reports whether a file has too many deleted rows. Every merge that deletes from a file reads and writes its whole
// list of them. The file is rewritten once the merges have cost as much as the rewrite will, so one large batch does
// not set it off. Wide rows would wait too long for that, while scans read the dead ones: they go once a third is dead.
func (p Policy) Worn(f File) bool {
	if f.Deleted == 0 || f.Deleted < f.Rows/50 {
		return false
	}
	repaid := f.Listed >= f.live()+f.liveBytes()/entryBytes+commitEntries
	hollow := f.Deleted >= f.Rows/3 && f.Bytes-f.liveBytes() >= hollowBytes && f.Listed >= f.Deleted*fanIn/2
	return p.Thorough || repaid || hollow
}

// worthMerging leaves out the files that are larger than all smaller ones together. A row is then rewritten only when
// its file at least doubles, which is a few times in its life.
func (p Policy) worthMerging(small Group) Group {
	if p.Thorough {
		return small
	}
	slices.SortStableFunc(small, func(a, b File) int { return cmp.Compare(a.live(), b.live()) })
	var rows, bytes int64
	n := 0
	for i, f := range small {
		if f.live() <= rows+freeRows && f.liveBytes() <= bytes+freeBytes {
			n = i + 1
		}
		rows += f.live()
		bytes += f.liveBytes()
	}
	// Commits count, not files: a parallel copy writes several at once.
	commits := map[int64]bool{}
	for _, f := range small[:n] {
		commits[f.Added] = true
	}
	if len(commits) < fanIn {
		return nil
	}
	return small[:n]
}

// pack puts files that came one after another together, which keeps the rows of a growing key clustered.
func (p Policy) pack(small Group) []Group {
	slices.SortStableFunc(small, func(a, b File) int {
		return cmp.Or(cmp.Compare(a.Added, b.Added), cmp.Compare(a.FirstRowID, b.FirstRowID))
	})
	var groups []Group
	var rows, bytes int64
	for _, f := range small {
		rows += f.Rows
		bytes += f.liveBytes()
		if len(groups) == 0 || rows > p.targetRows() || bytes > p.targetBytes() || len(groups[len(groups)-1]) == maxFiles {
			groups = append(groups, nil)
			rows = f.Rows
			bytes = f.liveBytes()
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], f)
	}
	return groups
}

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
