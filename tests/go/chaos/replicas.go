package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const probeName = "probe"

// pair is two replicas, and one control plane to read and write through them.
type pair struct {
	*rig.Rig
	service *rig.Service
	project string
	writes  int
}

// Replicas checks, one event at a time, that two replicas act as one server. It prints how long each change of holder took.
func Replicas(ctx context.Context, flags *flag.FlagSet, args []string) (err error) {
	r, err := rig.Open(flags, args)
	if err != nil {
		return err
	}
	projects, err := createProjects(ctx, r)
	if err != nil {
		return err
	}
	p := &pair{Rig: r, project: projects[0]}
	if _, err := p.planes(r.Config("hub")).Create(ctx, fleet.ControlPlane(p.project, probeName), metav1.CreateOptions{}); err != nil {
		return err
	}
	if p.service, err = r.Replicate(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.service.Close()) }()
	for _, check := range []struct {
		name string
		run  func(ctx context.Context, holder, standby *rig.Replica) error
	}{
		{"either replica serves", p.either},
		{"a rolling update fails no request", p.rolling},
		{"a standby takes over after a crash", p.crash},
		{"a frozen holder serves nothing old", p.frozen},
		{"a new replica inherits a silent member's objects", p.inherited},
		{"a deleted object stays deleted after a failover", func(ctx context.Context, _, _ *rig.Replica) error {
			return missedDeletion(ctx, r, p.service, p.project)
		}},
	} {
		holder, standby, err := p.service.Roles(ctx)
		if err == nil {
			err = check.run(ctx, holder, standby)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", check.name, err)
		}
		fmt.Println("ok", check.name)
	}
	return nil
}

func (p *pair) planes(config *rest.Config) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(config).Resource(fleet.ControlPlanes).Namespace(p.project)
}

func (p *pair) at(replica *rig.Replica) dynamic.ResourceInterface {
	return p.planes(p.Direct(replica.Address))
}

