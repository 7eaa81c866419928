package moves

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

// inform runs a stock informer on the hub, and records what it shows of the project under any name.
func (p *project) inform(ctx context.Context, resource schema.GroupVersionResource) {
	objects := p.Client("hub").Resource(resource)
	notified := func(item any, deleted bool) {
		if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = missed.Obj
		}
		object := item.(*unstructured.Unstructured)
		seen := sighting{
			Resource: resource.Resource, Project: cmp.Or(object.GetNamespace(), object.GetName()), Name: object.GetName(),
			UID: string(object.GetUID()), Created: object.GetCreationTimestamp().UTC().Format(time.RFC3339),
			Member: object.GetLabels()[fleet.MemberLabel], Deleted: deleted, At: p.record.now(),
		}
		if plain, _, _ := strings.Cut(seen.Project, "."); plain == p.name {
			p.record.with(func(h *history) { h.Sightings = append(h.Sightings, seen) })
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return objects.List(ctx, options)
			},
			WatchFuncWithContext: objects.Watch,
		},
		ObjectType: &unstructured.Unstructured{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { notified(object, false) },
			UpdateFunc: func(_, object any) { notified(object, false) },
			DeleteFunc: func(object any) { notified(object, true) },
		},
	})
	informer.RunWithContext(ctx)
}

// awaitInformers waits until both show the project where it is, so that neither sleeps through a move.
func (p *project) awaitInformers(ctx context.Context) error {
	return fleet.Await(ctx, rig.Timeout, "the informers", func() error {
		members := map[string]string{}
		p.record.with(func(h *history) {
			for _, seen := range h.Sightings {
				members[seen.Name] = seen.Member
			}
		})
		if members[p.name] != p.home || members[planeName] != p.home {
			return fmt.Errorf("they show %v, not %s", members, p.home)
		}
		return nil
	})
}
