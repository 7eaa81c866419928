package chaos

import (
	"context"
	"errors"
	"time"

	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/history"
)

// leaseWatch records each change of holder. It is no informer, because it must know where it has missed writes.
type leaseWatch struct {
	record *recording
	leases leases.LeaseInterface
	last   *lease
	// version is empty while the watch cannot go on from where it was.
	version string
}

func (w *leaseWatch) run(ctx context.Context) {
	// The hub is down at times, so every failure is tried again.
	for fleet.Pause(ctx, 50*time.Millisecond) {
		if w.version == "" && w.list(ctx) != nil {
			continue
		}
		if isGone(w.follow(ctx)) {
			w.version = ""
		}
	}
}

func (w *leaseWatch) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := w.leases.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + leaseName})
	if err != nil {
		return err
	}
	if len(list.Items) == 0 {
		return errors.New("the replicas have no Lease")
	}
	if err = w.see(&list.Items[0], false); err == nil {
		w.version = list.ResourceVersion
	}
	return err
}

func (w *leaseWatch) follow(ctx context.Context) error {
	// A watch that hangs would fall behind the hub's history.
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	events, err := w.leases.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + leaseName, ResourceVersion: w.version})
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		object, ok := event.Object.(*coordination.Lease)
		if !ok || event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		if err := w.see(object, true); err != nil {
			return err
		}
		w.version = object.ResourceVersion
	}
	return nil
}

// see takes a state of the Lease, and whether it is the very next one.
func (w *leaseWatch) see(object *coordination.Lease, isNext bool) error {
	now, err := parseLease(object)
	if err != nil {
		return err
	}
	last := w.last
	if w.last = &now; last == nil || last.term == now.term {
		return nil
	}
	takeover := history.Takeover{
		Kind: history.Warm, Earliest: last.renewed.Sub(w.record.began), Latest: w.record.now(),
		Low: last.inSync.Ceiling, High: last.inSync.Ceiling,
	}
	if !isNext {
		takeover.Kind, takeover.High = history.Unobserved, now.inSync.Ceiling
	} else if now.inSync.Holder == "" && len(now.inSync.Standbys) == 0 {
		takeover.Kind = history.Cold
	}
	w.record.change(func() { w.record.Takeovers = append(w.record.Takeovers, takeover) })
	return nil
}
