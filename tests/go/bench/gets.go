package bench

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// rate samples how many calls a second 16 clients make.
func rate(name string, call func(ctx context.Context, turn int) error) contender {
	return contender{name, func(ctx context.Context) (float64, error) {
		var group errgroup.Group
		var asked atomic.Int64
		began := time.Now()
		for range 16 {
			group.Go(func() (err error) {
				for err == nil && time.Since(began) < time.Second {
					err = call(ctx, int(asked.Add(1)))
				}
				return err
			})
		}
		err := group.Wait()
		return float64(asked.Load()) / time.Since(began).Seconds(), err
	}}
}

func (b *bench) gets(ctx context.Context) error {
	getting := func(name string, server endpoint, plane func(turn int) int) contender {
		return rate(name, func(ctx context.Context, turn int) error {
			_, err := server.drain(ctx, b.planePath(plane(turn))+"?"+fromCache)
			return err
		})
	}
	tenant, err := b.asFrontProxy(tenantOf(0))
	if err != nil {
		return err
	}
	object, err := b.direct.read(ctx, http.MethodGet, b.planePath(b.typical), nil)
	if err != nil {
		return err
	}
	server, err := b.serve(static(object, ""))
	if err != nil {
		return err
	}
	defer server.Close()
	floor := b.direct
	floor.base = server.URL
	every := func(turn int) int { return turn % b.planes }
	itsOwn := func(turn int) int { return turn * b.projects % b.planes / b.projects * b.projects }
	rates, err := b.race(ctx, "/s", getting("airfield", b.direct, every), getting("airfield, as a tenant", tenant, itsOwn),
		getting("peer", b.peer, every), getting("floor", floor, every))
	if err == nil {
		atLeast("airfield / peer", rates["airfield"]/rates["peer"], 10, "×")
		atLeast("as a tenant / peer", rates["airfield, as a tenant"]/rates["peer"], 5, "×")
		note("floor / peer", rates["floor"]/rates["peer"], "×  (this client and a Go server that only sends one object)")
	}
	return err
}
