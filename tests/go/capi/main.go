// Command capi makes a cluster a management cluster of Cluster API. It installs the module's CRDs and webhooks, and runs
// its Cluster, ClusterClass, topology, Machine and kubeadm bootstrap controllers. It prints "ready" when they serve.
//
// The module's own programs would listen on every address, and need cert-manager.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	extensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	builtin "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	oldbootstrapapi "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta1"
	bootstrapapi "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	oldcoreapi "sigs.k8s.io/cluster-api/api/core/v1beta1"
	coreapi "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimeapi "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	"sigs.k8s.io/cluster-api/bootstrap/kubeadm/reconcilers/kubeadmconfig"
	bootstraphooks "sigs.k8s.io/cluster-api/bootstrap/kubeadm/webhooks/admission"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/core/reconcilers/cluster"
	"sigs.k8s.io/cluster-api/core/reconcilers/clusterclass"
	"sigs.k8s.io/cluster-api/core/reconcilers/machine"
	topology "sigs.k8s.io/cluster-api/core/reconcilers/topology/cluster"
	"sigs.k8s.io/cluster-api/core/setup"
	corehooks "sigs.k8s.io/cluster-api/core/webhooks/admission"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/index"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const name = "capi"

type reconciler interface {
	SetupWithManager(context.Context, ctrl.Manager, controller.Options) error
}

type admitter interface {
	SetupWebhookWithManager(ctrl.Manager) error
}

func main() {
	module := flag.String("module", "", "the folder of sigs.k8s.io/cluster-api")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	ctx, config := ctrl.SetupSignalHandler(), must(ctrl.GetConfig())
	check(feature.Gates.(featuregate.MutableFeatureGate).Set("ClusterTopology=true"))

	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(
		builtin.AddToScheme, extensions.AddToScheme, coreapi.AddToScheme, runtimeapi.AddToScheme, bootstrapapi.AddToScheme,
		oldcoreapi.AddToScheme, oldbootstrapapi.AddToScheme)
	check(types.AddToScheme(scheme))
	hooks := install(config, *module)
	manager := must(ctrl.NewManager(config, ctrl.Options{
		Scheme:  scheme,
		Metrics: metrics.Options{BindAddress: "0"},
		Cache:   setup.ManagerCacheOptions(scheme, name, "", 10*time.Minute),
		Client:  setup.ManagerClientOptions(),
		WebhookServer: webhook.NewServer(webhook.Options{
			Host: hooks.LocalServingHost, Port: hooks.LocalServingPort, CertDir: hooks.LocalServingCertDir,
		}),
	}))
	addControllers(ctx, manager)

	go func() {
		<-manager.Elected()
		serves := manager.GetWebhookServer().StartedChecker()
		check(wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
			return serves(nil) == nil, nil
		}))
		fmt.Println("ready")
	}()
	check(manager.Start(ctx))
}

func addControllers(ctx context.Context, manager ctrl.Manager) {
	check(index.AddDefaultIndexes(ctx, manager))
	cached, live, options := manager.GetClient(), manager.GetAPIReader(), controller.Options{MaxConcurrentReconciles: 4}
	secrets := must(setup.CreateSecretCachingClient(manager))
	workloads := must(clustercache.SetupWithManager(ctx, manager, clustercache.Options{
		SecretClient: secrets,
		Cache:        setup.ClusterCacheCacheOptions(),
		Client:       setup.ClusterCacheClientOptions(name, 20, 30),
	}, options))
	for _, one := range []reconciler{
		&cluster.Reconciler{Client: cached, APIReader: live, ClusterCache: workloads, RemoteConnectionGracePeriod: time.Minute},
		&clusterclass.Reconciler{Client: cached},
		&topology.Reconciler{Client: cached, APIReader: live, ClusterCache: workloads},
		&machine.Reconciler{Client: cached, APIReader: live, ClusterCache: workloads, RemoteConditionsGracePeriod: 5 * time.Minute},
		// Not the caching client, whose cache keeps the data of kubeconfigs only.
		&kubeadmconfig.Reconciler{Client: cached, APIReader: live, ClusterCache: workloads, SecretCachingClient: cached, TokenTTL: 15 * time.Minute},
	} {
		check(one.SetupWithManager(ctx, manager, options))
	}
	for _, one := range []admitter{
		&corehooks.Cluster{Client: cached, ClusterCacheReader: workloads},
		&corehooks.ClusterClass{Client: cached},
		&corehooks.Machine{},
		&bootstraphooks.KubeadmConfig{},
	} {
		check(one.SetupWebhookWithManager(manager))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
