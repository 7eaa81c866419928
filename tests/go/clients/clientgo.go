package clients

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	applymetav1 "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/features"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"

	"airfield.dev/tests/fleet"
)

const timeout = 90 * time.Second

// The manager writes to the same objects, so conflicts can outlast client-go's default of five tries.
var persistent = wait.Backoff{Steps: 100, Duration: 20 * time.Millisecond}

// ClientGo checks each of client-go's generic clients in an empty project.
func ClientGo(ctx context.Context, flags *flag.FlagSet, args []string) error {
	hub, err := parseTarget(flags, args)
	if err != nil {
		return err
	}
	for _, check := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"discovery", hub.discovery},
		{"dynamic", hub.dynamic},
		{"RetryOnConflict", hub.conflict},
		{"pager", hub.pager},
		{"metadata", hub.metadata},
		{"scale", hub.scale},
		{"informers", hub.informers},
	} {
		if err := check.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", check.name, err)
		}
		fmt.Println("ok", check.name)
	}
	return nil
}

func (t target) planes() dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(t.config).Resource(fleet.ControlPlanes).Namespace(t.project)
}

// create makes a control plane whose label "check" is its name.
func (t target) create(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	plane := fleet.ControlPlane(t.project, name)
	plane.SetLabels(map[string]string{"check": name})
	return t.planes().Create(ctx, plane, metav1.CreateOptions{})
}

func (t target) discovery(ctx context.Context) error {
	for _, legacy := range []bool{false, true} {
		client := discovery.NewDiscoveryClientForConfigOrDie(t.config)
		client.UseLegacyDiscovery = legacy
		groups, err := restmapper.GetAPIGroupResources(client)
		if err != nil {
			return err
		}
		mapper := restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(groups), client, nil)
		for name, want := range map[string]string{
			"proj": "Project", "cp": "ControlPlane", "bootstrapconfig": "BootstrapConfig", "members": "Member",
		} {
			kind, err := mapper.KindFor(schema.GroupVersionResource{Resource: name})
			if err != nil || kind != fleet.API.WithKind(want) {
				return fmt.Errorf("legacy=%t: %s maps to %v (%v)", legacy, name, kind, err)
			}
		}
	}
	document, err := openapi3.NewRoot(discovery.NewDiscoveryClientForConfigOrDie(t.config).OpenAPIV3()).GVSpec(fleet.API)
	if err != nil {
		return err
	}
	if document.Paths.Paths["/apis/"+fleet.API.String()+"/namespaces/{namespace}/controlplanes/{name}"] == nil {
		return errors.New("OpenAPI v3 has no path for a control plane")
	}
	// This parses the hub's whole OpenAPI v2, into which the hub merges Airfield's some time after it is registered.
	return fleet.Await(ctx, timeout, "an extractor for control planes", func() error {
		client := discovery.NewDiscoveryClientForConfigOrDie(t.config)
		document, err := client.OpenAPISchema()
		if err != nil {
			return err
		}
		for _, definition := range document.GetDefinitions().GetAdditionalProperties() {
			if definition.GetName() == "dev.airfield.fleet.v1alpha1.ControlPlane" {
				extractor, err := applymetav1.NewUnstructuredExtractor(client)
				if err == nil {
					_, err = extractor.Extract(fleet.ControlPlane(t.project, "extracted"), "nobody")
				}
				return err
			}
		}
		return errors.New("OpenAPI v2 has no control planes")
	})
}

func (t target) dynamic(ctx context.Context) error {
	planes := t.planes()
	created, err := t.create(ctx, "dynamic")
	if err != nil {
		return err
	}
	if _, err := t.create(ctx, "dynamic"); !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("a second create gave %v", err)
	}
	wanted := fleet.ControlPlane(t.project, "dynamic")
	wanted.SetLabels(map[string]string{"check": "applied"})
	if _, err := planes.Apply(ctx, "dynamic", wanted, metav1.ApplyOptions{FieldManager: "other"}); !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		return fmt.Errorf("a conflicting apply gave %v", err)
	}
	if _, err := planes.Apply(ctx, "dynamic", wanted, metav1.ApplyOptions{FieldManager: "other", Force: true}); err != nil {
		return err
	}
	read, err := planes.Get(ctx, "dynamic", metav1.GetOptions{})
	if err != nil || read.GetUID() != created.GetUID() || read.GetLabels()["check"] != "applied" {
		return fmt.Errorf("read back %v (%v)", read, err)
	}
	if err := planes.Delete(ctx, "dynamic", *metav1.NewRVDeletionPrecondition(created.GetResourceVersion())); !apierrors.IsConflict(err) {
		return fmt.Errorf("a delete of an old version gave %v", err)
	}
	if err := planes.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "check=applied"}); err != nil {
		return err
	}
	return fleet.Await(ctx, timeout, "the deletion", func() error {
		if _, err := planes.Get(ctx, "dynamic", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("a get gave %v", err)
		}
		return nil
	})
}

func (t target) conflict(ctx context.Context) error {
	planes := t.planes()
	plane, err := t.create(ctx, "conflict")
	if err != nil {
		return err
	}
	if _, err := planes.Patch(ctx, "conflict", types.MergePatchType, []byte(`{"metadata":{"annotations":{"first":"kept"}}}`), metav1.PatchOptions{}); err != nil {
		return err
	}
	tries := 0
	err = retry.RetryOnConflict(persistent, func() (err error) {
		if tries++; tries > 1 {
			if plane, err = planes.Get(ctx, "conflict", metav1.GetOptions{}); err != nil {
				return err
			}
		}
		fleet.Annotate(plane, "second", "kept")
		plane, err = planes.Update(ctx, plane, metav1.UpdateOptions{})
		return err
	})
	if err != nil || tries < 2 || plane.GetAnnotations()["first"] != "kept" {
		return fmt.Errorf("after %d tries: %v (%v)", tries, plane, err)
	}
	return nil
}

