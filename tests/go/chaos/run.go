// Package chaos breaks a fleet's processes under load and checks what its clients saw.
package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	names "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/features"
	"k8s.io/klog/v2"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/history"
	"airfield.dev/tests/rig"
)

const (
	writers = 6
	// A run ends only when the writers have had this many requests served after the last fault.
	calmRequests    = 150
	violationsShown = 20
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
	count := flags.Uint("faults", 200, "how many faults to inflict")
	plant := flags.String("plant", "", fmt.Sprint("falsify what clients see, to test the checker: one of ", plantable))
	r, err := rig.Open(flags, args)
	if err != nil {
		return err
	}
	if *plant != "" && !slices.Contains(plantable, history.Rule(*plant)) {
		return fmt.Errorf("--plant must be one of %v", plantable)
	}
	// The informers would log every failure that is inflicted on them.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	features.ReplaceFeatureGates(streamingLists{features.FeatureGates()})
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
		if err := missedDeletion(ctx, r, service, run.projects[0]); err != nil {
			return fmt.Errorf("a failover after a missed deletion: %w", err)
		}
		fmt.Println("ok a deleted object stays deleted after a failover")
		faults = schedule(catalogue(r, service), int(*count), rand.New(rand.NewPCG(*seed, 0)))
		addresses = []string{service.Replicas[0].Address, service.Replicas[1].Address}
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
	observing, stopObserving := context.WithCancel(ctx)
	defer stopObserving()
	writing, stopWriting := context.WithCancel(ctx)
	defer stopWriting()
	var observers, writersGroup errgroup.Group
	for _, route := range order {
		for _, streaming := range []bool{false, true} {
			seen := &history.Informer{Name: fmt.Sprintf("the informer on %s (streaming=%t)", route, streaming)}
			r.record.Informers = append(r.record.Informers, seen)
			observer := observer{r.record, seen, routes[route], r.selector(), streaming, r.plant}
			observers.Go(func() error { return observer.run(observing) })
		}
	}
	objects := &pool{projects: r.projects}
	for number := range writers {
		writer := writer{r.record, objects, routes[order[number%len(order)]], r.plant}
		writersGroup.Go(func() error {
			writer.run(writing, number, rand.New(rand.NewPCG(r.seed, uint64(number+1))))
			return nil
		})
	}
	err := inflict(ctx, faults, r.record.now)
	if err == nil {
		err = errors.Join(r.AwaitMembers(ctx), r.awaitProgress(ctx))
	}
	stopWriting()
	if err = errors.Join(err, writersGroup.Wait()); err == nil {
		err = r.awaitConvergence(ctx)
	}
	stopObserving()
	return errors.Join(err, observers.Wait())
}

func (r *run) selector() string { return runLabel + "=" + r.projects[0] }

func (r *run) awaitProgress(ctx context.Context) error {
	served := func() (count int) {
		r.record.Lock()
		defer r.record.Unlock()
		for _, request := range r.record.Requests {
			if request.Outcome == history.Succeeded {
				count++
			}
		}
		return count
	}
	goal := served() + calmRequests
	return fleet.Await(ctx, rig.Timeout, "the writers to get on", func() error {
		if missing := goal - served(); missing > 0 {
			return fmt.Errorf("%d requests to go", missing)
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

func (r *run) judge(faults []fault) error {
	kinds, outcomes, events, streams := map[string]int{}, map[string]int{}, 0, 0
	for _, fault := range faults {
		kinds[fault.kind]++
	}
	for _, request := range r.record.Requests {
		outcomes[fmt.Sprint(request.Verb, " ", request.Outcome)]++
	}
	for _, informer := range r.record.Informers {
		for _, stream := range informer.Streams {
			streams, events = streams+1, events+len(stream.Events)
		}
	}
	violations := history.Check(&r.record.History)
	fmt.Printf("seed %d, %.0f s\nfaults: %d %v\nrequests: %d %v\ninformers: %d, with %d events in %d watches\nviolations: %d\n",
		r.seed, r.record.now().Seconds(), len(faults), kinds, len(r.record.Requests), outcomes, len(r.record.Informers), events, streams, len(violations))
	if len(violations) == 0 {
		return nil
	}
	shown := map[history.Rule]int{}
	for _, violation := range violations {
		if shown[violation.Rule]++; shown[violation.Rule] <= violationsShown {
			fmt.Printf("%s: %s\n", violation.Rule, violation.Detail)
		}
	}
	path := filepath.Join(r.Dir, "logs", "history.json")
	text, err := json.Marshal(r.record.History)
	if err == nil {
		err = os.WriteFile(path, text, 0o600)
	}
	return errors.Join(fmt.Errorf("violations %v; the history is in %s", shown, path), err)
}
