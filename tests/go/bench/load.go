package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

var crds = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

const (
	memberPrefix = "/registry/core.airfield.dev/localcontrolplanes/"
	peerPrefix   = "/registry/fleet.airfield.dev/controlplanes/"
	// etcd takes at most 128 operations in a transaction.
	batchSize = 100
)

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, "* "+format+"\n", args...) }

func projectName(number int) string { return fmt.Sprintf("project-%05d", number) }
func planeName(number int) string   { return fmt.Sprintf("plane-%06d", number) }

// projectOf spreads the control planes evenly. Those added for the row "objects" leave the first project as it is.
func (o *options) projectOf(plane int) int {
	if plane >= o.planes {
		return 1 + plane%(o.projects-1)
	}
	return plane % o.projects
}

func (b *bench) memberOf(project int) string { return b.Members[project%len(b.Members)] }

func planesOf(project int) string {
	return fleetAPI + "/namespaces/" + projectName(project) + "/controlplanes"
}

func (b *bench) planePath(plane int) string {
	return planesOf(b.projectOf(plane)) + "/" + planeName(plane)
}

// onMember turns a path of the fleet API into that of the backing object.
func onMember(path string) string {
	return strings.NewReplacer(fleetAPI, coreAPI, "/controlplanes", "/localcontrolplanes").Replace(path)
}

// load makes whatever is missing, and leaves the managers stopped.
func (b *bench) load(ctx context.Context) error {
	if err := b.claimFolder(ctx); err != nil {
		return err
	}
	b.typical = b.findTypical()
	if err := errors.Join(b.installOnPeer(ctx), b.ensureProjects(ctx, b.projects), b.awaitNamespaces(ctx)); err != nil {
		return err
	}
	held, err := count(ctx, b.direct, allPlanes)
	if err != nil {
		return err
	}
	if held > b.planes {
		return fmt.Errorf("this fleet has %d control planes, as after the row objects; use another --dir", held)
	}
	if onPeer, err := count(ctx, b.peer, allPlanes); err == nil && held == b.planes && onPeer == b.planes {
		return b.awaitPeersCache(ctx)
	}
	if err := b.checkGenerator(ctx); err != nil {
		return err
	}
	progress("storing %d control planes on the members and on the peer", b.planes)
	if err := b.store(ctx, 0, b.planes, 1, true); err != nil {
		return err
	}
	if err := errors.Join(b.awaitPeersCache(ctx), awaitCount(ctx, b.direct, allPlanes, b.planes)); err != nil {
		return err
	}
	// The peer has sent a list by now, too.
	if _, err := b.direct.drain(ctx, allPlanes); err != nil {
		return err
	}
	b.afterStoring, err = b.residents()
	return err
}

// A count comes from etcd, and the peer's cache is well behind it. After a start, it refuses lists until it is filled.
func (b *bench) awaitPeersCache(ctx context.Context) error {
	return fleet.Await(ctx, rig.Timeout, "the peer's cache", func() error {
		if _, err := b.peer.drain(ctx, b.planePath(b.planes-1)+"?"+fromCache); err != nil {
			return err
		}
		_, err := b.peer.drain(ctx, allPlanes+"?"+fromCache)
		return err
	})
}

func (b *bench) setManagers(ctx context.Context, verb string) (err error) {
	for _, manager := range b.Managers {
		err = errors.Join(err, b.Dev(ctx, verb, manager))
	}
	return err
}

