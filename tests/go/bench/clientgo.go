package bench

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

// stockClient is client-go as it comes, with HTTP/2, gzip and decoding, but without its rate limit.
type stockClient struct {
	*dynamic.DynamicClient
	// lists counts the requests for a list, which an informer that is sent a stream does not make.
	lists atomic.Int64
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	return send(request)
}

func (b *bench) stockClient(cluster string) *stockClient {
	client, config := &stockClient{}, b.Config(cluster)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.URL.Path == allPlanes && !request.URL.Query().Has("watch") {
				client.lists.Add(1)
			}
			return next.RoundTrip(request)
		})
	})
	client.DynamicClient = dynamic.NewForConfigOrDie(config)
	return client
}

// raceClients compares the hub with the peer. Each sample starts without the garbage of the one before.
func (b *bench) raceClients(ctx context.Context, unit string, side func(name string, client *stockClient) contender) (medians, error) {
	defer debug.FreeOSMemory()
	tidy := func(name, cluster string) contender {
		inner := side(name, b.stockClient(cluster))
		return contender{name, func(ctx context.Context) (float64, error) {
			runtime.GC()
			return inner.sample(ctx)
		}}
	}
	return b.race(ctx, unit, tidy("airfield", "hub"), tidy("peer", peerName))
}

func (b *bench) expectAll(got int) error {
	if got != b.planes {
		return fmt.Errorf("the client has %d of %d control planes", got, b.planes)
	}
	return nil
}

func (b *bench) clientList(ctx context.Context) error {
	took, err := b.raceClients(ctx, "ms", func(name string, client *stockClient) contender {
		return timing(name, 1, func(ctx context.Context) error {
			list, err := client.Resource(fleet.ControlPlanes).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
			if err != nil {
				return err
			}
			return b.expectAll(len(list.Items))
		})
	})
	if err == nil {
		note("peer / airfield", took["peer"]/took["airfield"], "×")
	}
	return err
}

func (b *bench) clientInformer(ctx context.Context) error {
	clients := map[string]*stockClient{}
	took, err := b.raceClients(ctx, "ms", func(name string, client *stockClient) contender {
		clients[name] = client
		return contender{name, func(ctx context.Context) (float64, error) {
			factory := dynamicinformer.NewDynamicSharedInformerFactory(client, 0)
			defer factory.Shutdown()
			ctx, stop := context.WithTimeout(ctx, rig.Timeout)
			defer stop()
			informer := factory.ForResource(fleet.ControlPlanes).Informer()
			began := time.Now()
			factory.Start(ctx.Done())
			// WaitForCacheSync would look only every 100 ms.
			for !informer.HasSynced() {
				if !fleet.Pause(ctx, 2*time.Millisecond) {
					return 0, fmt.Errorf("the informer did not sync: %w", ctx.Err())
				}
			}
			return milliseconds(time.Since(began)), b.expectAll(len(informer.GetStore().ListKeys()))
		}}
	})
	if err != nil {
		return err
	}
	note("peer / airfield", took["peer"]/took["airfield"], "×")
	for _, name := range []string{"airfield", "peer"} {
		note(name+", lists for a sync", float64(clients[name].lists.Load())/float64(b.rounds+1), " (0: a watch streamed the objects)")
	}
	return nil
}

func (b *bench) clientGets(ctx context.Context) error {
	rates, err := b.raceClients(ctx, "/s", func(name string, client *stockClient) contender {
		return rate(name, func(ctx context.Context, turn int) error {
			plane := turn % b.planes
			planes := client.Resource(fleet.ControlPlanes).Namespace(projectName(b.projectOf(plane)))
			_, err := planes.Get(ctx, planeName(plane), metav1.GetOptions{ResourceVersion: "0"})
			return err
		})
	})
	if err == nil {
		note("airfield / peer", rates["airfield"]/rates["peer"], "×")
	}
	return err
}
