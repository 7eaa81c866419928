package moves

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	names "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const planeName = "main"

// project is the one that moves, with one control plane.
type project struct {
	*rig.Rig
	name string
	// home is the member that has it between moves.
	home     string
	projects dynamic.ResourceInterface
	planes   dynamic.ResourceInterface
	// inside is the kubeconfig from before the first move.
	inside *rest.Config
	record *recording
	seen   *tracker
}

func createProject(ctx context.Context, r *rig.Rig, planeSpec map[string]any) (p *project, err error) {
	name, hub := "moves-"+names.String(8), r.Client("hub")
	p = &project{
		Rig: r, name: name, home: r.Members[0],
		projects: hub.Resource(fleet.Projects), planes: hub.Resource(fleet.ControlPlanes).Namespace(name),
		record: &recording{history: history{Project: name}, began: time.Now()},
		seen:   &tracker{projects: map[string]*unstructured.Unstructured{}, folders: map[string]string{}},
	}
	if _, err := p.projects.Create(ctx, fleet.Project(name, p.home), metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	if err := awaitCondition(ctx, p.projects, name, "Ready"); err != nil {
		return nil, err
	}
	p.inside, err = p.createPlane(ctx, planeName, planeSpec)
	return p, err
}

// createPlane starts a lean Shared control plane and returns its kubeconfig.
func (p *project) createPlane(ctx context.Context, name string, extra map[string]any) (config *rest.Config, err error) {
	plane, off := fleet.ControlPlane(p.name, name), map[string]any{"enabled": false}
	spec := plane.Object["spec"].(map[string]any)
	maps.Copy(spec, map[string]any{"paused": false, "serviceType": "Shared", "controllerManager": off, "scheduler": off})
	maps.Copy(spec, extra)
	if _, err := p.planes.Create(ctx, plane, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	if err := awaitCondition(ctx, p.planes, name, "Ready"); err != nil {
		return nil, err
	}
	secrets := core.NewForConfigOrDie(p.Config(p.home)).Secrets(p.name)
	err = fleet.Await(ctx, rig.Timeout, "the kubeconfig of "+name, func() error {
		secret, err := secrets.Get(ctx, name+"-kubeconfig", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if config, err = clientcmd.RESTConfigFromKubeConfig(secret.Data["value"]); err == nil {
			config.QPS = -1
		}
		return err
	})
	return config, err
}

// discard frees the machine for whatever runs next on the fleet.
func (p *project) discard(ctx context.Context) error {
	return fleet.Await(ctx, rig.Timeout, "the deletion of "+p.name, func() error {
		err := p.projects.Delete(ctx, p.name, metav1.DeleteOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, errors.New("it still exists"))
	})
}

func awaitCondition(ctx context.Context, objects dynamic.ResourceInterface, name, kind string) error {
	return fleet.Await(ctx, rig.Timeout, name+" to be "+kind, func() error {
		object, err := objects.Get(ctx, name, metav1.GetOptions{})
		if err == nil && condition(object, kind)["status"] != "True" {
			return fmt.Errorf("it has %v", fleet.Conditions(object))
		}
		return err
	})
}

func condition(object *unstructured.Unstructured, kind string) map[string]any {
	all := fleet.Conditions(object)
	if index := slices.IndexFunc(all, func(one map[string]any) bool { return one["type"] == kind }); index >= 0 {
		return all[index]
	}
	return nil
}

func field(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

func (p *project) localPlane(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	return p.Client(p.home).Resource(fleet.LocalControlPlanes).Namespace(p.name).Get(ctx, name, metav1.GetOptions{})
}
