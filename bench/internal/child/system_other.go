//go:build !unix

package child

import (
	"os"
	"syscall"
)

// peakRSS is 0 where the system does not report it.
func peakRSS(*os.ProcessState) int64 { return 0 }

func ownGroup() *syscall.SysProcAttr { return nil }
