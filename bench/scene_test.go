package bench

import (
	"strings"
	"testing"
)

func TestArrange(t *testing.T) {
	workloads, err := Config{
		Scale: 1, Workloads: []string{"follow,maintain,export,hot-keys,history,scattered,pgbench,narrow,vortex,lineitem"},
	}.workloads()
	if err != nil {
		t.Fatal(err)
	}
	for limit, want := range map[int]string{
		9: "lineitem vortex | export | scattered history maintain | hot-keys | narrow | pgbench | follow",
		2: "lineitem vortex | export | scattered history | hot-keys | maintain | narrow | pgbench | follow",
	} {
		var scenes []string
		for _, scene := range arrange(workloads, limit) {
			var names []string
			for _, w := range scene {
				names = append(names, w.Name)
			}
			scenes = append(scenes, strings.Join(names, " "))
		}
		if got := strings.Join(scenes, " | "); got != want {
			t.Errorf("with at most %d in a scene: got\n%s\nwant\n%s", limit, got, want)
		}
	}
}
