//go:build !linux

package parallel

import "runtime"

func allowedCores() int { return runtime.NumCPU() }

func yieldCore() {}
