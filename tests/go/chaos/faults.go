package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const (
	// How many faults may overlap.
	overlap = 2
	// Long enough for a Lease to expire and for a member to count as unreachable.
	longFault = 12 * time.Second
)

type action func(context.Context) error

// fault breaks something and mends it again.
type fault struct {
	kind, target string
	// Faults that share a lock never overlap.
	lock         *sync.Mutex
	inject, heal action
	lasts        time.Duration
}

// catalogue returns every fault that the fleet can suffer, grouped by kind.
func catalogue(r *rig.Rig, service *rig.Service) (kinds [][]fault) {
	position := map[string]int{}
	add := func(kind, target string, lock *sync.Mutex, inject, heal action) {
		if _, known := position[kind]; !known {
			position[kind], kinds = len(kinds), append(kinds, nil)
		}
		kinds[position[kind]] = append(kinds[position[kind]], fault{kind, target, lock, inject, heal, 0})
	}
	process := func(role, name string, lock *sync.Mutex) {
		signal := func(signal syscall.Signal) action {
			return func(context.Context) error { return r.Signal(name, signal) }
		}
		dev := func(verb string) action { return func(ctx context.Context) error { return r.Dev(ctx, verb, name) } }
		add("kill "+role, name, lock, signal(syscall.SIGKILL), dev("start"))
		add("freeze "+role, name, lock, signal(syscall.SIGSTOP), signal(syscall.SIGCONT))
		if role != "etcd" {
			add("restart "+role, name, lock, dev("stop"), dev("start"))
		}
	}
	cluster := func(role, name string) *sync.Mutex {
		lock := &sync.Mutex{}
		process(role, name, lock)
		add("compact etcd", name, lock, func(ctx context.Context) error { return r.Compact(ctx, name) }, func(context.Context) error { return nil })
		return lock
	}
	for _, replica := range service.Replicas {
		lock := &sync.Mutex{}
		stop := func(signal syscall.Signal) action {
			return func(context.Context) error { replica.Stop(signal); return nil }
		}
		add("kill replica", replica.Name, lock, stop(syscall.SIGKILL), replica.Start)
		add("restart replica", replica.Name, lock, stop(syscall.SIGTERM), replica.Start)
		add("freeze replica", replica.Name, lock,
			func(context.Context) error { return replica.Freeze() }, func(context.Context) error { return replica.Thaw() })
	}
	process("etcd", "hub-etcd", cluster("hub", "hub"))
	for index, member := range r.Members {
		process("etcd", member+"-etcd", cluster("member", member))
		process("manager", r.Managers[index], &sync.Mutex{})
	}
	return kinds
}

// schedule draws faults so that every kind comes up before any comes up again.
func schedule(kinds [][]fault, count int, random *rand.Rand) (faults []fault) {
	for len(faults) < count {
		for _, kind := range random.Perm(len(kinds)) {
			next := kinds[kind][random.IntN(len(kinds[kind]))]
			next.lasts = time.Duration(100+random.IntN(1900)) * time.Millisecond
			if random.IntN(15) == 0 {
				next.lasts = longFault
			}
			faults = append(faults, next)
		}
	}
	return faults[:count]
}

func inflict(ctx context.Context, faults []fault, now func() time.Duration) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(overlap)
	for number, fault := range faults {
		group.Go(func() error {
			fault.lock.Lock()
			defer fault.lock.Unlock()
			if err := running.Err(); err != nil {
				return err
			}
			fmt.Printf("%7.1fs  fault %d: %s (%s) for %v\n", now().Seconds(), number+1, fault.kind, fault.target, fault.lasts)
			err := fault.inject(ctx)
			fleet.Pause(running, fault.lasts)
			// Even a run that is given up leaves nothing frozen.
			return errors.Join(err, fault.heal(context.WithoutCancel(ctx)))
		})
	}
	return group.Wait()
}
