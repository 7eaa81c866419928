package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/history"
	"airfield.dev/tests/rig"
)

// check is called after an event, with what it has kept from before.
type check func() error

// rolling replaces every replica twice: the holder first, then the holder last.
func (t *trio) rolling(ctx context.Context, holder *rig.Replica, standbys []*rig.Replica) error {
	var checks []check
	for _, keep := range []func(context.Context) (check, error){
		t.keepInformers, t.keepVersions, t.keepProjects, t.keepReadiness,
		t.keepWork(adminsName, func(config *rest.Config) *rest.Config { return config }),
		t.keepWork(tenantsName, t.tenant.at),
	} {
		check, err := keep(ctx)
		if err != nil {
			return err
		}
		checks = append(checks, check)
	}
	err := t.underRequests(ctx, func() error {
		if err := replace(ctx, holder, standbys[0], standbys[1]); err != nil {
			return err
		}
		holder, standbys, err := t.roles(ctx)
		if err != nil {
			return err
		}
		return replace(ctx, standbys[0], standbys[1], holder)
	})
	if err != nil {
		return err
	}
	// The informers come last, to see what the other checks write.
	for _, check := range slices.Backward(checks) {
		err = errors.Join(err, check())
	}
	return err
}

func replace(ctx context.Context, replicas ...*rig.Replica) error {
	for _, replica := range replicas {
		replica.Stop(syscall.SIGTERM)
		if err := replica.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

// underRequests runs a client of the hub that never retries.
func (t *trio) underRequests(ctx context.Context, meanwhile func() error) error {
	config := t.Config("hub")
	config.Wrap(withoutRetries)
	planes := planesOf(config, t.project)
	running, done := context.WithCancel(ctx)
	var client errgroup.Group
	client.Go(func() error {
		var longest time.Duration
		for rounds := 1; ; rounds++ {
			began := time.Now()
			_, err := t.write(ctx, planes)
			if err == nil {
				err = t.showsLastWrite(ctx, planes)
			}
			if err != nil {
				return fmt.Errorf("in round %d of a write, a get and a list: %w", rounds, err)
			}
			longest = max(longest, time.Since(began))
			if !fleet.Pause(running, 10*time.Millisecond) {
				fmt.Printf("   %d rounds of a write, a get and a list; the slowest took %v\n", rounds, longest.Round(time.Millisecond))
				return nil
			}
		}
	})
	err := meanwhile()
	done()
	return errors.Join(err, client.Wait())
}

func (t *trio) keepVersions(ctx context.Context) (check, error) {
	before, err := t.versions(ctx, t.service.Replicas[0])
	return func() error { return t.keepsVersions(ctx, before) }, err
}

// keepProjects would notice a stale-since that came and went.
func (t *trio) keepProjects(ctx context.Context) (check, error) {
	read := func() (versions []history.Version, err error) {
		for _, name := range []string{t.project, t.elsewhere} {
			project, err := t.Client("hub").Resource(fleet.Projects).Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			versions = append(versions, versionOf(project))
		}
		return versions, nil
	}
	before, err := read()
	return func() error {
		after, err := read()
		if err != nil {
			return err
		}
		return sameVersions(before, after)
	}, err
}

// keepReadiness looks past a Member's version, which changes with its lastContactTime.
func (t *trio) keepReadiness(ctx context.Context) (check, error) {
	read := func() (map[string]string, error) {
		list, err := t.Client("hub").Resource(fleet.Members).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		ready := map[string]string{}
		for _, member := range list.Items {
			for _, condition := range fleet.Conditions(&member) {
				if condition["type"] == "Ready" {
					ready[member.GetName()] = fmt.Sprint(condition["status"], " since ", condition["lastTransitionTime"])
				}
			}
		}
		return ready, nil
	}
	before, err := read()
	return func() error {
		after, err := read()
		if err == nil && !maps.Equal(before, after) {
			return fmt.Errorf("the members' Ready went from %v to %v", before, after)
		}
		return err
	}, err
}

// keepWork has a caller begin a paged list and an edit, and finish both afterwards.
func (t *trio) keepWork(name string, as func(*rest.Config) *rest.Config) func(context.Context) (check, error) {
	return func(ctx context.Context) (check, error) {
		hub := planesOf(as(t.Config("hub")), t.project)
		page, err := hub.List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return nil, err
		}
		plane, err := hub.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return func() error {
			fleet.Annotate(plane, "edited", "true")
			written, err := hub.Update(ctx, plane, metav1.UpdateOptions{})
			if err != nil {
				return fmt.Errorf("the edit of %s: %w", name, err)
			}
			return onEach(t.service.Replicas, func(replica *rig.Replica) error {
				planes := planesOf(as(t.Direct(replica.Address)), t.project)
				err := errors.Join(
					continues(ctx, planes, page.GetContinue(), page.GetResourceVersion()),
					resumes(ctx, planes, page.GetResourceVersion(), written))
				if err != nil {
					return fmt.Errorf("the caller who edits %s: %w", name, err)
				}
				return nil
			})
		}, nil
	}
}

func continues(ctx context.Context, planes dynamic.ResourceInterface, token, version string) error {
	rest, err := planes.List(ctx, metav1.ListOptions{Continue: token})
	if err != nil {
		return fmt.Errorf("a continue token: %w", err)
	}
	if rest.GetResourceVersion() != version || len(rest.Items) == 0 {
		return fmt.Errorf("a list at %s went on at %s, with %d objects", version, rest.GetResourceVersion(), len(rest.Items))
	}
	return nil
}

// inherited replaces every replica while only they know the member's objects.
func (t *trio) inherited(ctx context.Context, holder *rig.Replica, standbys []*rig.Replica) error {
	before, err := t.versions(ctx, holder)
	if err != nil {
		return err
	}
	return t.whileFrozen(t.Members[0], func() error {
		if err := replace(ctx, standbys[0], standbys[1], holder); err != nil {
			return err
		}
		current := onEach(t.service.Replicas, func(replica *rig.Replica) error { return t.showsLastWrite(ctx, t.at(replica)) })
		return errors.Join(current, t.keepsVersions(ctx, before))
	})
}
