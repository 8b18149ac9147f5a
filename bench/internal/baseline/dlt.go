package baseline

import (
	_ "embed"
	"strconv"
)

//go:embed dlt.py
var dltScript string

const python = "python3"

// FindDLT returns a command line that succeeds if dlt is installed.
func FindDLT() []string { return []string{python, "-c", "import dlt"} }

// DLT returns the command line of dlt's copy, which prints an Outcome. It runs without lakeferry, whose time and
// memory would otherwise count as dlt's.
func DLT(job Job) []string {
	return []string{python, "-c", dltScript, job.Schema, job.Lake, job.ExtensionDir, strconv.Itoa(job.Workers)}
}
