package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

func (b *bench) manyObjects(ctx context.Context) error {
	measure := func(planes int) (medians, error) {
		fmt.Printf("  with %d control planes, straight from Airfield\n", planes)
		_, resident, err := b.footprint(ctx, planes)
		if err != nil {
			return nil, err
		}
		took, err := b.race(ctx, "ms",
			b.direct.getting("full list", allPlanes, 1),
			b.direct.getting("get", b.planePath(0), 200),
			b.direct.getting("one project's list", planesOf(0), 200),
			b.direct.getting("selector, same matches", allPlanes+"?"+onePercent, 50),
			b.direct.getting("selector, no matches", allPlanes+"?labelSelector=shard=none", 50),
			b.direct.getting("selector, 1% of all", allPlanes+"?labelSelector=shard=1", 50))
		if err == nil {
			took["memory"] = resident
			note("memory", resident, "MiB")
		}
		return took, err
	}
	few, err := measure(b.planes)
	if err != nil {
		return err
	}
	total := b.planes * b.factor
	if err := b.store(ctx, b.planes, total, batchSize, false); err != nil {
		return err
	}
	many, err := measure(total)
	if err != nil {
		return err
	}
	for _, name := range []string{"full list", "memory"} {
		atMost(name+" per object", many[name]/few[name]/float64(b.factor), 1.3, "×")
	}
	// A selector that looked at every object would grow with them, and most where it has nothing to send.
	atMost("selector, same matches", many["selector, same matches"]/few["selector, same matches"], 1.3, "×")
	for _, name := range []string{"selector, no matches", "selector, 1% of all", "get", "one project's list"} {
		note(name, many[name]/few[name], "×")
	}
	return nil
}

// standIns passes requests to the peer, which stores no backing objects. Each token sees another kube-system UID,
// and so another cluster.
func (b *bench) standIns() (http.Handler, error) {
	config := b.Config(peerName)
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	peer, err := url.Parse(config.Host)
	return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		token := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
		request.Header.Del("Authorization")
		proxy := httputil.NewSingleHostReverseProxy(peer)
		proxy.Transport, proxy.ErrorLog = transport, log.New(io.Discard, "", 0)
		if request.URL.Path == "/api/v1/namespaces/kube-system" {
			proxy.ModifyResponse = func(response *http.Response) error {
				defer response.Body.Close()
				body, err := io.ReadAll(response.Body)
				response.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(`"uid":"`), []byte(`"uid":"`+token), 1)))
				response.Header.Del("Content-Length")
				return err
			}
		}
		proxy.ServeHTTP(out, request)
	}), err
}

func (b *bench) memberCost(ctx context.Context) (err error) {
	_, before, err := b.footprint(ctx, b.planes)
	if err != nil {
		return err
	}
	handler, err := b.standIns()
	if err != nil {
		return err
	}
	server, err := b.serve(handler)
	if err != nil {
		return err
	}
	defer server.Close()
	defer server.CloseClientConnections()
	defer func() {
		secrets := b.Client("hub").Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).Namespace("airfield-system")
		cleaning := context.WithoutCancel(ctx)
		err = errors.Join(err, secrets.DeleteCollection(cleaning, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "stand-in"}), b.Dev(cleaning, "start", "server"))
	}()
	if err := errors.Join(b.Dev(ctx, "stop", "server"), b.registerStandIns(ctx, server.URL)); err != nil {
		return err
	}
	began := time.Now()
	if err := b.Dev(ctx, "start", "server"); err != nil {
		return err
	}
	if err := fleet.Await(ctx, rig.Timeout, "the members", func() error {
		list, err := b.Client("hub").Resource(fleet.Members).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		missing := b.manyMembers + len(b.Members)
		for _, member := range list.Items {
			if fleet.IsFollowed(&member) {
				missing--
			}
		}
		if missing > 0 {
			return fmt.Errorf("%d are not ready", missing)
		}
		return nil
	}); err != nil {
		return err
	}
	note(fmt.Sprint("to engage ", b.manyMembers, " more"), time.Since(began).Seconds(), "s")
	used, err := b.cpuDuring("server", func() error { fleet.Pause(ctx, 10*time.Second); return ctx.Err() })
	if err != nil {
		return err
	}
	note("the server's CPU, idle", 100*used.Seconds()/10, "% of a core")
	after, err := b.resident("server")
	atMost("memory per member", (after-before)/float64(b.manyMembers), 0.5, "MiB")
	return err
}

