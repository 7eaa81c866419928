// Package fleet holds what every driver needs to talk to a hub and its members.
package fleet

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// MemberLabel is the label that the hub adds to every object it serves.
const MemberLabel = "fleet.airfield.dev/member"

var (
	// API is what the hub serves.
	API = schema.GroupVersion{Group: "fleet.airfield.dev", Version: "v1alpha1"}
	// Core is what members store.
	Core = schema.GroupVersion{Group: "core.airfield.dev", Version: "v1alpha1"}

	Projects           = API.WithResource("projects")
	ControlPlanes      = API.WithResource("controlplanes")
	Members            = API.WithResource("members")
	LocalProjects      = Core.WithResource("localprojects")
	LocalControlPlanes = Core.WithResource("localcontrolplanes")
	Leases             = schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
)

// Config reads a kubeconfig and turns client-side throttling off.
func Config(path string) (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

// Project returns a project for the given member.
func Project(name, member string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": API.String(),
		"kind":       "Project",
		"metadata":   map[string]any{"name": name},
		"spec":       map[string]any{"member": member},
	}}
}

// ControlPlane returns a paused control plane, for which nothing is started.
func ControlPlane(project, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": API.String(),
		"kind":       "ControlPlane",
		"metadata":   map[string]any{"name": name, "namespace": project},
		"spec":       map[string]any{"version": "v1.34.3", "paused": true},
	}}
}

// Annotate sets one annotation and keeps the others.
func Annotate(object *unstructured.Unstructured, key, value string) {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	object.SetAnnotations(annotations)
}

// Conditions returns an object's status.conditions.
func Conditions(object *unstructured.Unstructured) (found []map[string]any) {
	list, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, condition := range list {
		found = append(found, condition.(map[string]any))
	}
	return found
}

// IsReady tells whether the condition Ready is True.
func IsReady(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(Conditions(object), func(condition map[string]any) bool {
		return condition["type"] == "Ready" && condition["status"] == "True"
	})
}

// IsFollowed tells whether the hub follows a Member, whether or not its manager runs.
func IsFollowed(member *unstructured.Unstructured) bool {
	return IsReady(member) || slices.ContainsFunc(Conditions(member), func(condition map[string]any) bool {
		reason, _ := condition["reason"].(string)
		return condition["type"] == "Ready" && strings.HasPrefix(reason, "Manager")
	})
}

// Await repeats check until it passes. At the deadline it returns the last failure.
func Await(ctx context.Context, limit time.Duration, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		if !Pause(ctx, 100*time.Millisecond) {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}

// Pause waits, and reports false if ctx ended first.
func Pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// UntilStdinCloses ends a command together with the test that started it.
func UntilStdinCloses(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return ctx
}