func (p *pair) write(ctx context.Context, planes dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
	p.writes++
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"writes":"%d"}}}`, p.writes)
	return planes.Patch(ctx, probeName, types.MergePatchType, patch, metav1.PatchOptions{})
}

func (p *pair) isCurrent(plane *unstructured.Unstructured) error {
	if got := plane.GetAnnotations()["writes"]; got != strconv.Itoa(p.writes) {
		return fmt.Errorf("read write %s after write %d", got, p.writes)
	}
	return nil
}

func (p *pair) either(ctx context.Context, holder, standby *rig.Replica) error {
	for _, roles := range [][2]*rig.Replica{{holder, standby}, {standby, holder}} {
		writer, reader := p.at(roles[0]), p.at(roles[1])
		list, err := writer.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		events, err := reader.Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
		if err != nil {
			return err
		}
		defer events.Stop()
		defer time.AfterFunc(rig.Timeout, events.Stop).Stop()
		written, err := p.write(ctx, writer)
		if err != nil {
			return err
		}
		read, err := reader.Get(ctx, probeName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := p.isCurrent(read); err != nil {
			return err
		}
		for seen := ""; seen != written.GetResourceVersion(); {
			event := <-events.ResultChan()
			object, ok := event.Object.(metav1.Object)
			if !ok {
				return fmt.Errorf("the watch on %s ended with %v", roles[1].Name, event)
			}
			seen = object.GetResourceVersion()
		}
	}
	stranger := p.Direct(standby.Address)
	stranger.Impersonate.UserName = "stranger"
	if _, err := p.planes(stranger).Get(ctx, probeName, metav1.GetOptions{}); !apierrors.IsForbidden(err) {
		return fmt.Errorf("a stranger's get through the standby gave %v", err)
	}
	return nil
}

// rolling replaces both replicas, holder first, under a client of the hub that never retries.
func (p *pair) rolling(ctx context.Context, holder, standby *rig.Replica) error {
	config := p.Config("hub")
	config.Wrap(withoutRetries)
	planes := p.planes(config)
	rolling, done := context.WithCancel(ctx)
	var client errgroup.Group
	client.Go(func() error {
		var longest time.Duration
		for requests := 0; ; requests += 2 {
			began := time.Now()
			plane, err := p.write(ctx, planes)
			if err == nil {
				plane, err = planes.Get(ctx, probeName, metav1.GetOptions{})
			}
			if err == nil {
				err = p.isCurrent(plane)
			}
			if err != nil {
				return fmt.Errorf("after %d requests: %w", requests, err)
			}
			longest = max(longest, time.Since(began))
			if !fleet.Pause(rolling, 10*time.Millisecond) {
				fmt.Printf("   %d requests; the slowest write and read took %v\n", requests+2, longest.Round(time.Millisecond))
				return nil
			}
		}
	})
	var err error
	for _, replica := range []*rig.Replica{holder, standby} {
		replica.Stop(syscall.SIGTERM)
		err = errors.Join(err, replica.Start(ctx))
	}
	done()
	return errors.Join(err, client.Wait())
}

// takeover waits for a write through the standby, and checks that resourceVersions went on rising.
func (p *pair) takeover(ctx context.Context, standby *rig.Replica, fail func() error) error {
	before, err := p.write(ctx, p.at(standby))
	if err != nil {
		return err
	}
	began := time.Now()
	if err := fail(); err != nil {
		return err
	}
	config := p.Direct(standby.Address)
	config.Wrap(withoutRetries)
	config.Timeout = time.Second
	if err := fleet.Await(ctx, rig.Timeout, "the standby", func() error {
		_, err := p.planes(config).Get(ctx, probeName, metav1.GetOptions{})
		return err
	}); err != nil {
		return err
	}
	fmt.Printf("   the standby served after %v\n", time.Since(began).Round(time.Millisecond))
	after, err := p.write(ctx, p.at(standby))
	if err == nil && versionOf(after).ResourceVersion <= versionOf(before).ResourceVersion {
		return fmt.Errorf("version %s followed %s", after.GetResourceVersion(), before.GetResourceVersion())
	}
	return err
}

func (p *pair) crash(ctx context.Context, holder, standby *rig.Replica) error {
	err := p.takeover(ctx, standby, func() error { holder.Stop(syscall.SIGKILL); return nil })
	return errors.Join(err, holder.Start(ctx))
}

func (p *pair) frozen(ctx context.Context, holder, standby *rig.Replica) error {
	// This opens the connection on which the holder will find a request waiting when it wakes.
	if _, err := p.at(holder).Get(ctx, probeName, metav1.GetOptions{}); err != nil {
		return err
	}
	if err := p.takeover(ctx, standby, holder.Freeze); err != nil {
		return err
	}
	current, err := p.at(standby).Get(ctx, probeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	thawed := make(chan error, 1)
	read, err := p.at(holder).Get(onceSent(ctx, func() { thawed <- holder.Thaw() }), probeName, metav1.GetOptions{})
	if err := <-thawed; err != nil {
		return err
	}
	if err != nil {
		return err
	}
	if read.GetResourceVersion() != current.GetResourceVersion() {
		return fmt.Errorf("it served version %s, and the new holder %s", read.GetResourceVersion(), current.GetResourceVersion())
	}
	return nil
}

func (p *pair) inherited(ctx context.Context, holder, standby *rig.Replica) (err error) {
	if err := p.Signal(p.Members[0], syscall.SIGSTOP); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Signal(p.Members[0], syscall.SIGCONT), p.AwaitMembers(ctx)) }()
	for _, replica := range []*rig.Replica{standby, holder} {
		replica.Stop(syscall.SIGTERM)
		if err := replica.Start(ctx); err != nil {
			return err
		}
	}
	plane, err := p.at(holder).Get(ctx, probeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return p.isCurrent(plane)
}
