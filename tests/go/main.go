// The Go side of Airfield's tests: stock Kubernetes clients, fault testing and benchmarks.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"airfield.dev/tests/bench"
	"airfield.dev/tests/chaos"
	"airfield.dev/tests/clients"
	"airfield.dev/tests/moves"
)

var commands = map[string]func(context.Context, *flag.FlagSet, []string) error{
	"bench":         bench.Run,
	"bench-gateway": bench.Gateway,
	"bench-backend": bench.Backend,
	"chaos":         chaos.Run,
	"replicas":      chaos.Replicas,
	"moves":         moves.Run,
	"client-go":     clients.ClientGo,
	"counter":       clients.Counter,
	"health":        clients.Health,
	"informer":      clients.Informer,
	"reconciler":    clients.Reconciler,
}

func main() {
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "the first argument must be one of", slices.Sorted(maps.Keys(commands)))
		os.Exit(2)
	}
	name := os.Args[1]
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := commands[name](ctx, flag.NewFlagSet(name, flag.ExitOnError), os.Args[2:])
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}
