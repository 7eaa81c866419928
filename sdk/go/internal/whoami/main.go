// Whoami runs the provider under multicluster-runtime's own builder, for the integration tests.
//
//	whoami MODE [ADDRESS]
//
// It prints "NAME is USER" while a cluster is engaged, and "NAME is gone" once Get no longer finds it.
// It leaves out projects with the label "ignored".
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	mcbuilder "sigs.k8s.io/multicluster-runtime/pkg/builder"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"airfield.dev/sdk/go/provider"
)

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("usage: whoami MODE [ADDRESS]")
	}
	selector, err := labels.Parse("!ignored")
	if err != nil {
		return err
	}
	options, config := provider.Options{Mode: provider.Mode(args[0]), Selector: selector}, ctrl.GetConfigOrDie()
	if len(args) > 1 {
		options.Address = func(string) string { return args[1] }
	}
	projects, err := provider.New(config, options)
	if err != nil {
		return err
	}
	manager, err := mcmanager.New(config, projects, ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	report := func(ctx context.Context, request mcreconcile.Request) (ctrl.Result, error) {
		if request.Name != "default" {
			return ctrl.Result{}, nil
		}
		cluster, err := manager.GetCluster(ctx, request.ClusterName)
		if errors.Is(err, multicluster.ErrClusterNotFound) {
			fmt.Println(request.ClusterName, "is gone")
			return ctrl.Result{}, nil
		}
		var review authenticationv1.SelfSubjectReview
		if err == nil && cluster.GetClient().Create(ctx, &review) == nil {
			fmt.Println(request.ClusterName, "is", review.Status.UserInfo.Username)
		}
		return ctrl.Result{RequeueAfter: 500 * time.Millisecond}, nil
	}
	if err := mcbuilder.ControllerManagedBy(manager).For(&corev1.Namespace{}).Complete(mcreconcile.Func(report)); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}
