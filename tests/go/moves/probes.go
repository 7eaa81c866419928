package moves

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"airfield.dev/tests/fleet"
)

const probeEvery = 50 * time.Millisecond

func (p *project) folderOf(member string, plane *unstructured.Unstructured) string {
	return filepath.Join(p.Dir, "planes", member, field(plane, "status", "namespace"))
}

// probeCopies starts a writer for each copy of the control plane that ever appears on a member.
func (p *project) probeCopies(ctx context.Context, member string, group *sync.WaitGroup) {
	var known string
	follow(ctx, p.Client(member).Resource(fleet.LocalControlPlanes).Namespace(p.name), planeName, func(plane *unstructured.Unstructured) {
		if plane == nil || field(plane, "status", "namespace") == "" {
			return
		}
		name, folder := member+"/"+field(plane, "status", "namespace"), p.folderOf(member, plane)
		if name == known {
			return
		}
		known = name
		var number int
		p.record.with(func(h *history) { h.Copies = append(h.Copies, name); number = len(h.Copies) })
		p.seen.setFolder(member, folder)
		group.Go(func() { p.probe(ctx, p.inside, folder, number) })
	})
}

// probe writes to one copy past the gateways for as long as it has data, whatever its objects say.
func (p *project) probe(ctx context.Context, credentials *rest.Config, folder string, number int) {
	var ports struct{ Endpoint int }
	path := filepath.Join(folder, "ports.json")
	for {
		if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, &ports) == nil {
			break
		}
		if !fleet.Pause(ctx, probeEvery) {
			return
		}
	}
	config := rest.CopyConfig(credentials)
	config.Host = fmt.Sprint("https://127.0.0.1:", ports.Endpoint)
	// Once the folder is gone, a later copy may get its port.
	writer{p.record, configMaps(config), number, probeEvery, keptLife}.run(ctx, func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

// awaitProbe makes sure that the probes reach the copy that serves. Otherwise they could find no second writer.
func (p *project) awaitProbe(ctx context.Context) error {
	var number int
	if err := fleet.Await(ctx, time.Minute, "the copy on "+p.home, func() error {
		plane, err := p.localPlane(ctx, planeName)
		if err != nil {
			return err
		}
		name := p.home + "/" + field(plane, "status", "namespace")
		if p.record.with(func(h *history) { number = slices.Index(h.Copies, name) + 1 }); number == 0 {
			return fmt.Errorf("%s has no probe", name)
		}
		return nil
	}); err != nil {
		return err
	}
	return p.awaitWrite(ctx, number)
}
