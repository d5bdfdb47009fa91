//go:build !linux

package upstream

import "syscall"

func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// tether does nothing here: a server learns of a killed sidecar only by the end of its input.
func tether(int) (release func(), err error) { return func() {}, nil }
