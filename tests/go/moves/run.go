// Package moves moves a project back and forth under writers inside it, to test moves and to measure them.
package moves

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const (
	writers    = 3
	writeEvery = 100 * time.Millisecond
	// A run is given up when the cancelled moves outnumber the wanted ones by this much.
	spareCancels = 10
)

// Run is `hack/chaos --moves`, and with --mib `hack/bench-move`.
func Run(ctx context.Context, flags *flag.FlagSet, args []string) error {
	count := flags.Int("moves", 3, "how many moves to complete")
	seed := flags.Uint64("seed", 1, "chooses the faults and the writers' requests")
	plant := flags.String("plant", "", fmt.Sprint("do real damage, to test the checker: one of ", plantable))
	var sizes []int
	flags.Func("mib", "inflict no faults, and measure with this much data; may be repeated", func(text string) error {
		size, err := strconv.Atoi(text)
		if sizes = append(sizes, size); err != nil || size < 1 {
			return errors.New("not a whole number above 0")
		}
		return nil
	})
	r, err := rig.Open(flags, args)
	switch {
	case err != nil:
		return err
	case *count < 1:
		return errors.New("--moves must be above 0")
	case *plant != "" && (sizes != nil || !slices.Contains(plantable, *plant)):
		return fmt.Errorf("--plant must be one of %v, and is not for the benchmark", plantable)
	case len(r.Members) < 2:
		return errors.New("the fleet needs two members")
	}
	r.Members, r.Managers = r.Members[:2], r.Managers[:2]
	if r.Dir, err = filepath.Abs(r.Dir); err != nil {
		return err
	}
	// The informers would log every failure that is inflicted on them.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	if err := shareTarget(ctx, r); err != nil {
		return err
	}
	if sizes != nil {
		return bench(ctx, r, sizes, *count)
	}
	p, err := createProject(ctx, r, map[string]any{"backup": map[string]any{}})
	if err != nil {
		return err
	}
	err = p.exercise(ctx, *count, *seed, *plant)
	if err == nil && *plant == lostWrite {
		err = p.plantLostWrite(ctx)
	}
	if err == nil {
		err = p.readFinal(ctx)
	}
	fmt.Printf("seed %d, %.0f s\n", *seed, p.record.now().Seconds())
	summarize(&p.record.history)
	return p.conclude(ctx, err)
}

// track keeps p.seen current.
func (p *project) track(ctx context.Context, group *sync.WaitGroup) {
	for _, member := range p.Members {
		group.Go(func() {
			follow(ctx, p.Client(member).Resource(fleet.LocalProjects), p.name, func(local *unstructured.Unstructured) {
				p.seen.setProject(member, local)
			})
		})
	}
}

// exercise runs the clients until count moves are complete.
func (p *project) exercise(ctx context.Context, count int, seed uint64, plant string) error {
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p.track(ctx, &clients)
	clients.Go(func() { p.inform(ctx, fleet.Projects) })
	clients.Go(func() { p.inform(ctx, fleet.ControlPlanes) })
	for _, member := range p.Members {
		clients.Go(func() { p.probeCopies(ctx, member, &clients) })
	}
	for number := range uint64(writers) {
		random := rand.New(rand.NewPCG(seed, number+1))
		life := func() (int, bool) { return random.IntN(10), random.IntN(2) == 0 }
		clients.Go(func() { writer{p.record, configMaps(p.inside), viaGateway, writeEvery, life}.run(ctx, always) })
	}
	faults := &dealer{project: p, random: rand.New(rand.NewPCG(seed, 0))}
	for attempts, done := 0, 0; ; attempts++ {
		if err := p.awaitCalm(ctx); err != nil {
			return err
		}
		if done == count {
			break
		}
		if attempts-done > count+spareCancels {
			return fmt.Errorf("%d of %d moves were cancelled", attempts-done, attempts)
		}
		m, err := p.move(ctx, rig.Timeout, func(m *move) error {
			// Each round is a move without a fault, then one for each step.
			if turn := attempts % (len(steps) + 1); turn > 0 {
				return faults.strike(ctx, m, turn-1)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if !m.Cancelled {
			done++
			p.record.with(func(h *history) { fmt.Printf("%7.1fs  move %d %s\n", m.Ended.Seconds(), done, describe(h, m)) })
		}
	}
	if plant == twoWriters {
		return p.plantTwoWriters(ctx)
	}
	return nil
}

// awaitCalm keeps the effects of a fault out of the next move.
func (p *project) awaitCalm(ctx context.Context) error {
	for _, await := range []func(context.Context) error{p.AwaitMembers, p.awaitInformers, p.awaitProbe} {
		if err := await(ctx); err != nil {
			return err
		}
	}
	return p.awaitWrite(ctx, viaGateway)
}
