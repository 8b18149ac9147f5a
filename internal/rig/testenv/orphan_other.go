//go:build !linux

package testenv

import "syscall"

// diesWithParent has no kernel support here.
func diesWithParent() *syscall.SysProcAttr { return nil }
