package chaos

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"airfield.dev/tests/rig"
)

// crash kills the holder right after a write, which its member then cannot tell the next holder of.
func (t *trio) crash(ctx context.Context, holder *rig.Replica, standbys []*rig.Replica) error {
	before, err := t.versions(ctx, holder)
	if err != nil {
		return err
	}
	old, err := t.write(ctx, t.at(holder))
	if err != nil {
		return err
	}
	from := old.GetResourceVersion()
	watches, err := watchEach(ctx, standbys, t.at, from)
	if err != nil {
		return err
	}
	last, err := t.write(ctx, t.at(holder))
	if err != nil {
		return err
	}
	holder.Stop(syscall.SIGKILL)
	if err := t.whileFrozen(t.Members[0], func() error {
		if err := onEach(standbys, func(standby *rig.Replica) error { return readsOldData(ctx, t.at(standby), from) }); err != nil {
			return fmt.Errorf("with no holder: %w", err)
		}
		if err := t.awaitTakeover(ctx); err != nil {
			return err
		}
		kept := onEach(standbys, func(standby *rig.Replica) error { return t.showsLastWrite(ctx, t.at(standby)) })
		return errors.Join(kept, t.refusesLostVersion(ctx, standbys, last))
	}); err != nil {
		return err
	}
	if err := holder.Start(ctx); err != nil {
		return err
	}
	if _, _, err := t.settle(ctx); err != nil {
		return err
	}
	written, err := t.write(ctx, t.at(holder))
	if err != nil {
		return err
	}
	return errors.Join(
		onEach(standbys, func(standby *rig.Replica) error { return delivers(watches[standby], written) }),
		onEach(t.service.Replicas, func(replica *rig.Replica) error { return resumes(ctx, t.at(replica), from, written) }),
		t.keepsVersions(ctx, before))
}

// refusesLostVersion takes a version from the counter's jump, which the dead holder might have given out.
// A real one cannot be made at will: even a frozen standby finds the event in its socket.
func (t *trio) refusesLostVersion(ctx context.Context, replicas []*rig.Replica, last *unstructured.Unstructured) error {
	first, err := annotateProbe(ctx, planesOf(t.Direct(replicas[0].Address), t.elsewhere), t.writes)
	if err != nil {
		return fmt.Errorf("the first write after the takeover: %w", err)
	}
	low, high := versionOf(last).ResourceVersion, versionOf(first).ResourceVersion
	if high-low < 1000 {
		return fmt.Errorf("the counter did not jump: version %d followed %d", high, low)
	}
	lost := fmt.Sprint(low + (high-low)/2)
	return onEach(replicas, func(replica *rig.Replica) error {
		_, err := t.at(replica).List(ctx, metav1.ListOptions{ResourceVersion: lost})
		return errors.Join(
			refused("a list of a silent member from a lost version", err, apierrors.IsServiceUnavailable),
			expires(ctx, t.at(replica), lost))
	})
}
