package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/history"
)

const (
	// A resumed watch starts at one of this many last requests, which reaches back past a long fault.
	resumeWithin  = 2000
	resumedEvents = 20
)

// read asks for what was written last, by whichever route.
func (c client) read(ctx context.Context, random *rand.Rand) {
	for fleet.Pause(ctx, 100*time.Millisecond) {
		verb := history.Get
		if random.IntN(4) == 0 {
			verb = history.List
		}
		if plane := c.objects.latest.Load(); plane != nil {
			c.call(verb, plane, "")
		}
	}
}

func findInList(ctx context.Context, planes dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	list, err := planes.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil {
		return nil, err
	}
	if len(list.Items) == 0 {
		return nil, errors.New("a first list may leave out a member that has not been heard from")
	}
	return &list.Items[0], nil
}

// resume watches briefly from versions that writes were answered with.
func (c client) resume(ctx context.Context, random *rand.Rand) {
	for fleet.Pause(ctx, 500*time.Millisecond) {
		if from := c.record.acknowledgedVersion(random); from != 0 {
			c.watchFrom(ctx, from)
		}
	}
}

// acknowledgedVersion returns a recent one, or 0.
func (r *recording) acknowledgedVersion(random *rand.Rand) int64 {
	r.Lock()
	defer r.Unlock()
	recent := r.Requests[max(0, len(r.Requests)-resumeWithin):]
	for _, request := range recent[random.IntN(len(recent)+1):] {
		if request.IsAcknowledgedWrite() && request.Answer != nil {
			return request.Answer.ResourceVersion
		}
	}
	return 0
}

func (c client) watchFrom(ctx context.Context, from int64) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	events, err := c.planes.Watch(ctx, metav1.ListOptions{
		ResourceVersion: plantInResumption(c.plant, from),
		LabelSelector:   runLabel + "=" + c.objects.projects[0],
	})
	if err != nil && !isGone(err) {
		return
	}
	stream := &history.Stream{From: from}
	c.record.change(func() { c.record.Resumed = append(c.record.Resumed, stream) })
	if err != nil {
		c.record.failure(stream, err)
		return
	}
	defer events.Stop()
	for range resumedEvents {
		event, open := <-events.ResultChan()
		if !open {
			return
		}
		c.record.event(stream, event)
	}
}
