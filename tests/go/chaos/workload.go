package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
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

// recording is the history of a run in progress.
type recording struct {
	sync.Mutex
	history.History
	began time.Time
}

func (r *recording) now() time.Duration { return time.Since(r.began) }

func versionOf(object *unstructured.Unstructured) history.Version {
	version := history.Version{Marks: strings.Fields(object.GetAnnotations()[marksAnnotation])}
	// One that does not parse counts as 0, which the checker reports as out of order.
	version.ResourceVersion, _ = strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	if object.GetName() != "" {
		version.Key = object.GetNamespace() + "/" + object.GetName()
	}
	return version
}

// pool holds the objects that the writers share.
type pool struct {
	projects []string
	lock     sync.Mutex
	live     []*unstructured.Unstructured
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

// writer creates, updates and deletes control planes.
type writer struct {
	record  *recording
	objects *pool
	planes  dynamic.NamespaceableResourceInterface
	plant   history.Rule
}

func (w writer) run(ctx context.Context, number int, random *rand.Rand) {
	for turn := 0; fleet.Pause(ctx, 150*time.Millisecond); turn++ {
		mark := fmt.Sprintf("w%d-%d", number, turn)
		switch verb, plane := w.objects.choose(random, mark); verb {
		case history.Create:
			if w.call(history.Create, plane, "") != nil {
				w.objects.add(plane)
			}
		case history.Delete:
			w.call(history.Delete, plane, "")
		default:
			if current := w.call(history.Get, plane, ""); current != nil {
				fleet.Annotate(current, marksAnnotation, current.GetAnnotations()[marksAnnotation]+" "+mark)
				w.call(history.Append, current, mark)
			}
		}
	}
}

// call makes and records one request, and returns the object that it was answered with, if any.
func (w writer) call(verb history.Verb, plane *unstructured.Unstructured, mark string) (answer *unstructured.Unstructured) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	planes := w.planes.Namespace(plane.GetNamespace())
	request := history.Request{Verb: verb, Key: versionOf(plane).Key, Mark: mark, Start: w.record.now(), Outcome: history.Failed}
	var err error
	switch verb {
	case history.Create:
		answer, err = planes.Create(ctx, plane, metav1.CreateOptions{})
	case history.Get:
		answer, err = planes.Get(ctx, plane.GetName(), metav1.GetOptions{})
	case history.Append:
		answer, err = planes.Update(ctx, plane, plantInUpdate(w.plant))
	case history.Delete:
		err = planes.Delete(ctx, plane.GetName(), metav1.DeleteOptions{})
	}
	request.End = w.record.now()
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
	}
	w.record.Lock()
	defer w.record.Unlock()
	w.record.Requests = append(w.record.Requests, request)
	return answer
}
