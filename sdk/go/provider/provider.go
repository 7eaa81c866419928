// Package provider offers the control planes of Airfield's projects to multicluster-runtime.
//
// Each project with a ready control plane of its own is a cluster of the project's name. It is engaged anew when
// its credentials change, and disengaged when it turns unready, stops matching or is deleted. While the projects
// cannot be read, the engaged clusters stay.
package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
)

// Mode says from where control planes are found and reached.
type Mode string

const (
	// External watches the Projects of a hub and connects through their proxy subresource, as the caller.
	External Mode = "external"
	// Internal watches the projects of one member and connects to each control plane's Service, with its kubeconfig.
	Internal Mode = "internal"
)

// Options configure a Provider.
type Options struct {
	// Mode is required.
	Mode Mode
	// Selector limits the projects by their labels. Nil selects all.
	Selector labels.Selector
	// Address, if set, gives the URL of a project's control plane in place of the usual one.
	Address func(project string) string
	// ClusterOptions apply to every cluster, for instance to give it a scheme.
	ClusterOptions []cluster.Option
}

// Provider implements multicluster-runtime's Provider and ProviderRunnable.
type Provider struct {
	config  *rest.Config
	client  dynamic.Interface
	options Options

	lock    sync.RWMutex
	engaged map[multicluster.ClusterName]*session
	indexes []index
}

var (
	_ multicluster.Provider         = (*Provider)(nil)
	_ multicluster.ProviderRunnable = (*Provider)(nil)
)

type index struct {
	object  client.Object
	field   string
	extract client.IndexerFunc
}

// New returns a provider that reads from the hub (External) or the member (Internal) at config.
func New(config *rest.Config, options Options) (*Provider, error) {
	if options.Mode != External && options.Mode != Internal {
		return nil, fmt.Errorf("mode must be %q or %q, not %q", External, Internal, options.Mode)
	}
	if options.Selector == nil {
		options.Selector = labels.Everything()
	}
	reader, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	engaged := map[multicluster.ClusterName]*session{}
	return &Provider{config: rest.CopyConfig(config), client: reader, options: options, engaged: engaged}, nil
}

// Get returns an engaged cluster, or an error that wraps multicluster.ErrClusterNotFound.
func (p *Provider) Get(_ context.Context, name multicluster.ClusterName) (cluster.Cluster, error) {
	p.lock.RLock()
	defer p.lock.RUnlock()
	if session, ok := p.engaged[name]; ok {
		return session.cluster, nil
	}
	return nil, fmt.Errorf("project %q: %w", name, multicluster.ErrClusterNotFound)
}

// IndexField adds an index to every cluster, those that are engaged later too.
func (p *Provider) IndexField(ctx context.Context, object client.Object, field string, extract client.IndexerFunc) error {
	p.lock.Lock()
	p.indexes = append(p.indexes, index{object, field, extract})
	current := maps.Clone(p.engaged)
	p.lock.Unlock()

	var failures []error
	for name, session := range current {
		if err := session.cluster.GetFieldIndexer().IndexField(ctx, object, field, extract); err != nil {
			failures = append(failures, fmt.Errorf("indexing %q in project %q: %w", field, name, err))
		}
	}
	return errors.Join(failures...)
}

// Start engages and disengages clusters until ctx ends, and returns when all are let go. The manager calls it.
func (p *Provider) Start(ctx context.Context, aware multicluster.Aware) error {
	type worker struct {
		target target
		stop   context.CancelFunc
	}
	workers := map[multicluster.ClusterName]worker{}
	var running sync.WaitGroup
	defer running.Wait()

	return p.watch(ctx, func(wanted map[multicluster.ClusterName]target) {
		for name, worker := range workers {
			if target, ok := wanted[name]; !ok || target != worker.target {
				worker.stop()
				delete(workers, name)
			}
		}
		for name, target := range wanted {
			if _, ok := workers[name]; !ok {
				ctx, stop := context.WithCancel(ctx)
				workers[name] = worker{target, stop}
				running.Go(func() { p.keepEngaged(ctx, name, target, aware) })
			}
		}
	})
}
