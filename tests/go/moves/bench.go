package moves

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const (
	benchEvery = 50 * time.Millisecond
	benchLimit = time.Hour
	// Apart from the writer's objects, which are listed in full.
	ballastNamespace = metav1.NamespacePublic
	ballastLabel     = "ballast"
	objectsPerMiB    = 4
)

func bench(ctx context.Context, r *rig.Rig, sizes []int, count int) error {
	if err := raiseQuota(ctx, r, slices.Max(sizes)); err != nil {
		return err
	}
	if err := measureUploads(ctx, r); err != nil {
		return err
	}
	for _, mib := range sizes {
		p, err := createProject(ctx, r, nil)
		if err != nil {
			return err
		}
		if err := p.fill(ctx, mib); err != nil {
			return err
		}
		if err = p.measure(ctx, mib, count); err == nil {
			err = errors.Join(p.readFinal(ctx), p.checkBallast(ctx, mib))
		}
		if err := p.conclude(ctx, err); err != nil {
			return err
		}
	}
	return nil
}

// raiseQuota makes room in etcd, unless a manager has settings already.
func raiseQuota(ctx context.Context, r *rig.Rig, mib int) error {
	settings := fmt.Appendf(nil, "controlPlanes: {defaultArgs: {etcd: {quota-backend-bytes: '%d'}}}\n", (3*mib+2048)<<20)
	for _, manager := range r.Managers {
		path := filepath.Join(r.Dir, manager+".yaml")
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := errors.Join(os.WriteFile(path, settings, 0o600), r.Dev(ctx, "stop", manager), r.Dev(ctx, "start", manager)); err != nil {
			return err
		}
	}
	return r.AwaitMembers(ctx)
}

func (p *project) ballast() core.ConfigMapInterface {
	config := rest.CopyConfig(p.inside)
	config.ContentType = "application/vnd.kubernetes.protobuf"
	return core.NewForConfigOrDie(config).ConfigMaps(ballastNamespace)
}

// fill goes through the API, so that an API server that starts has to load the data, as it would a user's.
func (p *project) fill(ctx context.Context, mib int) error {
	objects := p.ballast()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for number := 0; number < mib*objectsPerMiB && ctx.Err() == nil; number++ {
		group.Go(func() error {
			data := make([]byte, 1<<20/objectsPerMiB)
			rand.Read(data)
			object := &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("ballast-", number), Labels: map[string]string{ballastLabel: ""}},
				BinaryData: map[string][]byte{"data": data},
			}
			return fleet.Await(ctx, rig.Timeout, object.Name, func() error {
				if _, err := objects.Create(ctx, object, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
					return err
				}
				return nil
			})
		})
	}
	return group.Wait()
}

func (p *project) checkBallast(ctx context.Context, mib int) error {
	objects, found := p.ballast(), 0
	for options := (metav1.ListOptions{LabelSelector: ballastLabel, Limit: 64}); ; {
		page, err := objects.List(ctx, options)
		if err != nil {
			return err
		}
		if found, options.Continue = found+len(page.Items), page.Continue; page.Continue == "" {
			break
		}
	}
	if found != mib*objectsPerMiB {
		return fmt.Errorf("%d of %d objects of the data arrived", found, mib*objectsPerMiB)
	}
	return nil
}

func (p *project) measure(ctx context.Context, mib, count int) error {
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p.track(ctx, &clients)
	clients.Go(func() { writer{p.record, configMaps(p.inside), viaGateway, benchEvery, keptLife}.run(ctx, always) })
	if err := p.awaitWrite(ctx, viaGateway); err != nil {
		return err
	}
	for number := range count {
		m, err := p.move(ctx, benchLimit, func(*move) error { return nil })
		if err != nil {
			return err
		}
		if m.Cancelled {
			return fmt.Errorf("with %d MiB, move %d was cancelled", mib, number+1)
		}
		p.record.with(func(h *history) { fmt.Printf("%d MiB, move %d %s\n", mib, number+1, describe(h, m)) })
	}
	return nil
}
