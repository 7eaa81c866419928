package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"airfield.dev/tests/fleet"
)

const (
	direct, airfield, haproxy = "direct", "airfield", "haproxy"
	// clients is how many connect at once.
	clients = 32
)

type gatewayBench struct {
	options
	airfield, kubeconfig, dir string
	duration                  time.Duration
	streams, connections      int
	// perProxy is how many connections one proxy is sure to hold within the limit of files.
	perProxy int
	backend  server
	// ways are the backend itself and the proxies.
	ways []server
}

// Gateway is `hack/bench-gateway`.
func Gateway(ctx context.Context, flags *flag.FlagSet, args []string) (err error) {
	g := &gatewayBench{}
	flags.StringVar(&g.airfield, "airfield", "", "the binary (set by the script)")
	flags.StringVar(&g.kubeconfig, "kubeconfig", "", "the cluster that holds the routes (set by the script)")
	flags.StringVar(&g.dir, "dir", "", "a folder for the proxies' settings (set by the script)")
	flags.IntVar(&g.rounds, "rounds", 7, "samples of each contender")
	flags.DurationVar(&g.duration, "duration", 2*time.Second, "the length of a sample")
	flags.IntVar(&g.streams, "streams", 8, "streams in the second row of throughput")
	flags.IntVar(&g.connections, "connections", 10000, "idle connections")
	if err := flags.Parse(args); err != nil {
		return err
	}
	const shortest = 100 * time.Millisecond
	if min(g.rounds, g.streams, g.connections) < 1 || g.duration < shortest {
		return fmt.Errorf("--rounds, --streams and --connections must be at least 1, and --duration at least %v", shortest)
	}
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	if needed := max(g.connections, 4*g.streams) + 1000; files.Max < uint64(needed) {
		return fmt.Errorf("this takes %d open files, but ulimit -Hn is %d: raise it, or lower --connections", needed, files.Max)
	}
	// A connection takes two files, and the gateway keeps some in reserve.
	g.perProxy = int(min(files.Max/4, uint64(max(g.connections, g.streams, 1000))))

	if g.backend, err = g.start(ctx, direct); err != nil {
		return err
	}
	defer g.backend.stop()
	if err := g.addRoutes(ctx); err != nil {
		return fmt.Errorf("adding routes: %w", err)
	}
	g.ways = []server{g.backend}
	for _, name := range []string{haproxy, airfield} {
		proxy, err := g.start(ctx, name)
		if err != nil {
			return err
		}
		defer proxy.stop()
		g.ways = append(g.ways, proxy)
	}
	hello, err := recordHello()
	if err != nil {
		return err
	}

	fmt.Printf("Client, proxy and backend share %d cores; medians of %d rounds of %v, with their range\n", runtime.NumCPU(), g.rounds, g.duration)
	for _, row := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Download, 1 stream", g.throughput(1)},
		{fmt.Sprintf("Download, %d streams", g.streams), g.throughput(g.streams)},
		{fmt.Sprintf("Connections with a full TLS handshake, %d at once", clients), g.connectionRate(handshake)},
		{fmt.Sprintf("Connections that replay a ClientHello and get one byte, %d at once", clients),
			g.connectionRate(func(address string) error { return replay(address, hello) })},
		{"A round trip of 64 bytes on an open connection", g.latency},
		{fmt.Sprintf("Resident memory for each of %d idle connections that have carried 64 KiB, without the kernel's", g.connections), g.idleMemory},
	} {
		fmt.Printf("\n%s\n", row.title)
		if err := row.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// raceTwo is a race whose samples have a second figure. It returns those unprinted.
func (g *gatewayBench) raceTwo(ctx context.Context, unit string, sample func(server) (float64, float64, error)) (medians, map[string][]float64, error) {
	var contenders []contender
	seconds := map[string][]float64{}
	for _, way := range g.ways {
		contenders = append(contenders, contender{way.name, func(context.Context) (float64, error) {
			first, second, err := sample(way)
			seconds[way.name] = append(seconds[way.name], second)
			return first, errors.Join(ctx.Err(), err)
		}})
	}
	firsts, err := g.race(ctx, unit, contenders...)
	for name := range seconds {
		// The first round does not count.
		seconds[name] = seconds[name][1:]
	}
	return firsts, seconds, err
}

// rate compares how much the workers get done in a second, and what that costs a proxy.
// A worker counts in steps, of which perUnit make a unit.
func (g *gatewayBench) rate(ctx context.Context, workers int, unit string, perUnit float64, work func(address string, end time.Time) (int64, error)) error {
	rates, costs, err := g.raceTwo(ctx, unit+"/s", func(way server) (float64, float64, error) {
		var done atomic.Int64
		began := time.Now()
		cpu, err := cpuDuring(way.Process.Pid, func() error {
			var group errgroup.Group
			for range workers {
				group.Go(func() error {
					steps, err := work(way.address, began.Add(g.duration))
					done.Add(steps)
					return err
				})
			}
			return group.Wait()
		})
		units := float64(done.Load()) / perUnit
		return units / time.Since(began).Seconds(), milliseconds(cpu) / units, err
	})
	if err != nil {
		return err
	}
	for _, name := range []string{haproxy, airfield} {
		summarize(name+"'s CPU", "ms/"+unit, costs[name])
	}
	atLeast("airfield / haproxy", rates[airfield]/rates[haproxy], 1, "×")
	return nil
}

func (g *gatewayBench) throughput(streams int) func(context.Context) error {
	return func(ctx context.Context) error {
		return g.rate(ctx, streams, "GiB", 1<<30, func(address string, end time.Time) (total int64, err error) {
			conn, err := connectTLS(address, hosts[0])
			if err != nil {
				return 0, err
			}
			defer conn.Close()
			buffer := make([]byte, 64<<10)
			for err = ask(conn, 1<<60); err == nil && time.Now().Before(end); total += int64(len(buffer)) {
				_, err = io.ReadFull(conn, buffer)
			}
			return total, err
		})
	}
}

func (g *gatewayBench) connectionRate(visit func(address string) error) func(context.Context) error {
	return func(ctx context.Context) error {
		return g.rate(ctx, clients, "connection", 1, func(address string, end time.Time) (count int64, err error) {
			for ; err == nil && time.Now().Before(end); count++ {
				err = visit(address)
			}
			return count, err
		})
	}
}

func (g *gatewayBench) latency(ctx context.Context) error {
	middle, tails, err := g.raceTwo(ctx, "ms, median", func(way server) (float64, float64, error) {
		conn, err := connectTLS(way.address, hosts[0])
		if err != nil {
			return 0, 0, err
		}
		defer conn.Close()
		if err := fetch(conn, 64); err != nil {
			return 0, 0, err
		}
		var times []float64
		for end := time.Now().Add(g.duration); err == nil && time.Now().Before(end); {
			began := time.Now()
			err = fetch(conn, 64)
			times = append(times, milliseconds(time.Since(began)))
		}
		return quantile(times, 0.5), quantile(times, 0.99), err
	})
	if err != nil {
		return err
	}
	tail := medians{}
	for _, way := range g.ways {
		tail[way.name] = summarize(way.name, "ms, p99", tails[way.name])
	}
	note("haproxy adds, median", middle[haproxy]-middle[direct], "ms")
	note("haproxy adds, p99", tail[haproxy]-tail[direct], "ms")
	under("airfield adds, median", middle[airfield]-middle[direct], 0.2, "ms")
	under("airfield adds, p99", tail[airfield]-tail[direct], 0.2, "ms")
	return nil
}

func (g *gatewayBench) idleMemory(ctx context.Context) error {
	processes := (g.connections + g.perProxy - 1) / g.perProxy
	fmt.Printf("  The growth of fresh processes. Within ulimit -Hn, it takes %d of each proxy to hold them.\n", processes)
	holding := func(name string) contender {
		return contender{name, func(ctx context.Context) (float64, error) { return g.hold(ctx, name, processes) }}
	}
	each, err := g.race(ctx, "KiB", holding(haproxy), holding(airfield))
	if err == nil {
		under("airfield", each[airfield], 32, "KiB")
	}
	return err
}

// hold returns the KiB that an idle connection takes. The proxies are new, because old ones reuse what they have freed.
func (g *gatewayBench) hold(ctx context.Context, name string, processes int) (float64, error) {
	var proxies []server
	for range processes {
		proxy, err := g.start(ctx, name)
		if err != nil {
			return 0, err
		}
		defer proxy.stop()
		proxies = append(proxies, proxy)
	}
	settled := func() (total float64, err error) {
		fleet.Pause(ctx, time.Second)
		for _, proxy := range proxies {
			size, failure := resident(proxy.Process.Pid)
			total, err = total+size, errors.Join(err, failure)
		}
		return total, err
	}
	conns := make([]net.Conn, g.connections)
	forAll := func(work func(index int) error) error {
		var group errgroup.Group
		group.SetLimit(clients)
		for index := range conns {
			group.Go(func() error { return work(index) })
		}
		return group.Wait()
	}
	before, err := settled()
	if err == nil {
		err = forAll(func(index int) (err error) {
			if conns[index], err = connectTLS(proxies[index%processes].address, hosts[index/processes%len(hosts)]); err != nil {
				return err
			}
			return fetch(conns[index], 64<<10)
		})
	}
	if err != nil {
		return 0, err
	}
	after, err := settled()
	// A proxy that had dropped connections would look small.
	alive := forAll(func(index int) error { return errors.Join(fetch(conns[index], 1), finish(conns[index])) })
	return (after - before) * 1024 / float64(g.connections), errors.Join(err, alive)
}
