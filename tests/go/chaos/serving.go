package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

func (t *trio) serving(ctx context.Context, holder *rig.Replica, standbys []*rig.Replica) error {
	for _, writer := range t.service.Replicas {
		if err := t.showsAtOnce(ctx, writer); err != nil {
			return fmt.Errorf("a write through %s: %w", writer.Name, err)
		}
	}
	// On a busy machine a grant can lapse, and then a standby is right to forward.
	for tries := 1; ; tries++ {
		before, err := t.forwarded(ctx, standbys)
		if err == nil {
			err = t.showsAtOnce(ctx, holder)
		}
		after, afterErr := t.forwarded(ctx, standbys)
		if err := errors.Join(err, afterErr); err != nil {
			return err
		}
		if before == 0 {
			return errors.New("the standbys have not counted the writes that they forwarded")
		} else if after == before {
			break
		} else if tries == 5 {
			return fmt.Errorf("the standbys forwarded %v reads", after-before)
		}
	}
	stranger, err := newUser(t.Rig, "stranger")
	if err != nil {
		return err
	}
	return errors.Join(t.isWatchedOnce(ctx), onEach(t.service.Replicas, func(replica *rig.Replica) error {
		_, err := planesOf(stranger.at(t.Direct(replica.Address)), t.project).Get(ctx, probeName, metav1.GetOptions{})
		return refused("a stranger's get", err, apierrors.IsForbidden)
	}))
}

// showsAtOnce writes through one replica, and reads in every way from all.
func (t *trio) showsAtOnce(ctx context.Context, writer *rig.Replica) error {
	list, err := t.at(writer).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	watches, err := watchEach(ctx, t.service.Replicas, t.at, list.GetResourceVersion())
	if err != nil {
		return err
	}
	return onEach(t.service.Replicas, func(reader *rig.Replica) error {
		written, err := t.write(ctx, t.at(writer))
		if err != nil {
			return err
		}
		return errors.Join(t.showsLastWrite(ctx, t.at(reader)), delivers(watches[reader], written))
	})
}

func (t *trio) forwarded(ctx context.Context, replicas []*rig.Replica) (sum float64, err error) {
	err = onEach(replicas, func(replica *rig.Replica) error {
		count, err := metric(ctx, t.Direct(replica.Address), "airfield_forwarded_requests_total")
		sum += count
		return err
	})
	return sum, err
}

// memberWatches includes those of the member's manager and gateway.
func (t *trio) memberWatches(ctx context.Context) (float64, error) {
	return metric(ctx, t.Config(t.Members[0]), "apiserver_longrunning_requests",
		`resource="localcontrolplanes"`, `scope="cluster"`, `verb="WATCH"`)
}

// countWatchesOfOne waits for a count that repeats, since a watch that is being renewed counts twice or not at all.
func (t *trio) countWatchesOfOne(ctx context.Context) error {
	var repeats int
	return fleet.Await(ctx, rig.Timeout, "a steady count of watches", func() error {
		count, err := t.memberWatches(ctx)
		if repeats++; err != nil || count == 0 || count != t.watchesOfOne {
			t.watchesOfOne, repeats = count, 0
		}
		if repeats < 3 {
			return errors.Join(fmt.Errorf("it is %v", count), err)
		}
		return nil
	})
}

func (t *trio) isWatchedOnce(ctx context.Context) error {
	return fleet.Await(ctx, 30*time.Second, "the member to be watched once", func() error {
		count, err := t.memberWatches(ctx)
		if err == nil && count != t.watchesOfOne {
			return fmt.Errorf("it has %v watches, and had %v with one replica", count, t.watchesOfOne)
		}
		return err
	})
}
