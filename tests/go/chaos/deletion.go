package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/history"
	"airfield.dev/tests/rig"
)

// missedDeletion makes a standby that has left the set, and missed a deletion, take over while the member is silent.
func (t *trio) missedDeletion(ctx context.Context, holder *rig.Replica, standbys []*rig.Replica) error {
	lease := &leaseWatch{record: &recording{began: time.Now()}, leases: serverLeases(t.Rig)}
	if err := lease.list(ctx); err != nil {
		return err
	}
	go lease.run(ctx)
	if err := onEach(standbys, (*rig.Replica).Freeze); err != nil {
		return err
	}
	if err := t.leaveBehind(ctx, holder, standbys); err != nil {
		return err
	}
	seen, err := t.deleteDoomed(ctx, holder)
	if err != nil {
		return err
	}
	holder.Stop(syscall.SIGKILL)
	if err := t.whileFrozen(t.Members[0], func() error {
		if err := onEach(standbys, (*rig.Replica).Thaw); err != nil {
			return err
		}
		// This get comes while the standby may still believe that it is in the set.
		_, err := t.at(standbys[0]).Get(ctx, doomedName, metav1.GetOptions{})
		if err := refused("a get of the deleted object", err, apierrors.IsServiceUnavailable); err != nil {
			return err
		}
		if _, _, err := t.roles(ctx); err != nil {
			return err
		}
		return onEach(standbys, func(replica *rig.Replica) error { return t.guessesNothing(ctx, replica, seen) })
	}); err != nil {
		return err
	}
	if err := holder.Start(ctx); err != nil {
		return err
	}
	if _, _, err := t.settle(ctx); err != nil {
		return err
	}
	return errors.Join(
		onEach(t.service.Replicas, func(replica *rig.Replica) error { return t.staysDeleted(ctx, replica, seen) }),
		awaitColdStart(ctx, lease.record))
}

// deleteDoomed returns a version at which the object is gone.
func (t *trio) deleteDoomed(ctx context.Context, holder *rig.Replica) (seen string, err error) {
	if err := t.at(holder).Delete(ctx, doomedName, metav1.DeleteOptions{}); err != nil {
		return "", err
	}
	err = fleet.Await(ctx, rig.Timeout, "the deletion", func() (err error) {
		seen, err = t.listsWithoutDoomed(ctx, holder, "")
		return err
	})
	return seen, err
}

func (t *trio) listsWithoutDoomed(ctx context.Context, replica *rig.Replica, from string) (version string, err error) {
	list, err := t.at(replica).List(ctx, metav1.ListOptions{ResourceVersion: from})
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(list.Items, func(plane unstructured.Unstructured) bool { return plane.GetName() == doomedName }) {
		return "", fmt.Errorf("a list from resourceVersion %q shows the deleted object", from)
	}
	return list.GetResourceVersion(), nil
}

// guessesNothing checks that the member counts as not heard from.
func (t *trio) guessesNothing(ctx context.Context, replica *rig.Replica, seen string) error {
	var warned warnings
	config := t.Direct(replica.Address)
	config.WarningHandler = &warned
	first, firstErr := planesOf(config, t.project).List(ctx, metav1.ListOptions{})
	if firstErr == nil && (len(first.Items) > 0 || warned == 0) {
		firstErr = fmt.Errorf("a first list has %d objects of the silent member, and %d warnings", len(first.Items), warned)
	}
	_, getErr := t.at(replica).Get(ctx, doomedName, metav1.GetOptions{})
	_, relistErr := t.at(replica).List(ctx, metav1.ListOptions{ResourceVersion: seen})
	return errors.Join(firstErr,
		refused("a get", getErr, apierrors.IsServiceUnavailable),
		refused("a relist", relistErr, apierrors.IsServiceUnavailable),
		expires(ctx, t.at(replica), seen))
}

type warnings int

func (w *warnings) HandleWarningHeader(int, string, string) { *w++ }

func (t *trio) staysDeleted(ctx context.Context, replica *rig.Replica, seen string) error {
	_, getErr := t.at(replica).Get(ctx, doomedName, metav1.GetOptions{})
	_, firstErr := t.listsWithoutDoomed(ctx, replica, "")
	_, relistErr := t.listsWithoutDoomed(ctx, replica, seen)
	return errors.Join(refused("a get of the deleted object", getErr, apierrors.IsNotFound), firstErr, relistErr)
}

// awaitColdStart checks that the Lease shows it as the random run's checker expects.
func awaitColdStart(ctx context.Context, record *recording) error {
	return fleet.Await(ctx, 30*time.Second, "a cold start on the Lease", func() error {
		record.Lock()
		defer record.Unlock()
		if !slices.ContainsFunc(record.Takeovers, func(t history.Takeover) bool { return t.Kind == history.Cold }) {
			return fmt.Errorf("its takeovers are %+v", record.Takeovers)
		}
		return nil
	})
}
