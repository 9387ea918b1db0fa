package main

import (
	"cmp"
	"os"
	"runtime"
	"runtime/debug"
)

// How far the heap may grow, in percent, before its garbage is collected.
const (
	// readingFiles keeps a large dump within its own size in memory.
	readingFiles = 50
	// Each collection goes through every pod. The drains of a whole fleet make much garbage, and a forecast little.
	drainingFiles    = 200
	forecastingFiles = 400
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
	usual := debug.SetGCPercent(cmp.Or(f.heapGrowth, readingFiles))
	return func() { debug.SetGCPercent(usual) }
}
