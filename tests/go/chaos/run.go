// Package chaos breaks a fleet's processes under load and checks what its clients saw.
package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	names "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/history"
	"airfield.dev/tests/rig"
)

const (
	writers = 8
	// A run ends only when this many writes have been acknowledged after the last fault.
	calmWrites = 100
	// A shorter run leaves the scenarios to the `replicas` command.
	scenariosFrom = 100
)

type run struct {
	*rig.Rig
	seed     uint64
	plant    history.Rule
	record   *recording
	projects []string
}

// Run is `hack/chaos`.
func Run(ctx context.Context, flags *flag.FlagSet, args []string) (err error) {
	seed := flags.Uint64("seed", 1, "chooses the faults and the writers' requests")
	count := flags.Uint("faults", 1100, "how many faults to inflict")
	plant := flags.String("plant", "", fmt.Sprint("falsify what clients see, to test the checker: one of ", plantable))
	r, err := rig.Open(flags, args)
	if err != nil {
		return err
	}
	if *plant != "" && !slices.Contains(plantable, history.Rule(*plant)) {
		return fmt.Errorf("--plant must be one of %v", plantable)
	}
	prepareInformers()
	if *count >= scenariosFrom {
		if err := runScenarios(ctx, r); err != nil {
			return err
		}
	}
	run := run{Rig: r, seed: *seed, plant: history.Rule(*plant)}
	if run.projects, err = createProjects(ctx, r); err != nil {
		return err
	}
	var faults []fault
	addresses := []string{r.ServerAddress()}
	if *count > 0 {
		var service *rig.Service
		if service, err = r.Replicate(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, service.Close()) }()
		if _, _, err := awaitRoles(ctx, r, service); err != nil {
			return err
		}
		faults = schedule(catalogue(r, service), int(*count), rand.New(rand.NewPCG(*seed, 0)))
		addresses = nil
		for _, replica := range service.Replicas {
			addresses = append(addresses, replica.Address)
		}
	}
	run.record = &recording{began: time.Now()}
	if err := run.exercise(ctx, faults, addresses); err != nil {
		return err
	}
	return run.judge(faults)
}

// createProjects makes one project on each member.
func createProjects(ctx context.Context, r *rig.Rig) (projects []string, err error) {
	for _, member := range r.Members {
		project := fleet.Project("chaos-"+names.String(8), member)
		if _, err := r.Client("hub").Resource(fleet.Projects).Create(ctx, project, metav1.CreateOptions{}); err != nil {
			return nil, err
		}
		projects = append(projects, project.GetName())
	}
	return projects, nil
}

// exercise runs clients, through the hub and straight to each address, until the faults are over and all is calm.
func (r *run) exercise(ctx context.Context, faults []fault, addresses []string) error {
	routes := map[string]dynamic.NamespaceableResourceInterface{"hub": r.Client("hub").Resource(fleet.ControlPlanes)}
	order := []string{"hub"}
	for _, address := range addresses {
		routes[address] = dynamic.NewForConfigOrDie(r.Direct(address)).Resource(fleet.ControlPlanes)
		order = append(order, address)
	}
	lease := &leaseWatch{record: r.record, leases: serverLeases(r.Rig)}
	if err := lease.list(ctx); err != nil {
		return err
	}
	observing, stopObserving := context.WithCancel(ctx)
	defer stopObserving()
	writing, stopWriting := context.WithCancel(ctx)
	defer stopWriting()
	var observers, clients errgroup.Group
	observers.Go(func() error { lease.run(observing); return nil })
	for _, route := range order {
		for _, streaming := range []bool{false, true} {
			seen := &history.Informer{Name: fmt.Sprintf("the informer on %s (streaming=%t)", route, streaming)}
			r.record.Informers = append(r.record.Informers, seen)
			observer := observer{r.record, seen, routes[route], r.selector(), streaming, r.plant}
			observers.Go(func() error { return observer.run(observing) })
		}
	}
	objects := &pool{projects: r.projects}
	start := func(route string, work func(client, context.Context, *rand.Rand), number int) {
		client := client{r.record, objects, routes[route], r.plant}
		random := rand.New(rand.NewPCG(r.seed, uint64(number+1)))
		clients.Go(func() error { work(client, writing, random); return nil })
	}
	for number := range writers {
		write := func(c client, ctx context.Context, random *rand.Rand) { c.write(ctx, number, random) }
		start(order[number%len(order)], write, number)
	}
	for number, route := range order {
		start(route, client.read, writers+2*number)
		start(route, client.resume, writers+2*number+1)
	}
	err := inflict(ctx, faults, r.record.now)
	if err == nil {
		err = errors.Join(r.AwaitMembers(ctx), r.awaitProgress(ctx))
	}
	stopWriting()
	if err = errors.Join(err, clients.Wait()); err == nil {
		err = r.awaitConvergence(ctx)
	}
	stopObserving()
	if err = errors.Join(err, observers.Wait()); err != nil {
		return err
	}
	// Its watch may have lagged.
	return lease.list(ctx)
}

func (r *run) selector() string { return runLabel + "=" + r.projects[0] }

func (r *run) awaitProgress(ctx context.Context) error {
	served := func() (count int) {
		r.record.Lock()
		defer r.record.Unlock()
		for _, request := range r.record.Requests {
			if request.IsAcknowledgedWrite() {
				count++
			}
		}
		return count
	}
	goal := served() + calmWrites
	return fleet.Await(ctx, rig.Timeout, "the writers to get on", func() error {
		if missing := goal - served(); missing > 0 {
			return fmt.Errorf("%d writes to go", missing)
		}
		return nil
	})
}

// awaitConvergence records what the members hold. Informers that never agree with it are left to the checker.
func (r *run) awaitConvergence(ctx context.Context) error {
	errBehind := errors.New("an informer is behind")
	err := fleet.Await(ctx, rig.Timeout, "the informers", func() error {
		stored, err := r.stored(ctx)
		if err != nil {
			return err
		}
		r.record.Lock()
		defer r.record.Unlock()
		r.record.Stored = stored
		behind := func(informer *history.Informer) bool { return len(informer.Differs(stored)) > 0 }
		if r.plant == "" && slices.ContainsFunc(r.record.Informers, behind) {
			return errBehind
		}
		return nil
	})
	if errors.Is(err, errBehind) {
		return ctx.Err()
	}
	return err
}

func (r *run) stored(ctx context.Context) (map[string][]string, error) {
	stored := map[string][]string{}
	for _, member := range r.Members {
		list, err := r.Client(member).Resource(fleet.LocalControlPlanes).List(ctx, metav1.ListOptions{LabelSelector: r.selector()})
		if err != nil {
			return nil, err
		}
		for _, plane := range list.Items {
			version := versionOf(&plane)
			if plane.GetDeletionTimestamp() != nil {
				return nil, fmt.Errorf("%s is still being deleted", version.Key)
			}
			stored[version.Key] = version.Marks
		}
	}
	return stored, nil
}
