package provider

import (
	"context"
	"errors"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/source"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
	mcsource "sigs.k8s.io/multicluster-runtime/pkg/source"
)

// Watch runs kind in every engaged cluster, as the source of one controller of manager.GetLocalManager().
// Wrap its reconciler with mcreconcile.NewClusterNotFoundWrapper, which drops the requests of a cluster that has gone.
//
// The provider also works with multicluster-runtime's own builder. Its controllers, however, engage one cluster at a
// time, and keep a goroutine for each watch of each past engagement.
func Watch(manager mcmanager.Manager, kind mcsource.Source) (source.TypedSource[mcreconcile.Request], error) {
	watch := &watch{kind: kind, started: make(chan struct{})}
	return source.TypedFunc[mcreconcile.Request](watch.feed), manager.Add(watch)
}

type queue = workqueue.TypedRateLimitingInterface[mcreconcile.Request]

type watch struct {
	kind    mcsource.Source
	started chan struct{}
	// queue is set before started is closed.
	queue queue
}

func (w *watch) feed(_ context.Context, queue queue) error {
	if w.queue != nil {
		return errors.New("this source already feeds a controller")
	}
	w.queue = queue
	close(w.started)
	return nil
}

// Start has nothing to do: each cluster's work ends with the context of its engagement.
func (w *watch) Start(context.Context) error { return nil }

func (w *watch) Engage(ctx context.Context, name multicluster.ClusterName, cluster cluster.Cluster) error {
	events, wanted, err := w.kind.ForCluster(name, cluster)
	if err != nil || !wanted {
		return err
	}
	select {
	case <-w.started:
		return events.Start(ctx, w.queue)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
