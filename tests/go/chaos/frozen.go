package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

// An answer that waited for a holder would take longer than this.
const withoutWaiting = 3 * time.Second

func (t *trio) frozenStandby(ctx context.Context, holder *rig.Replica, standbys []*rig.Replica) error {
	return t.wakesCurrent(ctx, standbys[0], func() error {
		if err := t.leaveBehind(ctx, holder, standbys[:1]); err != nil {
			return err
		}
		// The first write waits in the standby's socket. This one is not sent to it.
		_, err := t.write(ctx, t.at(holder))
		return err
	})
}

// leaveBehind checks that frozen standbys are out of the set by the time that a write returns.
func (t *trio) leaveBehind(ctx context.Context, holder *rig.Replica, frozen []*rig.Replica) error {
	if _, err := t.write(ctx, t.at(holder)); err != nil {
		return err
	}
	lease, err := readLease(ctx, t.Rig)
	if err != nil {
		return err
	}
	return onEach(frozen, func(standby *rig.Replica) error {
		if lease.hasStandby(standby) {
			return errors.New("a write returned while this frozen standby was in the set")
		}
		return nil
	})
}

func (t *trio) frozenHolder(ctx context.Context, holder *rig.Replica, standbys []*rig.Replica) error {
	before, err := t.versions(ctx, holder)
	if err != nil {
		return err
	}
	if err := t.wakesCurrent(ctx, holder, func() error {
		if err := t.awaitTakeover(ctx); err != nil {
			return err
		}
		_, err := t.write(ctx, t.at(standbys[0]))
		return err
	}); err != nil {
		return err
	}
	return errors.Join(t.keepsVersions(ctx, before), t.isWatchedOnce(ctx))
}

func (t *trio) awaitTakeover(ctx context.Context) error {
	began := time.Now()
	_, _, err := t.roles(ctx)
	if err == nil {
		fmt.Printf("   a standby led after %v\n", time.Since(began).Round(time.Millisecond))
	}
	return err
}

// wakesCurrent freezes a replica for a while. It must show the last write to a get that it finds waiting, and rejoin.
func (t *trio) wakesCurrent(ctx context.Context, replica *rig.Replica, meanwhile func() error) error {
	// This opens the connection on which the get will wait. client-go closes it once no client is left to use it.
	planes := t.at(replica)
	if err := t.showsLastWrite(ctx, planes); err != nil {
		return err
	}
	if err := replica.Freeze(); err != nil {
		return err
	}
	thaw := sync.OnceValue(replica.Thaw)
	err := meanwhile()
	if err == nil {
		err = t.showsLastWrite(onceSent(ctx, func() { _ = thaw() }), planes)
	}
	if err = errors.Join(err, thaw()); err == nil {
		_, _, err = t.roles(ctx)
	}
	return err
}

// whileFrozen suspends a process of the fleet.
func (t *trio) whileFrozen(name string, meanwhile func() error) error {
	err := t.Signal(name, syscall.SIGSTOP)
	if err == nil {
		err = meanwhile()
	}
	return errors.Join(err, t.Signal(name, syscall.SIGCONT))
}

func (t *trio) frozenHub(ctx context.Context, holder *rig.Replica, standbys []*rig.Replica) error {
	unknown, err := newUser(t.Rig, "unknown")
	if err != nil {
		return err
	}
	before, err := t.versions(ctx, holder)
	if err != nil {
		return err
	}
	old, err := t.write(ctx, t.at(holder))
	if err != nil {
		return err
	}
	// The decisions about the newcomer are made now, so they outlast the outage.
	known := func(replica *rig.Replica) dynamic.ResourceInterface {
		return planesOf(t.newcomer.at(t.Direct(replica.Address)), t.project)
	}
	readOld := func(replica *rig.Replica) error { return readsOldData(ctx, known(replica), old.GetResourceVersion()) }
	watches, err := watchEach(ctx, standbys, known, old.GetResourceVersion())
	if err := errors.Join(err, onEach(standbys, readOld)); err != nil {
		return err
	}
	if err := t.whileFrozen("hub", func() error {
		var refusal errgroup.Group
		refusal.Go(func() error {
			_, err := planesOf(unknown.at(t.Direct(standbys[0].Address)), t.project).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
			return refused("an unknown caller's list", err, apierrors.IsServiceUnavailable)
		})
		err := awaitNoHolder(ctx, known(standbys[0]))
		return errors.Join(err, onEach(standbys, readOld), refusal.Wait())
	}); err != nil {
		return err
	}
	if holder, _, err = t.settle(ctx); err != nil {
		return err
	}
	written, err := t.write(ctx, t.at(holder))
	if err != nil {
		return err
	}
	stayedOpen := onEach(standbys, func(standby *rig.Replica) error { return delivers(watches[standby], written) })
	return errors.Join(stayedOpen, t.keepsVersions(ctx, before))
}

// awaitNoHolder returns once a consistent read gets no answer. Metrics would need a decision from the hub.
func awaitNoHolder(ctx context.Context, planes dynamic.ResourceInterface) error {
	return fleet.Await(ctx, 20*time.Second, "the Lease to lapse", func() error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if _, err := planes.Get(ctx, probeName, metav1.GetOptions{}); err == nil {
			return errors.New("consistent reads are still answered")
		}
		return nil
	})
}

// readsOldData makes each kind of read that needs no holder.
func readsOldData(ctx context.Context, planes dynamic.ResourceInterface, version string) error {
	ctx, cancel := context.WithTimeout(ctx, withoutWaiting)
	defer cancel()
	for _, version := range []string{"0", version} {
		if _, err := planes.Get(ctx, probeName, metav1.GetOptions{ResourceVersion: version}); err != nil {
			return fmt.Errorf("a get from version %s: %w", version, err)
		}
		if _, err := planes.List(ctx, metav1.ListOptions{ResourceVersion: version}); err != nil {
			return fmt.Errorf("a list from version %s: %w", version, err)
		}
	}
	page, err := planes.List(ctx, metav1.ListOptions{ResourceVersion: version, Limit: 1})
	if err == nil {
		_, err = planes.List(ctx, metav1.ListOptions{Continue: page.GetContinue()})
	}
	if err != nil {
		return fmt.Errorf("a paged list: %w", err)
	}
	events, err := planes.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return fmt.Errorf("a new watch: %w", err)
	}
	events.Stop()
	return nil
}
