package chaos

import (
	"encoding/json"
	"hash/fnv"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"airfield.dev/tests/history"
)

// recording is the history of a run in progress.
type recording struct {
	sync.Mutex
	history.History
	began time.Time
}

func (r *recording) now() time.Duration { return time.Since(r.began) }

func (r *recording) change(edit func()) {
	r.Lock()
	defer r.Unlock()
	edit()
}

func (r *recording) event(stream *history.Stream, event watch.Event) {
	if event.Type == watch.Error {
		r.failure(stream, apierrors.FromObject(event.Object))
	} else if object, ok := event.Object.(*unstructured.Unstructured); ok {
		seen := history.Event{Version: versionOf(object), Deleted: event.Type == watch.Deleted}
		r.change(func() { stream.Events = append(stream.Events, seen) })
	}
}

func (r *recording) failure(stream *history.Stream, err error) {
	if isGone(err) {
		r.change(func() { stream.Expired = r.now() })
	}
}

func isGone(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

func versionOf(object *unstructured.Unstructured) history.Version {
	version := history.Version{
		Marks:    marksOf(object.GetAnnotations()[marksAnnotation]),
		Digest:   digestOf(object),
		Deleting: object.GetDeletionTimestamp() != nil,
	}
	// One that does not parse counts as 0, which the checker reports as out of order.
	version.ResourceVersion, _ = strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	if object.GetName() != "" {
		version.Key = object.GetNamespace() + "/" + object.GetName()
	}
	return version
}

// Each state is recorded some twenty times, so its records share one list of marks.
var knownMarks sync.Map

func marksOf(annotation string) []string {
	marks, known := knownMarks.Load(annotation)
	if !known {
		marks, _ = knownMarks.LoadOrStore(annotation, strings.Fields(annotation))
	}
	return marks.([]string)
}

func digestOf(object *unstructured.Unstructured) uint64 {
	// An informer's cache shares the object.
	content := maps.Clone(object.Object)
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "resourceVersion")
		content["metadata"] = metadata
	}
	digest := fnv.New64a()
	// What was decoded from JSON can be encoded.
	_ = json.NewEncoder(digest).Encode(content)
	return digest.Sum64()
}
