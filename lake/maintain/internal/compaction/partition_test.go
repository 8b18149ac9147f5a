package compaction

import (
	"strconv"
	"testing"
)

func TestPartitionsAreMergedApartUnlessManyAreTiny(t *testing.T) {
	for _, c := range []struct{ partitions, each, groups int }{{3, 2, 3}, {200, 1, 0}, {201, 1, 1}} {
		var files []File
		for i := range c.partitions * c.each {
			files = append(files, File{Name: strconv.Itoa(i), Rows: 10, Bytes: 900, Layout: "a", Partition: strconv.Itoa(i % c.partitions)})
		}
		if got := (Policy{Thorough: true, MaxRows: 1 << 20, Layout: "a"}).Choose(files); len(got) != c.groups {
			t.Errorf("%+v: got %d groups", c, len(got))
		}
	}
}
