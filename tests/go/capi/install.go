package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"
)

// install returns where the webhooks must listen.
func install(config *rest.Config, module string) *envtest.WebhookInstallOptions {
	crds := []*extensions.CustomResourceDefinition{
		infrastructure("TestCluster"), infrastructure("TestClusterTemplate"), infrastructure("TestMachine"),
	}
	hooks := &envtest.WebhookInstallOptions{LocalServingHost: "127.0.0.1"}
	for _, provider := range []string{"core", "bootstrap/kubeadm"} {
		folder := filepath.Join(module, provider, "config")
		for _, file := range must(filepath.Glob(filepath.Join(folder, "crd/bases/*.yaml"))) {
			crds = append(crds, decode[extensions.CustomResourceDefinition](string(must(os.ReadFile(file)))))
		}
		text := string(must(os.ReadFile(filepath.Join(folder, "webhook/manifests.yaml"))))
		text = strings.ReplaceAll(text, "webhook-configuration", filepath.Base(provider))
		mutating, validating, _ := strings.Cut(text, "\n---\n")
		hooks.MutatingWebhooks = append(hooks.MutatingWebhooks, decode[admission.MutatingWebhookConfiguration](mutating))
		hooks.ValidatingWebhooks = append(hooks.ValidatingWebhooks, decode[admission.ValidatingWebhookConfiguration](validating))
	}
	for _, crd := range crds {
		// As `clusterctl init` leaves them, but without the versions that need a conversion webhook.
		crd.Labels = map[string]string{"cluster.x-k8s.io/v1beta2": "v1beta2", "clusterctl.cluster.x-k8s.io": ""}
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(version extensions.CustomResourceDefinitionVersion) bool {
			return !version.Storage
		})
	}
	check(hooks.Install(config))
	must(envtest.InstallCRDs(config, envtest.CRDInstallOptions{CRDs: crds}))
	return hooks
}

// infrastructure is a kind of an infrastructure provider that has nothing to do, so its objects are born provisioned.
func infrastructure(kind string) *extensions.CustomResourceDefinition {
	return decode[extensions.CustomResourceDefinition](strings.NewReplacer("KIND", kind, "PLURAL", strings.ToLower(kind)+"s").Replace(`
metadata: {name: PLURAL.infrastructure.cluster.x-k8s.io}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: KIND, plural: PLURAL}
  scope: Namespaced
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {initialization: {provisioned: true}}}
`))
}

func decode[T any](text string) *T {
	object := new(T)
	check(yaml.Unmarshal([]byte(text), object))
	return object
}
