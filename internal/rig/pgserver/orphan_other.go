//go:build !linux

package pgserver

import "syscall"

// dieWithParent has no kernel support here. The server stays in the parent's process group, so Ctrl-C ends both.
func dieWithParent(*syscall.SysProcAttr) {}
