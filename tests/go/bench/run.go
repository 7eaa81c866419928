// Package bench measures the fleet API beside one kube-apiserver that holds the same objects (the peer),
// a client that merges the members' answers, and a static file server (the floor).
package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"airfield.dev/tests/rig"
)

const (
	peerName  = "peer"
	fleetAPI  = "/apis/fleet.airfield.dev/v1alpha1"
	coreAPI   = "/apis/core.airfield.dev/v1alpha1"
	allPlanes = fleetAPI + "/controlplanes"
	// The peer's fastest way to answer: from its watch cache.
	fromCache = "resourceVersion=0"
)

type bench struct {
	*rig.Rig
	options
	hub, direct, peer endpoint
	members           []endpoint
	// typical is the control plane that the rows change, and changes how often they have.
	typical, changes int
	// afterStoring is the memory once the objects were written, if this run wrote them.
	afterStoring *residents
}

type options struct {
	planes, projects, rounds, watchers, factor, manyMembers, manyProjects int
	idle                                                                  time.Duration
	http2                                                                 bool
	seed                                                                  uint64
}

type row struct {
	name, title string
	run         func(*bench, context.Context) error
}

var table = []row{
	{"list", "Full list as JSON, through the hub", (*bench).listThroughHub},
	{"direct", "Full list as JSON, straight from Airfield", (*bench).listDirect},
	{"gzip", "Full list with gzip, through the hub", (*bench).listGzip},
	{"table", "Full list as a Table, through the hub", (*bench).listTable},
	{"kubectl", "kubectl get controlplanes -A", (*bench).listWithKubectl},
	{"selector", "List with a selector that matches 1%, through the hub", (*bench).listSelected},
	{"gets", "Gets per second, straight from Airfield", (*bench).gets},
	{"client-list", "Full list with client-go, decoded, through the hub", (*bench).clientList},
	{"informer", "Until a client-go informer has synced, through the hub", (*bench).clientInformer},
	{"client-gets", "Gets per second with client-go, decoded, through the hub", (*bench).clientGets},
	{"delay", "From a write on a member to a watcher, at 100 changes/s", (*bench).delay},
	{"fanout", "Server CPU per event with many watchers through the hub", (*bench).fanOut},
	{"update", "An update", (*bench).update},
	{"memory", "Memory", (*bench).memory},
	{"start", "Cold start to ready", (*bench).coldStart},
	{"idle", "Idle", (*bench).idleness},
}

// These come last, and only when asked for: "tenant" and "objects" leave what they add behind.
var scale = []row{
	{"members", "Many members", (*bench).memberCost},
	{"tenant", "A tenant among many projects", (*bench).tenant},
	{"objects", "Many times the objects", (*bench).manyObjects},
}

// Run is `hack/bench`.
func Run(ctx context.Context, flags *flag.FlagSet, args []string) (err error) {
	b := &bench{}
	names := func(rows []row) (names []string) {
		for _, row := range rows {
			names = append(names, row.name)
		}
		return names
	}
	chosen := flags.String("rows", strings.Join(names(table), ","), fmt.Sprint("what to measure; there are also ", names(scale)))
	sizes := []struct {
		value          *int
		name           string
		usual, minimum int
		usage          string
	}{
		{&b.planes, "planes", 10000, 1, "control planes"},
		{&b.projects, "projects", 1000, 3, "projects that hold them"},
		{&b.rounds, "rounds", 9, 1, "samples of each contender"},
		{&b.watchers, "watchers", 1000, 1, "watchers in the row fanout"},
		{&b.factor, "factor", 10, 2, "how many times the control planes, in the row objects"},
		{&b.manyMembers, "many-members", 500, 1, "members to add in the row members"},
		{&b.manyProjects, "many-projects", 5000, 3, "projects in the row tenant"},
	}
	for _, size := range sizes {
		flags.IntVar(size.value, size.name, size.usual, size.usage)
	}
	flags.DurationVar(&b.idle, "idle", 70*time.Second, "how long the row idle looks on")
	flags.Uint64Var(&b.seed, "seed", 1, "decides what the control planes look like")
	flags.BoolVar(&b.http2, "http2", false, "offer HTTP/2 to every server")
	if b.Rig, err = rig.Open(flags, args); err != nil {
		return err
	}
	for _, size := range sizes {
		if *size.value < size.minimum {
			return fmt.Errorf("--%s must be at least %d", size.name, size.minimum)
		}
	}
	rows, wanted := slices.Concat(table, scale), strings.FieldsFunc(*chosen, func(letter rune) bool { return letter == ',' })
	for _, name := range wanted {
		if !slices.Contains(names(rows), name) {
			return fmt.Errorf("--rows: %q is none of %v", name, names(rows))
		}
	}
	if err := b.connect(ctx); err != nil {
		return err
	}
	if err := b.load(ctx); err != nil {
		return fmt.Errorf("loading: %w", err)
	}
	fmt.Printf("%d control planes of seed %d in %d projects on %d members; %d cores; medians of %d rounds, with their range\n",
		b.planes, b.seed, b.projects, len(b.Members), runtime.NumCPU(), b.rounds)
	if isUnoptimized() {
		fmt.Println("NOT FOR PUBLISHING: GOFLAGS turned optimization off, which slows this client and the floor")
	}
	for _, row := range rows {
		if slices.Contains(wanted, row.name) && ctx.Err() == nil {
			fmt.Printf("\n%s [%s]\n", row.title, row.name)
			began := time.Now()
			if failure := row.run(b, ctx); failure != nil {
				fmt.Println("  FAILED:", failure)
				err = errors.Join(err, fmt.Errorf("%s: %w", row.name, failure))
			}
			progress("%s took %s", row.name, time.Since(began).Round(time.Second))
		}
	}
	return errors.Join(err, ctx.Err())
}

func isUnoptimized() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.ContainsFunc(build.Settings, func(setting debug.BuildSetting) bool {
		return setting.Key == "-gcflags" && strings.Contains(setting.Value, "-N")
	})
}

func (b *bench) connect(ctx context.Context) error {
	if err := b.AddCluster(ctx, peerName); err != nil {
		return err
	}
	var failures [3]error
	b.hub, failures[0] = newEndpoint(b.Config("hub"), b.http2)
	b.peer, failures[1] = newEndpoint(b.Config(peerName), b.http2)
	b.direct, failures[2] = newEndpoint(b.Direct(b.ServerAddress()), b.http2)
	for _, name := range b.Members {
		member, err := newEndpoint(b.Config(name), b.http2)
		if err != nil {
			return err
		}
		b.members = append(b.members, member)
	}
	return errors.Join(failures[:]...)
}
