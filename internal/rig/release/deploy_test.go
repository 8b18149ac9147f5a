package release

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// TestDeployedCommandLines has the program parse each command line in deploy. --help stops it after that.
func TestDeployedCommandLines(t *testing.T) {
	var commands [][]string
	for _, unit := range []string{"lakeferry.service", "lakeferry-follow.service", "lakeferry-maintain.service"} {
		commands = append(commands, strings.Fields(find(t, `ExecStart=lakeferry (.*)`, "systemd", unit)[0]))
	}
	for _, manifest := range []string{"cronjob.yaml", "maintain.yaml", "worker.yaml"} {
		var args []string
		if err := yaml.Unmarshal([]byte(find(t, `args: (.*)`, "kubernetes", manifest)[0]), &args); err != nil {
			t.Fatal(err)
		}
		commands = append(commands, args)
	}
	for _, args := range commands {
		run(t, t.TempDir(), []string{}, append(append([]string{installed(t)}, args...), "--help")...)
	}
}

func TestAlertsNameRealMetrics(t *testing.T) {
	dir := t.TempDir()
	environment := []string{"LAKEFERRY_EXTENSION_DIR=" + testenv.ExtensionDir(t)}
	run(t, dir, environment, installed(t), "sync", sourceWithRows(t), "lake", "--metrics-file", "lake.prom")
	metrics := read(t, filepath.Join(dir, "lake.prom"))
	for _, name := range find(t, `\b(lakeferry_\w+)`, "prometheus", "alerts.yaml") {
		if !strings.Contains(metrics, "\n"+name+`{pipeline="default"}`) {
			t.Errorf("there is no metric %s in:\n%s", name, metrics)
		}
	}
}

// find returns the first group of each match in a file under deploy.
func find(t *testing.T, pattern, folder, file string) (groups []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, checkout.Path("deploy", folder, file)), -1) {
		groups = append(groups, match[1])
	}
	if len(groups) == 0 {
		t.Fatalf("%s has no match for %s", file, pattern)
	}
	return groups
}
