package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/history"
)

const (
	marksAnnotation = "example.com/marks"
	runLabel        = "example.com/run"
	// How many objects the writers share at a time.
	liveObjects    = 18
	requestTimeout = 5 * time.Second
)

// pool holds the objects that the writers share.
type pool struct {
	projects []string
	lock     sync.Mutex
	live     []*unstructured.Unstructured
	// latest is the object of the last acknowledged write, which a replica that lags is likeliest to lack.
	latest atomic.Pointer[unstructured.Unstructured]
}

func (p *pool) add(plane *unstructured.Unstructured) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.live = append(p.live, plane)
}

func (p *pool) choose(random *rand.Rand, name string) (history.Verb, *unstructured.Unstructured) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if len(p.live) == 0 || len(p.live) < liveObjects && random.IntN(4) == 0 {
		plane := fleet.ControlPlane(p.projects[random.IntN(len(p.projects))], name)
		plane.SetLabels(map[string]string{runLabel: p.projects[0]})
		return history.Create, plane
	}
	index := random.IntN(len(p.live))
	plane := p.live[index]
	if random.IntN(100) >= 3 {
		return history.Append, plane
	}
	p.live = slices.Delete(p.live, index, index+1)
	return history.Delete, plane
}

// client makes and records requests by one route.
type client struct {
	record  *recording
	objects *pool
	planes  dynamic.NamespaceableResourceInterface
	plant   history.Rule
}

// write creates, updates and deletes control planes.
func (c client) write(ctx context.Context, number int, random *rand.Rand) {
	for turn := 0; fleet.Pause(ctx, 150*time.Millisecond); turn++ {
		mark := fmt.Sprintf("w%d-%d", number, turn)
		switch verb, plane := c.objects.choose(random, mark); verb {
		case history.Create:
			if c.call(history.Create, plane, "") != nil {
				c.objects.add(plane)
			}
		case history.Delete:
			c.call(history.Delete, plane, "")
		default:
			if current := c.call(history.Get, plane, ""); current != nil {
				fleet.Annotate(current, marksAnnotation, current.GetAnnotations()[marksAnnotation]+" "+mark)
				c.call(history.Append, current, mark)
			}
		}
	}
}

// call makes and records one request, and returns the object that it was answered with, if any.
func (c client) call(verb history.Verb, plane *unstructured.Unstructured, mark string) (answer *unstructured.Unstructured) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	planes := c.planes.Namespace(plane.GetNamespace())
	request := history.Request{Verb: verb, Key: versionOf(plane).Key, Mark: mark, Start: c.record.now(), Outcome: history.Failed}
	var err error
	switch verb {
	case history.Create:
		answer, err = planes.Create(ctx, plane, metav1.CreateOptions{})
	case history.Get:
		answer, err = planes.Get(ctx, plane.GetName(), metav1.GetOptions{})
	case history.List:
		answer, err = findInList(ctx, planes, plane.GetName())
	case history.Append:
		answer, err = planes.Update(ctx, plane, plantInUpdate(c.plant))
	case history.Delete:
		err = planes.Delete(ctx, plane.GetName(), metav1.DeleteOptions{})
	}
	request.End = c.record.now()
	switch {
	case err == nil:
		request.Outcome = history.Succeeded
	// A hub that is starting answers 404 for the whole API, which says nothing about the object.
	case apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err):
		request.Outcome = history.NotFound
	}
	if answer != nil {
		request.Answer = new(history.Version)
		*request.Answer = versionOf(answer)
		plantInAnswer(c.plant, request)
	}
	if request.IsAcknowledgedWrite() {
		c.objects.latest.Store(plane)
	}
	c.record.Lock()
	defer c.record.Unlock()
	c.record.Requests = append(c.record.Requests, request)
	return answer
}