func (t target) pager(ctx context.Context) error {
	want := []string{"page-a", "page-b", "page-c"}
	for _, name := range want {
		if _, err := t.create(ctx, name); err != nil {
			return err
		}
	}
	requests := 0
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		requests++
		return t.planes().List(ctx, options)
	})
	pages.PageSize = 2
	var got []string
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: "check in (page-a,page-b,page-c)"}, func(item runtime.Object) error {
		got = append(got, item.(metav1.Object).GetName())
		return nil
	})
	if err != nil || requests != 2 || !slices.Equal(got, want) {
		return fmt.Errorf("%d requests gave %v (%v)", requests, got, err)
	}
	return nil
}

func (t target) metadata(ctx context.Context) error {
	if _, err := t.create(ctx, "metadata"); err != nil {
		return err
	}
	planes := metadata.NewForConfigOrDie(t.config).Resource(fleet.ControlPlanes).Namespace(t.project)
	patched, err := planes.Patch(ctx, "metadata", types.MergePatchType, []byte(`{"metadata":{"labels":{"tier":"gold"}}}`), metav1.PatchOptions{})
	if err != nil || patched.Labels["tier"] != "gold" {
		return fmt.Errorf("patched %v (%v)", patched, err)
	}
	read, err := planes.Get(ctx, "metadata", metav1.GetOptions{})
	if err != nil || read.UID != patched.UID || read.Labels[fleet.MemberLabel] == "" {
		return fmt.Errorf("read %v (%v)", read, err)
	}
	list, err := planes.List(ctx, metav1.ListOptions{LabelSelector: "tier=gold"})
	if err != nil || len(list.Items) != 1 || list.Items[0].UID != patched.UID {
		return fmt.Errorf("listed %v (%v)", list, err)
	}
	return planes.Delete(ctx, "metadata", *metav1.NewPreconditionDeleteOptions(string(patched.UID)))
}

func (t target) scale(ctx context.Context) error {
	if _, err := t.create(ctx, "scale"); err != nil {
		return err
	}
	cached := memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(t.config))
	getter, err := scale.NewForConfig(rest.CopyConfig(t.config), restmapper.NewDeferredDiscoveryRESTMapper(cached),
		dynamic.LegacyAPIPathResolverFunc, scale.NewDiscoveryScaleKindResolver(cached))
	if err != nil {
		return err
	}
	scales, resource := getter.Scales(t.project), fleet.ControlPlanes.GroupResource()
	err = retry.RetryOnConflict(persistent, func() error {
		current, err := scales.Get(ctx, resource, "scale", metav1.GetOptions{})
		if err != nil {
			return err
		}
		current.Spec.Replicas += 2
		_, err = scales.Update(ctx, resource, current, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	patch := []byte(`[{"op":"test","path":"/spec/replicas","value":3},{"op":"replace","path":"/spec/replicas","value":5}]`)
	if _, err := scales.Patch(ctx, fleet.ControlPlanes, "scale", types.JSONPatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	plane, err := t.planes().Get(ctx, "scale", metav1.GetOptions{})
	if err != nil {
		return err
	}
	if replicas, _, _ := unstructured.NestedInt64(plane.Object, "spec", "replicas"); replicas != 5 {
		return fmt.Errorf("the object has %d replicas, not 5", replicas)
	}
	return nil
}

func (t target) informers(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if _, err := t.create(ctx, "before"); err != nil {
		return err
	}
	var lists atomic.Int32
	config := rest.CopyConfig(t.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return listCounter{next, &lists} })
	informers := []cache.SharedIndexInformer{
		dynamicinformer.NewFilteredDynamicInformer(dynamic.NewForConfigOrDie(config), fleet.ControlPlanes, t.project, 0, nil, nil).Informer(),
		metadatainformer.NewFilteredMetadataInformer(metadata.NewForConfigOrDie(config), fleet.ControlPlanes, t.project, 0, nil, nil).Informer(),
	}
	hold := func(name string, want bool) error {
		return fleet.Await(ctx, timeout, "the informers", func() error {
			for _, informer := range informers {
				object, has, _ := informer.GetStore().GetByKey(t.project + "/" + name)
				if has != want || !informer.HasSynced() {
					return fmt.Errorf("%s: cached=%t, synced=%t", name, has, informer.HasSynced())
				}
				if labelled, err := meta.Accessor(object); has && (err != nil || labelled.GetLabels()["check"] != name) {
					return fmt.Errorf("cached %v", object)
				}
			}
			return nil
		})
	}
	for _, informer := range informers {
		go informer.RunWithContext(ctx)
	}
	if err := hold("before", true); err != nil {
		return err
	}
	_, err := t.create(ctx, "after")
	if err = errors.Join(err, t.planes().Delete(ctx, "before", metav1.DeleteOptions{})); err != nil {
		return err
	}
	if err := errors.Join(hold("after", true), hold("before", false)); err != nil {
		return err
	}
	// An informer hides a broken stream by listing again, so the lists are counted.
	want := int32(len(informers))
	if features.FeatureGates().Enabled(features.WatchListClient) {
		want = 0
	}
	if lists.Load() != want {
		return fmt.Errorf("the informers listed %d times, not %d", lists.Load(), want)
	}
	return nil
}

type listCounter struct {
	next  http.RoundTripper
	lists *atomic.Int32
}

func (c listCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	if !request.URL.Query().Has("watch") {
		c.lists.Add(1)
	}
	return c.next.RoundTrip(request)
}
