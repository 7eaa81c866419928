package moves

import (
	"context"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Real damage, to show that the checker finds it.
var plantable = []string{lostWrite, twoWriters}

// plantLostWrite deletes, without a record, an object that its writer has not deleted.
func (p *project) plantLostWrite(ctx context.Context) error {
	var name string
	p.record.with(func(h *history) {
		for _, write := range h.Writes {
			// Probes delete nothing.
			if write.Copy != viaGateway && write.Outcome == acknowledged {
				name = write.Name
				return
			}
		}
	})
	if name == "" {
		return errors.New("no write to lose")
	}
	return configMaps(p.inside).Delete(ctx, name, metav1.DeleteOptions{})
}

// plantTwoWriters restores the control plane beside itself, and probes the result as if it were the first copy.
func (p *project) plantTwoWriters(ctx context.Context) error {
	const twin, firstCopy = "twin", 1
	if err := awaitCondition(ctx, p.planes, planeName, "BackupStreaming"); err != nil {
		return err
	}
	config, err := p.createPlane(ctx, twin, map[string]any{"restoreFrom": p.name + "/" + planeName + "@latest"})
	if err != nil {
		return err
	}
	plane, err := p.localPlane(ctx, twin)
	if err != nil {
		return err
	}
	var probe sync.WaitGroup
	defer probe.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	probe.Go(func() { p.probe(ctx, config, p.folderOf(p.home, plane), firstCopy) })
	return p.awaitWrite(ctx, firstCopy)
}
