// Configmaps writes a greeting into every ConfigMap labelled example.airfield.dev/greet, in all project control planes.
//
//	go run ./examples/configmaps -mode external    # KUBECONFIG names the hub
//	go run ./examples/configmaps -mode internal    # KUBECONFIG names a member
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	mchandler "sigs.k8s.io/multicluster-runtime/pkg/handler"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
	mcsource "sigs.k8s.io/multicluster-runtime/pkg/source"

	"airfield.dev/sdk/go/provider"
)

const (
	label         = "example.airfield.dev/greet"
	labelledIndex = "labelled"
)

func main() {
	mode := flag.String("mode", "external", "external or internal")
	selector := flag.String("selector", "", "label selector of the projects")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(provider.Mode(*mode), *selector); err != nil {
		log.Fatal(err)
	}
}

func run(mode provider.Mode, selector string) error {
	selected, err := labels.Parse(selector)
	if err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		// The parser's own message can quote the kubeconfig, token included.
		return errors.New("cannot load a kubeconfig; check KUBECONFIG")
	}
	projects, err := provider.New(config, provider.Options{Mode: mode, Selector: selected})
	if err != nil {
		return err
	}
	options := ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}}
	manager, err := mcmanager.New(config, projects, options)
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	if err := manager.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, labelledIndex, nameIfLabelled); err != nil {
		return err
	}
	changes, err := provider.Watch(manager, mcsource.Kind[client.Object](&corev1.ConfigMap{}, mchandler.EnqueueRequestForObject))
	if err != nil {
		return err
	}
	controller := builder.TypedControllerManagedBy[mcreconcile.Request](manager.GetLocalManager()).Named("greeter")
	reconciler := mcreconcile.NewClusterNotFoundWrapper[mcreconcile.Request](greeter{manager})
	if err := controller.WatchesRawSource(changes).Complete(reconciler); err != nil {
		return err
	}
	return manager.Start(ctx)
}

func nameIfLabelled(object client.Object) []string {
	if _, ok := object.GetLabels()[label]; ok {
		return []string{object.GetName()}
	}
	return nil
}

type greeter struct{ manager mcmanager.Manager }

func (g greeter) Reconcile(ctx context.Context, request mcreconcile.Request) (ctrl.Result, error) {
	cluster, err := g.manager.GetCluster(ctx, request.ClusterName)
	if err != nil {
		return ctrl.Result{}, err
	}
	var found corev1.ConfigMapList
	named := client.MatchingFields{labelledIndex: request.Name}
	if err := cluster.GetClient().List(ctx, &found, client.InNamespace(request.Namespace), named); err != nil {
		return ctrl.Result{}, err
	}
	greeting := fmt.Sprintf("hello from %s", request.ClusterName)
	if len(found.Items) == 0 || found.Items[0].Data["greeting"] == greeting {
		return ctrl.Result{}, nil
	}
	patch := fmt.Appendf(nil, `{"data": {"greeting": %q}}`, greeting)
	return ctrl.Result{}, cluster.GetClient().Patch(ctx, &found.Items[0], client.RawPatch(types.MergePatchType, patch))
}
