package bench

import (
	"os"
	"regexp"
	"runtime"
	"strconv"

	"github.com/lakeferry/lakeferry/internal/extension"
)

var cpuModel = regexp.MustCompile(`(?m)^model name\s*:\s*(.+)$`)

func describeMachine() map[string]string {
	machine := map[string]string{
		"cpus":     strconv.Itoa(runtime.GOMAXPROCS(0)),
		"platform": runtime.GOOS + "/" + runtime.GOARCH,
		"duckdb":   extension.DuckDBVersion,
		"go":       runtime.Version(),
	}
	info, _ := os.ReadFile("/proc/cpuinfo") // Other systems' reports go without the model.
	if match := cpuModel.FindSubmatch(info); match != nil {
		machine["cpu"] = string(match[1])
	}
	return machine
}
