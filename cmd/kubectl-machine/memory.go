package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// How far the heap may grow, in percent, before its garbage is collected.
const (
	// diagnosingFiles keeps a large dump within its own size in memory.
	diagnosingFiles = 50
	// simulatingFiles is for drains of a whole fleet, where each collection goes through every pod and frees little.
	simulatingFiles = 200
)

// headroom spares a small heap, which is all that most clusters take, a dozen early collections. Its pages are never touched.
const headroom = 32 << 20

// paceCollector suits the garbage collector to the work, unless the user has.
func (f *sourceFlags) paceCollector() (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	if len(f.files) == 0 {
		ballast := make([]byte, headroom)
		return func() { runtime.KeepAlive(ballast) }
	}
	growth := diagnosingFiles
	if f.simulates {
		growth = simulatingFiles
	}
	usual := debug.SetGCPercent(growth)
	return func() { debug.SetGCPercent(usual) }
}
