package pgserver

import "syscall"

// dieWithParent also gives the server its own process group, so that Ctrl-C reaches only the parent, which stops it.
func dieWithParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGQUIT
	attr.Setpgid = true
}
