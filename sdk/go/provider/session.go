package provider

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
)

const (
	engageTimeout = 30 * time.Second
	firstRetry    = 500 * time.Millisecond
	lastRetry     = 30 * time.Second
)

// A session is one engagement of one cluster.
type session struct {
	cluster cluster.Cluster
}

// keepEngaged runs sessions, one after another, until ctx ends.
func (p *Provider) keepEngaged(ctx context.Context, name multicluster.ClusterName, target target, aware multicluster.Aware) {
	logger := log.FromContext(ctx).WithValues("project", name)
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := p.runSession(log.IntoContext(ctx, logger), name, target, aware)
		if ctx.Err() != nil {
			return
		}
		logger.Error(err, "cannot engage; retrying")
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (p *Provider) runSession(ctx context.Context, name multicluster.ClusterName, target target, aware multicluster.Aware) error {
	config, err := p.restConfig(string(name), target)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	deadline := time.AfterFunc(engageTimeout, func() { stop(errors.New("the control plane did not answer in time")) })
	defer deadline.Stop()
	closeWith(ctx, config)

	// Controllers engage one cluster at a time, so one that hangs has to be found out before they see it.
	if err := probe(ctx, config); err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	current := &session{}
	if current.cluster, err = cluster.New(config, p.options.ClusterOptions...); err != nil {
		return fmt.Errorf("making a cluster: %w", err)
	}
	defer p.unregister(name, current)
	if err := p.register(ctx, name, current); err != nil {
		return err
	}
	running.Go(func() { stop(current.cluster.Start(ctx)) })
	if !current.cluster.GetCache().WaitForCacheSync(ctx) {
		return fmt.Errorf("filling the cache: %w", context.Cause(ctx))
	}
	if err := aware.Engage(ctx, name, current.cluster); err != nil {
		return fmt.Errorf("engaging controllers: %w", err)
	}
	deadline.Stop()
	log.FromContext(ctx).Info("engaged")
	<-ctx.Done()
	log.FromContext(ctx).Info("disengaged")
	return context.Cause(ctx)
}

// closeWith gives config connections of its own, which all close when ctx ends.
func closeWith(ctx context.Context, config *rest.Config) {
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: engageTimeout}).DialContext
	}
	tracker := connrotation.NewDialer(dial)
	context.AfterFunc(ctx, tracker.CloseAll)
	config.Dial = func(request context.Context, network, address string) (net.Conn, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		connection, err := tracker.DialContext(request, network, address)
		if err == nil && ctx.Err() != nil {
			return nil, errors.Join(ctx.Err(), connection.Close())
		}
		return connection, err
	}
	// With a proxy function, client-go keeps the transport out of its process-wide cache.
	if config.Proxy == nil {
		config.Proxy = http.ProxyFromEnvironment
	}
}

func probe(ctx context.Context, config *rest.Config) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return fmt.Errorf("making a client: %w", err)
	}
	return client.RESTClient().Get().AbsPath("/api").Do(ctx).Error()
}

// register applies the indexes, outside the lock since that takes requests, and then makes the cluster known to Get.
func (p *Provider) register(ctx context.Context, name multicluster.ClusterName, current *session) error {
	for applied := 0; ; {
		p.lock.Lock()
		missing := p.indexes[applied:]
		// A session that was stopped must not take the place of its successor.
		if len(missing) == 0 && ctx.Err() == nil {
			p.engaged[name] = current
		}
		p.lock.Unlock()
		if len(missing) == 0 {
			return context.Cause(ctx)
		}
		for _, index := range missing {
			if err := current.cluster.GetFieldIndexer().IndexField(ctx, index.object, index.field, index.extract); err != nil {
				return fmt.Errorf("indexing %q: %w", index.field, err)
			}
		}
		applied += len(missing)
	}
}

func (p *Provider) unregister(name multicluster.ClusterName, current *session) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.engaged[name] == current {
		delete(p.engaged, name)
	}
}
