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
	"k8s.io/client-go/dynamic"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const doomedName = "doomed"

// missedDeletion makes a standby that missed a deletion take over while the member is down, from a holder that has
// only listed the member since. The project must be on the first member.
func missedDeletion(ctx context.Context, r *rig.Rig, service *rig.Service, project string) error {
	holder, standby, err := service.Roles(ctx)
	if err != nil {
		return err
	}
	member := r.Members[0]
	at := func(replica *rig.Replica) dynamic.ResourceInterface {
		config := r.Direct(replica.Address)
		config.Wrap(withoutRetryAfter)
		return dynamic.NewForConfigOrDie(config).Resource(fleet.ControlPlanes).Namespace(project)
	}
	// What is left on the member at the end is older than this object.
	if _, err := at(holder).Create(ctx, fleet.ControlPlane(project, doomedName), metav1.CreateOptions{}); err != nil {
		return err
	}
	var seen string
	for _, step := range []func() error{
		func() error { standby.Stop(syscall.SIGTERM); return standby.Start(ctx) },
		standby.Freeze,
		// This ends the standby's watches, or it would find the deletion in its sockets when it wakes.
		func() error { return r.Signal(member, syscall.SIGKILL) },
		func() error { return errors.Join(r.Dev(ctx, "stop", member), r.Dev(ctx, "start", member)) },
		func() error {
			return fleet.Await(ctx, rig.Timeout, "the deletion", func() error {
				err := at(holder).Delete(ctx, doomedName, metav1.DeleteOptions{})
				if apierrors.IsNotFound(err) {
					return nil
				}
				return errors.Join(err, errors.New("it still exists"))
			})
		},
		func() error { holder.Stop(syscall.SIGTERM); return holder.Start(ctx) },
		func() error {
			list, err := at(holder).List(ctx, metav1.ListOptions{})
			if err == nil {
				seen = list.GetResourceVersion()
			}
			return err
		},
		func() error { return awaitRenewal(ctx, r) },
		func() error { return r.Dev(ctx, "stop", member) },
		standby.Thaw,
		func() error { holder.Stop(syscall.SIGKILL); return nil },
		func() error {
			return fleet.Await(ctx, rig.Timeout, "the standby to serve", func() error {
				_, err := dynamic.NewForConfigOrDie(r.Direct(standby.Address)).Resource(fleet.Members).Get(ctx, member, metav1.GetOptions{})
				return err
			})
		},
		func() error { return staysDeleted(ctx, at(standby), seen, true) },
		func() error { return r.Dev(ctx, "start", member) },
		func() error { return errors.Join(holder.Start(ctx), r.AwaitMembers(ctx)) },
		func() error { return staysDeleted(ctx, at(standby), seen, false) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// staysDeleted reads in each way. While the member is down, 503 is a right answer too.
func staysDeleted(ctx context.Context, planes dynamic.ResourceInterface, seen string, memberDown bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var failures []error
	unavailable := func(err error) bool { return memberDown && apierrors.IsServiceUnavailable(err) }
	if _, err := planes.Get(ctx, doomedName, metav1.GetOptions{}); err == nil {
		failures = append(failures, errors.New("a get shows the deleted object"))
	} else if !apierrors.IsNotFound(err) && !unavailable(err) {
		failures = append(failures, err)
	}
	isDoomed := func(plane unstructured.Unstructured) bool { return plane.GetName() == doomedName }
	for _, version := range []string{"", seen} {
		list, err := planes.List(ctx, metav1.ListOptions{ResourceVersion: version})
		if err == nil && slices.ContainsFunc(list.Items, isDoomed) {
			failures = append(failures, fmt.Errorf("a list from resourceVersion %q shows the deleted object", version))
		} else if !unavailable(err) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// awaitRenewal returns once the holder has recorded its progress on the Lease anew.
func awaitRenewal(ctx context.Context, r *rig.Rig) error {
	leases := r.Client("hub").Resource(fleet.Leases).Namespace("airfield-system")
	var first string
	return fleet.Await(ctx, rig.Timeout, "a renewal", func() error {
		lease, err := leases.Get(ctx, "airfield-server", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if first == "" {
			first = lease.GetResourceVersion()
		}
		if lease.GetResourceVersion() == first {
			return errors.New("the Lease has not changed")
		}
		return nil
	})
}
