package clients

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"airfield.dev/tests/fleet"
)

const (
	finalizer     = "example.com/billing"
	conditionType = "Billed"
)

// Reconciler takes a control plane through its life under a controller-runtime controller.
func Reconciler(ctx context.Context, flags *flag.FlagSet, args []string) error {
	hub, err := parseTarget(flags, args)
	if err != nil {
		return err
	}
	log.SetLogger(klog.Background())
	controllers, err := manager.New(hub.config, manager.Options{
		Metrics: metrics.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{hub.project: {}}},
		Client:  client.Options{Cache: &client.CacheOptions{Unstructured: true}},
	})
	if err != nil {
		return err
	}
	billing := &billing{Client: controllers.GetClient()}
	if err := builder.ControllerManagedBy(controllers).For(fleet.ControlPlane("", "")).Complete(billing); err != nil {
		return err
	}
	user, err := client.New(hub.config, client.Options{})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return controllers.Start(ctx) })
	group.Go(func() error {
		defer stop()
		return live(ctx, user, billing, fleet.ControlPlane(hub.project, "reconciled"))
	})
	return group.Wait()
}

func live(ctx context.Context, user client.Client, billing *billing, plane *unstructured.Unstructured) error {
	key := client.ObjectKeyFromObject(plane)
	billed := func(generation int64) error {
		return fleet.Await(ctx, timeout, "the finalizer and the condition", func() error {
			if err := user.Get(ctx, key, plane); err != nil {
				return err
			}
			if !controllerutil.ContainsFinalizer(plane, finalizer) || billedGeneration(plane) != generation {
				return fmt.Errorf("generation %d is not billed: %v", generation, plane.Object)
			}
			return nil
		})
	}
	if err := user.Create(ctx, plane); err != nil {
		return err
	}
	if err := billed(1); err != nil {
		return err
	}
	before := plane.DeepCopy()
	if err := unstructured.SetNestedField(plane.Object, int64(2), "spec", "replicas"); err != nil {
		return err
	}
	if err := user.Patch(ctx, plane, client.MergeFrom(before)); err != nil {
		return err
	}
	if err := billed(2); err != nil {
		return err
	}
	if err := user.Delete(ctx, plane); err != nil {
		return err
	}
	return fleet.Await(ctx, timeout, "the deletion", func() error {
		if err := user.Get(ctx, key, plane); !apierrors.IsNotFound(err) {
			return fmt.Errorf("held by %v (%v)", plane.GetFinalizers(), err)
		}
		if !billing.finalized.Load() {
			return errors.New("it went without waiting for the finalizer")
		}
		return nil
	})
}

type billing struct {
	client.Client
	finalized atomic.Bool
}

func (b *billing) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	plane := fleet.ControlPlane("", "")
	err := b.Get(ctx, request.NamespacedName, plane)
	if err == nil {
		err = b.bill(ctx, plane)
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func (b *billing) bill(ctx context.Context, plane *unstructured.Unstructured) error {
	if plane.GetDeletionTimestamp() != nil {
		if !controllerutil.RemoveFinalizer(plane, finalizer) {
			return nil
		}
		b.finalized.Store(true)
		return b.Update(ctx, plane)
	}
	if controllerutil.AddFinalizer(plane, finalizer) {
		return b.Update(ctx, plane)
	}
	if billedGeneration(plane) == plane.GetGeneration() {
		return nil
	}
	kept := []any{map[string]any{
		"type": conditionType, "status": "True", "reason": "Counted", "message": "",
		"observedGeneration": plane.GetGeneration(), "lastTransitionTime": "2026-01-01T00:00:00Z",
	}}
	for _, condition := range fleet.Conditions(plane) {
		if condition["type"] != conditionType {
			kept = append(kept, condition)
		}
	}
	if err := unstructured.SetNestedSlice(plane.Object, kept, "status", "conditions"); err != nil {
		return err
	}
	return b.Status().Update(ctx, plane)
}

func billedGeneration(plane *unstructured.Unstructured) int64 {
	for _, condition := range fleet.Conditions(plane) {
		if condition["type"] == conditionType {
			generation, _ := condition["observedGeneration"].(int64)
			return generation
		}
	}
	return 0
}
