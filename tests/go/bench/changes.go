package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const revisionField = `"` + revisionKey + `":"`

// revisionIn finds the annotation that numbers the benchmark's changes. It returns nil for an object without one.
func revisionIn(object []byte) []byte {
	_, rest, _ := bytes.Cut(object, []byte(revisionField))
	revision, _, _ := bytes.Cut(rest, []byte(`"`))
	return revision
}

// watch opens a watch of changes from now on. The function that it returns reads that many events.
func (e endpoint) watch(ctx context.Context, path string) (func(events int, each func(event []byte)) error, error) {
	body, err := e.read(ctx, http.MethodGet, path+"?labelSelector=none&"+fromCache, nil)
	var list struct {
		Metadata struct{ ResourceVersion string }
	}
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return nil, err
	}
	response, err := e.open(ctx, http.MethodGet, path+"?watch=true&resourceVersion="+list.Metadata.ResourceVersion, nil)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { response.Body.Close() })
	lines := bufio.NewReaderSize(response.Body, 32<<10)
	return func(events int, each func([]byte)) error {
		for range events {
			event, err := lines.ReadSlice('\n')
			if err != nil || !bytes.Contains(event[:min(len(event), 40)], []byte("MODIFIED")) {
				return fmt.Errorf("the watch of %s gave %.300s (%v)", path, event, err)
			}
			each(event)
		}
		return nil
	}, nil
}

// change rewrites the typical control plane in the etcd of its member or the peer, 100 times a second.
// Going past the API keeps the cost of the write itself out of what is measured.
func (b *bench) change(ctx context.Context, cluster string, times int, sent func(number int)) error {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	object := b.makePlane(b.typical).object()
	for number := range times {
		b.changes++
		request := put(cluster, merged(object, tree{"metadata": tree{"annotations": tree{revisionKey: fmt.Sprint("c", b.changes)}}}))
		<-ticker.C
		sent(number)
		if err := b.Etcd(ctx, cluster, "kv/put", request, nil); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) delay(ctx context.Context) error {
	const changes = 300
	routes := []struct {
		name, path string
		server     endpoint
	}{{"member", onMember(allPlanes), b.members[0]}, {"hub", allPlanes, b.hub}}
	ctx, stop := context.WithTimeout(ctx, rig.Timeout)
	defer stop()
	var readers []func(int, func([]byte)) error
	for _, route := range routes {
		read, err := route.server.watch(ctx, route.path)
		if err != nil {
			return err
		}
		readers = append(readers, read)
	}
	samples := map[string][]float64{}
	for range b.rounds {
		var sent [changes]time.Time
		arrived := make([][]time.Time, len(routes))
		var group errgroup.Group
		for index, read := range readers {
			group.Go(func() error {
				return read(changes, func([]byte) { arrived[index] = append(arrived[index], time.Now()) })
			})
		}
		group.Go(func() error {
			return b.change(ctx, b.Members[0], changes, func(number int) { sent[number] = time.Now() })
		})
		if err := group.Wait(); err != nil {
			return err
		}
		for index, route := range routes {
			delays := make([]float64, changes)
			for number := range delays {
				delays[number] = milliseconds(arrived[index][number].Sub(sent[number]))
			}
			samples[route.name+", median"] = append(samples[route.name+", median"], quantile(delays, 0.5))
			samples[route.name+", p99"] = append(samples[route.name+", p99"], quantile(delays, 0.99))
		}
	}
	for _, target := range []struct {
		name  string
		limit float64
	}{{"median", 2}, {"p99", 10}} {
		of := func(route string) float64 {
			return summarize(route+", "+target.name, "ms", samples[route+", "+target.name])
		}
		atMost("hub - member, "+target.name, of("hub")-of("member"), target.limit, "ms")
	}
	return nil
}

func (b *bench) fanOut(ctx context.Context) error {
	const changes = 20
	ctx, stop := context.WithTimeout(ctx, 2*rig.Timeout)
	defer stop()
	path := planesOf(b.projectOf(b.typical))
	var byHub []float64
	side := func(name string, server endpoint, process, cluster string) contender {
		var readers []func(int, func([]byte)) error
		return contender{name, func(ctx context.Context) (float64, error) {
			for len(readers) < b.watchers {
				read, err := server.watch(ctx, path)
				if err != nil {
					return 0, err
				}
				readers = append(readers, read)
			}
			deliver := func() error {
				// Each event reaches every watcher before the next is made, so that none are sent together.
				for range changes {
					var group errgroup.Group
					for _, read := range readers {
						group.Go(func() error { return read(1, func([]byte) {}) })
					}
					if err := b.change(ctx, cluster, 1, func(int) {}); err != nil {
						return err
					}
					if err := group.Wait(); err != nil {
						return err
					}
				}
				return nil
			}
			var used time.Duration
			hub, err := b.cpuDuring("hub", func() (err error) {
				used, err = b.cpuDuring(process, deliver)
				return err
			})
			if cluster != peerName {
				byHub = append(byHub, milliseconds(hub)/changes)
			}
			return milliseconds(used) / changes, err
		}}
	}
	note("watchers", float64(b.watchers), "")
	used, err := b.race(ctx, "ms", side("airfield", b.hub, "server", b.Members[0]), side("peer", b.peer, peerName, peerName))
	if err != nil {
		return err
	}
	// The first round does not count.
	hub := summarize("the hub, to pass them on", "ms", byHub[1:])
	atLeast("peer / airfield", used["peer"]/used["airfield"], 5, "×")
	note("peer / (airfield + hub)", used["peer"]/(used["airfield"]+hub), "×")
	return nil
}

// update has every side change the same object, because the cost depends on its size.
func (b *bench) update(ctx context.Context) error {
	path := b.planePath(b.typical)
	object, err := b.members[0].read(ctx, http.MethodGet, onMember(path), nil)
	if err != nil {
		return err
	}
	updating := func(name string, server endpoint, path string) contender {
		server = server.with("Content-Type", "application/json")
		put := timing(name, 25, func(ctx context.Context) (err error) {
			b.changes++
			old := append([]byte(revisionField), revisionIn(object)...)
			object, err = server.read(ctx, http.MethodPut, path, bytes.Replace(object, old, fmt.Append(nil, revisionField, "u", b.changes), 1))
			return err
		})
		return contender{name, func(ctx context.Context) (float64, error) {
			written := revisionIn(object)
			if err := fleet.Await(ctx, rig.Timeout, "the last side's write", func() (err error) {
				if object, err = server.read(ctx, http.MethodGet, path, nil); err == nil && !bytes.Equal(revisionIn(object), written) {
					return fmt.Errorf("the revision is %s, not %s", revisionIn(object), written)
				}
				return err
			}); err != nil {
				return 0, err
			}
			return put.sample(ctx)
		}}
	}
	took, err := b.race(ctx, "ms",
		updating("hub", b.hub, path), updating("straight to Airfield", b.direct, path), updating("member", b.members[0], onMember(path)))
	if err == nil {
		atMost("hub - member", took["hub"]-took["member"], 3, "ms")
	}
	return err
}
