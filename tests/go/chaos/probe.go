package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/history"
	"airfield.dev/tests/rig"
)

// planesOf returns a client that reports a refusal and does not try again.
func planesOf(config *rest.Config, project string) dynamic.ResourceInterface {
	config.Wrap(withoutRetryAfter)
	return dynamic.NewForConfigOrDie(config).Resource(fleet.ControlPlanes).Namespace(project)
}

func (t *trio) at(replica *rig.Replica) dynamic.ResourceInterface {
	return planesOf(t.Direct(replica.Address), t.project)
}

// write counts up an annotation of the probe.
func (t *trio) write(ctx context.Context, planes dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
	t.writes++
	return annotateProbe(ctx, planes, t.writes)
}

func annotateProbe(ctx context.Context, planes dynamic.ResourceInterface, count int) (*unstructured.Unstructured, error) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"writes":"%d"}}}`, count)
	return planes.Patch(ctx, probeName, types.MergePatchType, patch, metav1.PatchOptions{})
}

// showsLastWrite checks a consistent get and a consistent list.
func (t *trio) showsLastWrite(ctx context.Context, planes dynamic.ResourceInterface) error {
	got, err := planes.Get(ctx, probeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	listed, err := findInList(ctx, planes, probeName)
	if err != nil {
		return err
	}
	for verb, plane := range map[string]*unstructured.Unstructured{"get": got, "list": listed} {
		if shown := plane.GetAnnotations()["writes"]; shown != strconv.Itoa(t.writes) {
			return fmt.Errorf("a %s showed write %s after write %d", verb, shown, t.writes)
		}
	}
	return nil
}

// onEach names the replicas on which a check fails.
func onEach(replicas []*rig.Replica, check func(*rig.Replica) error) (failures error) {
	for _, replica := range replicas {
		if err := check(replica); err != nil {
			failures = errors.Join(failures, fmt.Errorf("on %s: %w", replica.Name, err))
		}
	}
	return failures
}

// watchEach opens watches that last as long as ctx.
func watchEach(ctx context.Context, replicas []*rig.Replica, at func(*rig.Replica) dynamic.ResourceInterface, from string) (map[*rig.Replica]watch.Interface, error) {
	watches := map[*rig.Replica]watch.Interface{}
	err := onEach(replicas, func(replica *rig.Replica) (err error) {
		watches[replica], err = at(replica).Watch(ctx, metav1.ListOptions{ResourceVersion: from})
		return err
	})
	return watches, err
}

// delivers reads a watch up to the event of a write.
func delivers(events watch.Interface, written *unstructured.Unstructured) error {
	defer events.Stop()
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return fmt.Errorf("the watch failed: %w", apierrors.FromObject(event.Object))
		}
		if object, ok := event.Object.(metav1.Object); ok && object.GetResourceVersion() == written.GetResourceVersion() {
			return nil
		}
	}
	return fmt.Errorf("the watch ended before version %s", written.GetResourceVersion())
}

// resumes checks that a new watch from an old version reaches a write.
func resumes(ctx context.Context, planes dynamic.ResourceInterface, from string, written *unstructured.Unstructured) error {
	events, err := planes.Watch(ctx, metav1.ListOptions{ResourceVersion: from})
	if err != nil {
		return err
	}
	return delivers(events, written)
}

// expires checks that a watch gets 410 and nothing else.
func expires(ctx context.Context, planes dynamic.ResourceInterface, from string) error {
	events, err := planes.Watch(ctx, metav1.ListOptions{ResourceVersion: from, TimeoutSeconds: new(int64(30))})
	if err == nil {
		defer events.Stop()
		event := <-events.ResultChan()
		if event.Type != watch.Error {
			return fmt.Errorf("a watch from %s gave the event %q, not 410", from, event.Type)
		}
		err = apierrors.FromObject(event.Object)
	}
	return refused("a watch from "+from, err, isGone)
}

// refused checks that a request failed in the right way.
func refused(what string, err error, isRight func(error) bool) error {
	if err == nil {
		return fmt.Errorf("%s was answered", what)
	} else if !isRight(err) {
		return fmt.Errorf("%s failed in the wrong way: %w", what, err)
	}
	return nil
}

// versions lists the scenarios' control planes.
func (t *trio) versions(ctx context.Context, replica *rig.Replica) (versions []history.Version, err error) {
	for _, project := range []string{t.project, t.elsewhere} {
		list, err := planesOf(t.Direct(replica.Address), project).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, plane := range list.Items {
			versions = append(versions, versionOf(&plane))
		}
	}
	return versions, nil
}

// keepsVersions checks that each replica shows the same objects, and those that are unchanged under the same version.
func (t *trio) keepsVersions(ctx context.Context, before []history.Version) error {
	return onEach(t.service.Replicas, func(replica *rig.Replica) error {
		after, err := t.versions(ctx, replica)
		if err != nil {
			return err
		}
		return sameVersions(before, after)
	})
}

func sameVersions(before, after []history.Version) error {
	var unchanged int
	for _, old := range before {
		index := slices.IndexFunc(after, func(now history.Version) bool { return now.Key == old.Key })
		if index < 0 {
			return fmt.Errorf("%s is gone", old.Key)
		}
		if now := after[index]; now.Digest == old.Digest {
			if unchanged++; now.ResourceVersion != old.ResourceVersion {
				return fmt.Errorf("%s went from version %d to %d with no change", old.Key, old.ResourceVersion, now.ResourceVersion)
			}
		}
	}
	if unchanged == 0 {
		return errors.New("every object has changed")
	}
	return nil
}