func (b *bench) registerStandIns(ctx context.Context, url string) error {
	authority, err := os.ReadFile(b.PKI("hub", "ca.crt"))
	if err != nil {
		return err
	}
	for number := range b.manyMembers {
		name := fmt.Sprintf("stand-in-%04d", number)
		kubeconfig, err := clientcmd.Write(api.Config{
			CurrentContext: name,
			Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
			Clusters:       map[string]*api.Cluster{name: {Server: url, CertificateAuthorityData: authority}},
			AuthInfos:      map[string]*api.AuthInfo{name: {Token: name}},
		})
		if err != nil {
			return err
		}
		secret, err := json.Marshal(map[string]any{
			"metadata": map[string]any{"name": name, "labels": map[string]string{"fleet.airfield.dev/kubeconfig": "true", "stand-in": ""}},
			"data":     map[string]any{"kubeconfig": kubeconfig},
		})
		if err == nil {
			_, err = b.hub.with("Content-Type", "application/json").read(ctx, http.MethodPost, "/api/v1/namespaces/airfield-system/secrets", secret)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const projectsPerTenant = 3

func tenantOf(project int) string { return fmt.Sprint("tenant-", project/projectsPerTenant) }

// asFrontProxy reaches the server as the hub does for a user, which leaves out the hub's own work.
func (b *bench) asFrontProxy(user string) (endpoint, error) {
	config := b.Direct(b.ServerAddress())
	config.CertData, config.KeyData = nil, nil
	config.CertFile, config.KeyFile = b.PKI("hub", "front-proxy-client.crt"), b.PKI("hub", "front-proxy-client.key")
	server, err := newEndpoint(config, b.http2)
	return server.with("X-Remote-User", user).with("X-Remote-Group", "system:authenticated"), err
}

func (b *bench) tenant(ctx context.Context) error {
	as := func(server endpoint) endpoint { return server.with("Impersonate-User", tenantOf(0)) }
	// A refusal makes the RBAC authorizer visit every ClusterRoleBinding. The peer has none for projects.
	refused := func(name string, server endpoint) contender {
		return timing(name, 50, func(ctx context.Context) error {
			_, err := as(server).drain(ctx, "/api/v1/nodes")
			if refusal := (refusal{}); errors.As(err, &refusal) && refusal.code == http.StatusForbidden {
				return nil
			}
			return fmt.Errorf("a tenant was not refused the nodes (%v)", err)
		})
	}
	straight, err := b.asFrontProxy(tenantOf(0))
	if err != nil {
		return err
	}
	var results []medians
	for _, total := range []int{b.projects, b.manyProjects} {
		if err := errors.Join(b.setManagers(ctx, "stop"), b.ensureProjects(ctx, total)); err != nil {
			return err
		}
		// The last project's bindings are the last to be made.
		if err := awaitCount(ctx, b.hub.with("Impersonate-User", tenantOf(total-1)), fleetAPI+"/projects?fieldSelector=metadata.name="+projectName(total-1), 1); err != nil {
			return err
		}
		present, err := count(ctx, b.hub, fleetAPI+"/projects")
		if err = errors.Join(err, awaitCount(ctx, as(b.hub), fleetAPI+"/projects", projectsPerTenant)); err != nil {
			return err
		}
		fmt.Printf("  with %d projects, of which the tenant has %d, through the hub\n", present, projectsPerTenant)
		took, err := b.race(ctx, "ms",
			as(b.hub).getting("its projects", fleetAPI+"/projects", 50),
			as(b.hub).getting("its control planes", allPlanes, 50),
			as(b.hub).getting("one of its projects", fleetAPI+"/projects/"+projectName(0), 50),
			b.hub.getting("an admin's get of that", fleetAPI+"/projects/"+projectName(0), 50),
			straight.getting("its projects, direct", fleetAPI+"/projects", 50),
			straight.getting("its control planes, direct", allPlanes, 50),
			refused("a refusal by the hub", b.hub),
			refused("a refusal by the peer", b.peer))
		if err != nil {
			return err
		}
		results = append(results, took)
	}
	for _, name := range []string{"its projects", "its control planes", "its projects, direct", "its control planes, direct", "a refusal by the hub"} {
		note(name+", growth", results[1][name]/results[0][name], "×")
	}
	return nil
}
