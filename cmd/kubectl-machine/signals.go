package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// untilSignalled returns a context that ends at the first signal, which leaves the run time to clean up.
func untilSignalled() context.Context {
	ctx, interrupt := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		asked := false
		for received := range signals {
			interrupt()
			// A terminal that drops sends several hang-ups, and none of them means that someone is impatient.
			if received == syscall.SIGHUP {
				continue
			}
			if asked { // every write is atomic, so there is no need to wait
				os.Exit(exitInterrupted)
			}
			asked = true
		}
	}()
	return ctx
}
