package chaos

import (
	"context"
	"errors"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/features"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"airfield.dev/tests/history"
)

// streamingLists turns the feature on for the whole process. An informer opts out by refusing the request.
type streamingLists struct{ features.Gates }

func (gates streamingLists) Enabled(feature features.Feature) bool {
	return feature == features.WatchListClient || gates.Gates.Enabled(feature)
}

func prepareInformers() {
	// They would log every failure that is inflicted on them.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	features.ReplaceFeatureGates(streamingLists{features.FeatureGates()})
}

// observer runs a stock informer and records what goes into it and what comes out.
type observer struct {
	record    *recording
	seen      *history.Informer
	planes    dynamic.ResourceInterface
	selector  string
	streaming bool
	plant     history.Rule
}

func (o *observer) run(ctx context.Context) error {
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = o.selector
			list, err := o.planes.List(ctx, options)
			if err == nil && list.GetContinue() == "" {
				o.record.change(func() { o.seen.Lists++ })
			}
			return list, err
		},
		WatchFuncWithContext: o.watch,
	}, &unstructured.Unstructured{}, 0, nil)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { o.notified(object, false) },
		UpdateFunc: func(_, object any) { o.notified(object, false) },
		DeleteFunc: func(object any) { o.notified(object, true) },
	})
	if err == nil {
		informer.RunWithContext(ctx)
	}
	return err
}

func (o *observer) notified(object any, deleted bool) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	event := history.Event{Version: versionOf(object.(*unstructured.Unstructured)), Deleted: deleted}
	o.record.Lock()
	defer o.record.Unlock()
	o.seen.Notifications = append(o.seen.Notifications, history.Notification{Event: event, At: o.record.now()})
}

func (o *observer) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.SendInitialEvents != nil && !o.streaming {
		return nil, errors.New("this informer lists, then watches")
	}
	options.LabelSelector = o.selector
	source, err := o.planes.Watch(ctx, options)
	var stream *history.Stream
	if options.SendInitialEvents == nil && (err == nil || isGone(err)) {
		start := &unstructured.Unstructured{}
		start.SetResourceVersion(options.ResourceVersion)
		stream = o.begin(start)
		o.record.failure(stream, err)
	}
	if err != nil {
		return nil, err
	}
	return watch.Filter(plantInWatch(o.plant, source), func(event watch.Event) (watch.Event, bool) {
		object, ok := event.Object.(*unstructured.Unstructured)
		switch {
		case stream != nil:
			o.record.event(stream, event)
		case !ok:
		case object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true":
			stream = o.begin(object)
			o.record.change(func() { o.seen.Lists++ })
		}
		return event, true
	}), nil
}

func (o *observer) begin(at *unstructured.Unstructured) *history.Stream {
	stream := &history.Stream{From: versionOf(at).ResourceVersion}
	o.record.Lock()
	defer o.record.Unlock()
	o.seen.Streams = append(o.seen.Streams, stream)
	return stream
}
