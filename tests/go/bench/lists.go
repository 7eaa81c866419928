package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

const asTable = "application/json;as=Table;v=v1;g=meta.k8s.io"

// listRace is one way to ask for a list.
type listRace struct {
	direct        bool
	query         string
	header, value string
	// merge adds the client that asks every member.
	merge bool
	// times is how many requests make a sample.
	times int
	// faster is the target against the peer, and nearFloor that against the floor, if there is one.
	faster, nearFloor float64
}

func (b *bench) listThroughHub(ctx context.Context) error {
	return b.list(ctx, listRace{merge: true, times: 1, faster: 8, nearFloor: 1.1})
}

func (b *bench) listDirect(ctx context.Context) error {
	return b.list(ctx, listRace{direct: true, times: 1, faster: 15, nearFloor: 1.5})
}

func (b *bench) listGzip(ctx context.Context) error {
	if err := b.list(ctx, listRace{header: "Accept-Encoding", value: "gzip", times: 1, faster: 5}); err != nil {
		return err
	}
	fmt.Println("  the first list after a start, with nothing compressed yet")
	getting := func(name string, server endpoint) contender {
		return server.with("Accept-Encoding", "gzip").getting(name, allPlanes+"?"+fromCache, 1)
	}
	first := contender{"airfield", func(ctx context.Context) (float64, error) {
		if _, err := b.restart(ctx, b.planes); err != nil {
			return 0, err
		}
		return getting("", b.hub).sample(ctx)
	}}
	took, err := b.race(ctx, "ms", first, getting("peer", b.peer))
	if err == nil {
		atLeast("peer / airfield", took["peer"]/took["airfield"], 8, "×")
	}
	return err
}

func (b *bench) listTable(ctx context.Context) error {
	return b.list(ctx, listRace{header: "Accept", value: asTable, times: 1, faster: 14})
}

func (b *bench) listSelected(ctx context.Context) error {
	return b.list(ctx, listRace{query: "&" + onePercent, merge: true, times: 9, faster: 7})
}

func (b *bench) list(ctx context.Context, race listRace) error {
	airfield, peer, path := b.hub, b.peer, allPlanes+"?"+fromCache+race.query
	if race.direct {
		airfield = b.direct
	}
	if race.header != "" {
		airfield, peer = airfield.with(race.header, race.value), peer.with(race.header, race.value)
	}
	response, err := airfield.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	peerSize, err := peer.drain(ctx, path)
	if err != nil {
		return err
	}
	note("size", float64(len(body))/1e6, fmt.Sprintf("MB  (the peer's: %.3f)", float64(peerSize)/1e6))
	contenders := []contender{airfield.getting("airfield", path, race.times), peer.getting("peer", path, race.times)}
	if race.merge {
		contenders = append(contenders, timing("merge", race.times, func(ctx context.Context) error { return b.merge(ctx, onMember(path)) }))
	}
	return b.withFloor(ctx, body, response.Header.Get("Content-Encoding"), func(url, file string) error {
		floor := airfield
		if race.direct {
			floor.base = url
		}
		took, err := b.race(ctx, "ms", append(contenders, floor.getting("floor", file, race.times))...)
		if err == nil {
			race.judge(took)
		}
		return err
	})
}

func (race listRace) judge(took medians) {
	atLeast("peer / airfield", took["peer"]/took["airfield"], race.faster, "×")
	if race.nearFloor > 0 {
		atMost("airfield / floor", took["airfield"]/took["floor"], race.nearFloor, "×")
	}
	note("peer / floor", took["peer"]/took["floor"], "×")
	if race.merge {
		note("merge / airfield", took["merge"]/took["airfield"], "×")
	}
}

// merge asks every member at once and joins their items, without decoding any.
func (b *bench) merge(ctx context.Context, path string) error {
	lists := make([]struct{ Items []json.RawMessage }, len(b.members))
	var group errgroup.Group
	for index, member := range b.members {
		group.Go(func() error {
			body, err := member.read(ctx, http.MethodGet, path, nil)
			if err != nil {
				return err
			}
			return json.Unmarshal(body, &lists[index])
		})
	}
	err := group.Wait()
	var items []json.RawMessage
	for _, list := range lists {
		items = slices.Concat(items, list.Items)
	}
	if err == nil && len(items) == 0 {
		return fmt.Errorf("no member has anything at %s", path)
	}
	return err
}

func (b *bench) listWithKubectl(ctx context.Context) error {
	kubectl := func(name, cluster string) contender {
		return timing(name, 1, func(ctx context.Context) error {
			cache := filepath.Join(b.Dir, "logs", "kubectl-cache")
			output, err := exec.CommandContext(ctx, "kubectl", "get", "controlplanes", "-A", "--kubeconfig", b.Kubeconfig(cluster), "--cache-dir", cache).Output()
			if rows := bytes.Count(output, []byte("\n")) - 1; err == nil && rows != b.planes {
				return fmt.Errorf("kubectl printed %d rows", rows)
			}
			return err
		})
	}
	took, err := b.race(ctx, "ms", kubectl("airfield", "hub"), kubectl("peer", peerName))
	if err == nil {
		note("peer / airfield", took["peer"]/took["airfield"], "×")
	}
	return err
}
