// Command irca is a zero-trust mesh for AI agents: gateway, sidecar and tools in one binary.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"irca/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal does not wait for the drain
	os.Exit(cli.Run(ctx, os.Args[1:], cli.System{Program: os.Args[0], In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Environ: os.Environ(), Now: time.Now}))
}
