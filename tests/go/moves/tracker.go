package moves

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"airfield.dev/tests/fleet"
)

const moveAnnotation = "airfield.dev/move"

// All but the first are reasons of the condition Moving.
var steps = []string{"Requested", "Copying", "Switching", "Settling", "Clearing"}

const (
	requested = iota
	copying
	switching
	settling
	clearing
)

// The annotation changes before the condition does.
var stepOfStage = map[string]int{"Arriving": copying, "Arrived": settling, "Settled": clearing, "Clearing": clearing}

// tracker holds what the members say of the project. The hub's view lags, and would miss short steps.
type tracker struct {
	sync.Mutex
	// Both are by member. A folder is that of its newest copy of the control plane.
	projects map[string]*unstructured.Unstructured
	folders  map[string]string
}

// step is the furthest that a member has got, if either has a move.
func (t *tracker) step() (step int, moving bool) {
	t.Lock()
	defer t.Unlock()
	for _, local := range t.projects {
		var move struct{ Stage string }
		if local == nil || json.Unmarshal([]byte(local.GetAnnotations()[moveAnnotation]), &move) != nil {
			continue
		}
		reason, _ := condition(local, "Moving")["reason"].(string)
		step, moving = max(step, stepOfStage[move.Stage], slices.Index(steps, reason)), true
	}
	return step, moving
}

func (t *tracker) setProject(member string, local *unstructured.Unstructured) {
	t.Lock()
	defer t.Unlock()
	t.projects[member] = local
}

func (t *tracker) folder(member string) string {
	t.Lock()
	defer t.Unlock()
	return t.folders[member]
}

func (t *tracker) setFolder(member, folder string) {
	t.Lock()
	defer t.Unlock()
	t.folders[member] = folder
}

// follow reports each state of an object, with nil for none. An informer would back off for too long after a fault.
func follow(ctx context.Context, objects dynamic.ResourceInterface, name string, seen func(*unstructured.Unstructured)) {
	for ok := true; ok; ok = fleet.Pause(ctx, 100*time.Millisecond) {
		options := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
		list, err := objects.List(ctx, options)
		if err != nil {
			continue
		}
		if len(list.Items) == 0 {
			seen(nil)
		} else {
			seen(&list.Items[0])
		}
		options.ResourceVersion = list.GetResourceVersion()
		events, err := objects.Watch(ctx, options)
		if err != nil {
			continue
		}
		for event := range events.ResultChan() {
			switch event.Type {
			case watch.Added, watch.Modified:
				seen(event.Object.(*unstructured.Unstructured))
			case watch.Deleted:
				seen(nil)
			}
		}
		events.Stop()
	}
}
