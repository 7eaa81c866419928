package provider

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	fleet "airfield.dev/sdk/go/fleet/v1alpha1"
)

const kubeconfigSecret = "default-kubeconfig"

var (
	fleetProjects  = fleet.GroupVersion.WithResource("projects")
	memberProjects = schema.GroupVersionResource{Group: "core.airfield.dev", Version: "v1alpha1", Resource: "localprojects"}
	secrets        = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
)

// A target is all that an engagement depends on. When it changes, the cluster is engaged anew.
type target struct {
	project types.UID
	// In base64, as the Secret has them. Empty in the external mode.
	kubeconfig, service string
}

// watch reports every cluster that should be engaged, after each change, until ctx ends.
func (p *Provider) watch(ctx context.Context, report func(map[multicluster.ClusterName]target)) error {
	resource := map[Mode]schema.GroupVersionResource{External: fleetProjects, Internal: memberProjects}[p.options.Mode]
	projects := p.informer(resource, func(list *metav1.ListOptions) { list.LabelSelector = p.options.Selector.String() })
	kubeconfigs := p.informer(secrets, func(list *metav1.ListOptions) { list.FieldSelector = "metadata.name=" + kubeconfigSecret })
	informers := []cache.SharedIndexInformer{projects}
	if p.options.Mode == Internal {
		informers = append(informers, kubeconfigs)
	}

	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	handler := cache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, _ any) { notify(nil) }}
	for _, informer := range informers {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return fmt.Errorf("watching projects: %w", err)
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	for _, informer := range informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
			report(p.targets(projects.GetStore(), kubeconfigs.GetStore()))
		}
	}
}

func (p *Provider) informer(resource schema.GroupVersionResource, narrow dynamicinformer.TweakListOptionsFunc) cache.SharedIndexInformer {
	return dynamicinformer.NewFilteredDynamicInformer(p.client, resource, metav1.NamespaceAll, 0, nil, narrow).Informer()
}

func (p *Provider) targets(projects, kubeconfigs cache.Store) map[multicluster.ClusterName]target {
	targets := map[multicluster.ClusterName]target{}
	for _, item := range projects.List() {
		project, ok := item.(*unstructured.Unstructured)
		if !ok || !hasReadyControlPlane(project) {
			continue
		}
		found := target{project: project.GetUID()}
		if p.options.Mode == Internal {
			item, _, _ := kubeconfigs.GetByKey(project.GetName() + "/" + kubeconfigSecret)
			secret, ok := item.(*unstructured.Unstructured)
			if !ok {
				continue
			}
			found.kubeconfig, _, _ = unstructured.NestedString(secret.Object, "data", "value")
			found.service, _, _ = unstructured.NestedString(secret.Object, "data", "service")
		}
		targets[multicluster.ClusterName(project.GetName())] = found
	}
	return targets
}

func hasReadyControlPlane(project *unstructured.Unstructured) bool {
	if _, readOnly := project.GetAnnotations()[fleet.ReadOnlyAnnotation]; readOnly {
		return false
	}
	conditions, _, _ := unstructured.NestedSlice(project.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["type"] == fleet.ConditionControlPlaneReady && condition["status"] == "True"
	})
}

func (p *Provider) restConfig(project string, target target) (config *rest.Config, err error) {
	if p.options.Mode == External {
		config = rest.CopyConfig(p.config)
		config.Host = fmt.Sprintf("%s/apis/%s/projects/%s/proxy", strings.TrimRight(config.Host, "/"), fleet.GroupVersion, project)
	} else if config, err = parseKubeconfig(target.kubeconfig); err != nil {
		return nil, fmt.Errorf("reading Secret %s/%s: %w", project, kubeconfigSecret, err)
	}
	config.QPS, config.Burst, config.UserAgent = p.config.QPS, p.config.Burst, p.config.UserAgent
	if p.options.Address != nil {
		config.Host = p.options.Address(project)
	} else if p.options.Mode == Internal {
		service, err := base64.StdEncoding.DecodeString(target.service)
		if config.Host = string(service); err != nil || !strings.HasPrefix(config.Host, "https://") {
			return nil, fmt.Errorf(`the key "service" of Secret %s/%s is not an HTTPS URL`, project, kubeconfigSecret)
		}
	}
	return config, nil
}

var yamlLine = regexp.MustCompile(`yaml: line (\d{1,7}):`)

// parseKubeconfig takes only what is inline, so that a Secret can neither run a program nor read a file.
func parseKubeconfig(encoded string) (*rest.Config, error) {
	text, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, err
	}
	file, err := clientcmd.Load(text)
	if err != nil {
		// The parser's own message can quote the text.
		if line := yamlLine.FindStringSubmatch(err.Error()); line != nil {
			return nil, fmt.Errorf(`the key "value" is not a kubeconfig (line %s)`, line[1])
		}
		return nil, errors.New(`the key "value" is not a kubeconfig`)
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil || file.Clusters[current.Cluster] == nil || file.AuthInfos[current.AuthInfo] == nil {
		return nil, errors.New("the kubeconfig lacks its current context, or that context's cluster or user")
	}
	server, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	if user.Exec != nil || user.AuthProvider != nil ||
		server.CertificateAuthority+user.ClientCertificate+user.ClientKey+user.TokenFile != "" {
		return nil, errors.New("the kubeconfig names a program or a file, which is refused")
	}
	return &rest.Config{
		Host:        server.Server,
		BearerToken: user.Token,
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: server.TLSServerName,
			CAData:     server.CertificateAuthorityData,
			CertData:   user.ClientCertificateData,
			KeyData:    user.ClientKeyData,
		},
	}, nil
}
