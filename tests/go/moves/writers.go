package moves

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const writeTimeout = 3 * time.Second

var objectsNamed atomic.Int64

// noRetries keeps client-go from repeating a request, so that each outcome is that of one attempt.
type noRetries struct{ http.RoundTripper }

func (next noRetries) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := next.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Header.Del("Retry-After")
	}
	return response, err
}

func configMaps(config *rest.Config) core.ConfigMapInterface {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return noRetries{next} })
	return core.NewForConfigOrDie(config).ConfigMaps(metav1.NamespaceDefault)
}

// writer takes one ConfigMap after another through its life.
type writer struct {
	record  *recording
	objects core.ConfigMapInterface
	copy    int
	every   time.Duration
	// life chooses how often the next object is updated, and whether it is then deleted.
	life func() (updates int, deleted bool)
}

func keptLife() (int, bool) { return 50, false }

// run goes on while its copy exists.
func (w writer) run(ctx context.Context, exists func() bool) {
	ticks := time.NewTicker(w.every)
	defer ticks.Stop()
	for {
		name := fmt.Sprint("written-", objectsNamed.Add(1))
		updates, deleted := w.life()
		verbs := append([]verb{create}, slices.Repeat([]verb{update}, updates)...)
		if deleted {
			verbs = append(verbs, remove)
		}
		for mark, verb := range verbs {
			if <-ticks.C; ctx.Err() != nil || !exists() {
				return
			}
			if w.send(ctx, write{Verb: verb, Name: name, Mark: strconv.Itoa(mark), Copy: w.copy}) != acknowledged {
				break
			}
		}
	}
}

func always() bool { return true }

func (w writer) send(ctx context.Context, request write) outcome {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var err error
	request.Began = w.record.now()
	switch request.Verb {
	case create:
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: request.Name}, Data: map[string]string{request.Mark: ""}}
		_, err = w.objects.Create(ctx, object, metav1.CreateOptions{})
	case update:
		patch := fmt.Appendf(nil, `{"data":{%q:""}}`, request.Mark)
		_, err = w.objects.Patch(ctx, request.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	case remove:
		err = w.objects.Delete(ctx, request.Name, metav1.DeleteOptions{})
	}
	request.Ended, request.Outcome = w.record.now(), unknown
	if err == nil {
		request.Outcome = acknowledged
	} else if request.Verb != create && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		request.Outcome = missing
	}
	w.record.with(func(h *history) { h.Writes = append(h.Writes, request) })
	return request.Outcome
}

// awaitWrite waits until a write that begins from now on is acknowledged by that route.
func (p *project) awaitWrite(ctx context.Context, route int) error {
	since, read := p.record.now(), 0
	p.record.with(func(h *history) { read = len(h.Writes) })
	served := func(w write) bool { return w.Copy == route && w.Outcome == acknowledged && w.Began > since }
	what := "a write with the first kubeconfig"
	if route != viaGateway {
		what = "a write past the gateways"
	}
	return fleet.Await(ctx, rig.Timeout, what, func() (err error) {
		p.record.with(func(h *history) {
			if !slices.ContainsFunc(h.Writes[read:], served) {
				err = errors.New("none was acknowledged")
			}
		})
		return err
	})
}

// readFinal records what the control plane holds. The writers must have stopped.
func (p *project) readFinal(ctx context.Context) error {
	return fleet.Await(ctx, rig.Timeout, "the final state", func() error {
		list, err := configMaps(p.inside).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		final := map[string][]string{}
		for _, object := range list.Items {
			final[object.Name] = slices.Sorted(maps.Keys(object.Data))
		}
		p.record.with(func(h *history) { h.Final = final })
		return nil
	})
}