// installOnPeer gives the peer a CRD of the fleet's name, and the members' CRDs for the row "members".
func (b *bench) installOnPeer(ctx context.Context) error {
	list, err := b.Client(b.Members[0]).Resource(crds).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, crd := range list.Items {
		specs := map[string]any{crd.GetName(): crd.Object["spec"]}
		if crd.GetName() == fleet.LocalControlPlanes.GroupResource().String() {
			renamed := crd.DeepCopy().Object["spec"].(map[string]any)
			renamed["group"], renamed["names"] = fleet.API.Group, map[string]any{"kind": "ControlPlane", "plural": "controlplanes"}
			specs[fleet.ControlPlanes.GroupResource().String()] = renamed
		}
		for name, spec := range specs {
			object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
			object.SetGroupVersionKind(crd.GroupVersionKind())
			object.SetName(name)
			if _, err := b.Client(peerName).Resource(crds).Apply(ctx, name, object, metav1.ApplyOptions{FieldManager: "bench"}); err != nil {
				return err
			}
		}
	}
	return nil
}

// ensureProjects makes projects straight on the members, and waits for the hub's bindings. Each has one user who may
// view it. The hub's controller-manager is stopped meanwhile: it reads every ClusterRole again for each new one.
func (b *bench) ensureProjects(ctx context.Context, total int) (err error) {
	held, err := count(ctx, b.direct, fleetAPI+"/projects")
	if err != nil {
		return err
	}
	if err := b.Dev(ctx, "stop", "hub-controller-manager"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Dev(context.WithoutCancel(ctx), "start", "hub-controller-manager")) }()
	progress("making %d projects", max(total-held, 0))
	group, creating := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for number := range total {
		member := b.memberOf(number)
		project := fleet.Project(projectName(number), member)
		project.SetGroupVersionKind(fleet.Core.WithKind("LocalProject"))
		project.Object["spec"].(map[string]any)["access"] = []any{map[string]any{"kind": "User", "name": tenantOf(number), "role": "view"}}
		group.Go(func() error {
			body, err := project.MarshalJSON()
			if err == nil {
				_, err = b.members[number%len(b.members)].with("Content-Type", "application/json").read(creating, http.MethodPost, coreAPI+"/localprojects", body)
			}
			if refusal := (refusal{}); errors.As(err, &refusal) && refusal.code == http.StatusConflict {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return fleet.Await(ctx, 3*rig.Timeout, "the bindings", func() error {
		bindings, err := count(ctx, b.hub, "/apis/rbac.authorization.k8s.io/v1/rolebindings")
		if err == nil && bindings < total {
			fleet.Pause(ctx, 2*time.Second)
			return fmt.Errorf("there are %d", bindings)
		}
		return err
	})
}

// awaitNamespaces lets the managers make the namespaces of the projects that hold control planes, and stops them.
func (b *bench) awaitNamespaces(ctx context.Context) error {
	if err := b.setManagers(ctx, "start"); err != nil {
		return err
	}
	err := fleet.Await(ctx, rig.Timeout, "the projects", func() error {
		list, err := b.Client("hub").Resource(fleet.Projects).List(ctx, metav1.ListOptions{Limit: int64(b.projects)})
		if err == nil && slices.ContainsFunc(list.Items, func(project unstructured.Unstructured) bool { return !fleet.IsReady(&project) }) {
			return errors.New("some are not ready")
		}
		return err
	})
	return errors.Join(err, b.setManagers(ctx, "stop"))
}

// count asks for the size of a list that is unfiltered, or has at most one item.
func count(ctx context.Context, server endpoint, path string) (int, error) {
	separator := map[bool]string{false: "?", true: "&"}[strings.Contains(path, "?")]
	body, err := server.read(ctx, http.MethodGet, path+separator+"limit=1", nil)
	var page struct {
		Items    []struct{}
		Metadata struct{ RemainingItemCount int }
	}
	if err == nil {
		err = json.Unmarshal(body, &page)
	}
	return len(page.Items) + page.Metadata.RemainingItemCount, err
}

func awaitCount(ctx context.Context, server endpoint, path string, want int) error {
	return fleet.Await(ctx, 3*rig.Timeout, fmt.Sprint(want, " objects at ", server.base, path), func() error {
		got, err := count(ctx, server, path)
		if err == nil && got != want {
			return fmt.Errorf("there are %d", got)
		}
		return err
	})
}
