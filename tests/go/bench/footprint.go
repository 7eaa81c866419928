package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

// restart stops the server, and returns how long it then takes to be ready and to hold every control plane. That
// includes taking the Lease and listing the members.
func (b *bench) restart(ctx context.Context, planes int) (time.Duration, error) {
	if err := b.Dev(ctx, "stop", "server"); err != nil {
		return 0, err
	}
	began := time.Now()
	// This returns later than the server is ready, because it also waits for the hub.
	starting, unfailed := errgroup.WithContext(ctx)
	starting.Go(func() error { return b.Dev(ctx, "start", "server") })
	for fleet.Pause(unfailed, 10*time.Millisecond) && time.Since(began) < rig.Timeout {
		if _, err := b.direct.drain(ctx, "/readyz"); err != nil {
			continue
		}
		if held, _ := count(ctx, b.direct, allPlanes); held == planes {
			return time.Since(began), starting.Wait()
		}
	}
	return 0, errors.Join(errors.New("the server did not become ready"), starting.Wait())
}

func (b *bench) coldStart(ctx context.Context) error {
	start := contender{"airfield", func(ctx context.Context) (float64, error) {
		took, err := b.restart(ctx, b.planes)
		return milliseconds(took), err
	}}
	listing := func(name, query string) contender {
		return timing(name, 1, func(ctx context.Context) error {
			var group errgroup.Group
			for _, member := range b.members {
				for _, resource := range []string{"localprojects", "localcontrolplanes", "localbootstrapconfigs"} {
					group.Go(func() error { _, err := member.drain(ctx, coreAPI+"/"+resource+query); return err })
				}
			}
			return group.Wait()
		})
	}
	took, err := b.race(ctx, "ms", start, listing("a consistent list", ""), listing("a list from caches", "?"+fromCache))
	for _, baseline := range []string{"a consistent list", "a list from caches"} {
		if err == nil {
			atMost("airfield / "+baseline, took["airfield"]/took[baseline], 1.2, "×")
		}
	}
	return err
}

// footprint returns the size of all objects as JSON, and the memory of a fresh server that has listed them, in MiB.
func (b *bench) footprint(ctx context.Context, planes int) (json, resident float64, err error) {
	if _, err := b.restart(ctx, planes); err != nil {
		return 0, 0, err
	}
	for _, path := range []string{allPlanes, fleetAPI + "/projects"} {
		size, err := b.direct.drain(ctx, path)
		if err != nil {
			return 0, 0, err
		}
		json += float64(size) / mebibyte
	}
	// The allocator returns what loading needed after a moment.
	fleet.Pause(ctx, 3*time.Second)
	resident, err = b.resident("server")
	return json, resident, err
}

// residents is the memory of both sides at one moment, in MiB.
type residents struct{ airfield, peer float64 }

func (b *bench) residents() (*residents, error) {
	airfield, err := b.resident("server")
	peer, peerErr := b.resident(peerName)
	return &residents{airfield, peer}, errors.Join(err, peerErr)
}

func (r *residents) judge(when string) {
	fmt.Println(" ", when)
	note("airfield", r.airfield, "MiB")
	note("peer", r.peer, "MiB")
	under("airfield / peer", r.airfield/r.peer, 0.1, "×")
}

func (b *bench) memory(ctx context.Context) error {
	if b.afterStoring != nil {
		b.afterStoring.judge("after the objects were written and listed")
	}
	now, err := b.residents()
	if err != nil {
		return err
	}
	now.judge("after the rows above (gzip restarts Airfield, and nothing the peer)")
	json, loaded, err := b.footprint(ctx, b.planes)
	if err != nil {
		return err
	}
	fmt.Println("  after a start and a list")
	note("the objects as JSON", json, "MiB, with the projects")
	note("airfield", loaded, "MiB")
	under("airfield / JSON", loaded/json, 2, "×")
	mapped, err := b.mapped("server")
	if err != nil {
		return err
	}
	note("of that, pages of the binary", mapped, "MiB")
	lists, listing := errgroup.WithContext(ctx)
	for range 20 {
		lists.Go(func() error { _, err := b.direct.drain(listing, allPlanes); return err })
	}
	peak := make(chan float64)
	go func() {
		highest := loaded
		for fleet.Pause(listing, 5*time.Millisecond) {
			// A server that has died fails the lists.
			now, _ := b.resident("server")
			highest = max(highest, now)
		}
		peak <- highest
	}()
	err = lists.Wait()
	atMost("20 lists at once add", 100*(<-peak/loaded-1), 20, "%")
	return err
}

var (
	writeCounter = regexp.MustCompile(`(?m)^apiserver_request_total\{.*,resource="(\w+)",.*verb="(POST|PUT|PATCH|APPLY|DELETE\w*)".*\} (\S+)$`)
	// Leases are allowed, and reviews store nothing.
	notAWrite = regexp.MustCompile(`^leases$|reviews$`)
)

// writes returns how many writes each cluster has served, by cluster, verb and resource.
func (b *bench) writes(ctx context.Context) (map[string]float64, error) {
	served := map[string]float64{}
	for index, cluster := range append([]endpoint{b.hub}, b.members...) {
		metrics, err := cluster.with("Accept", "text/plain").read(ctx, http.MethodGet, "/metrics", nil)
		if err != nil {
			return nil, err
		}
		counters := writeCounter.FindAllStringSubmatch(string(metrics), -1)
		if len(counters) == 0 {
			return nil, errors.New("/metrics counts no writes, not even of Leases")
		}
		for _, match := range counters {
			if count, err := strconv.ParseFloat(match[3], 64); err == nil && !notAWrite.MatchString(match[1]) {
				served[fmt.Sprint(append([]string{"hub"}, b.Members...)[index], " ", match[2], " ", match[1])] += count
			}
		}
	}
	return served, nil
}

func (b *bench) idleness(ctx context.Context) (err error) {
	if err := b.setManagers(ctx, "start"); err != nil {
		return err
	}
	// A manager may write to a control plane, so they are stored again.
	defer func() { err = errors.Join(err, b.setManagers(ctx, "stop"), b.store(ctx, 0, b.planes, 1, false)) }()
	var before map[string]float64
	if err := fleet.Await(ctx, 3*rig.Timeout, "the managers to settle", func() (err error) {
		earlier := before
		fleet.Pause(ctx, 5*time.Second)
		if before, err = b.writes(ctx); err == nil && !maps.Equal(earlier, before) {
			return errors.New("they still write")
		}
		return err
	}); err != nil {
		return err
	}
	var byManager time.Duration
	used, err := b.cpuDuring("server", func() (err error) {
		byManager, err = b.cpuDuring(b.Managers[0], func() error { fleet.Pause(ctx, b.idle); return ctx.Err() })
		return err
	})
	if err != nil {
		return err
	}
	after, err := b.writes(ctx)
	total := 0.0
	for _, what := range slices.Sorted(maps.Keys(after)) {
		if more := after[what] - before[what]; more > 0 {
			note(what, more, "")
			total += more
		}
	}
	atMost(fmt.Sprint("writes in ", b.idle), total, 0, "")
	atMost("the server's CPU", 100*used.Seconds()/b.idle.Seconds(), 1, "% of a core")
	atMost("a manager's CPU", 100*byManager.Seconds()/b.idle.Seconds(), 1, "% of a core")
	return err
}
