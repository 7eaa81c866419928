package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"airfield.dev/tests/fleet"
)

// hosts are several, because the gateway gives one control plane at most half of its connections.
var hosts = []string{"a.bench.test", "b.bench.test", "c.bench.test", "d.bench.test"}

const gatewayConfig = `gateway: {limits: {connections: %[1]d, connectionsPerControlPlane: %[1]d, newConnectionsPerSecond: 10000000}}`

const haproxyConfig = `global
  maxconn %d
defaults
  mode tcp
  timeout connect 5s
  timeout client 1h
  timeout server 1h
frontend tls
  bind %s
  tcp-request inspect-delay 10s
  tcp-request content accept if { req.ssl_hello_type 1 }
  use_backend planes if { req.ssl_sni -i %s }
backend planes
  server plane %s
`

const routeManifest = `---
{apiVersion: v1, kind: Namespace, metadata: {name: airfield-cp-%[1]d}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: airfield-route, namespace: airfield-cp-%[1]d, labels: {app.kubernetes.io/managed-by: airfield}}
data: {json: '{"host": %[2]q, "apiServer": %[3]q}'}
`

// server is the backend or a proxy.
type server struct {
	name, address string
	*exec.Cmd
}

func (s server) stop() {
	// It fails only if it has ended already.
	_ = s.Process.Kill()
	_ = s.Wait()
}

func (g *gatewayBench) addRoutes(ctx context.Context) error {
	var manifests strings.Builder
	for index, host := range append(hosts, replayHost) {
		fmt.Fprintf(&manifests, routeManifest, index, host, g.backend.address)
	}
	apply := exec.CommandContext(ctx, "kubectl", "--kubeconfig", g.kubeconfig, "apply", "-f", "-")
	apply.Stdin, apply.Stderr = strings.NewReader(manifests.String()), os.Stderr
	return apply.Run()
}

// start returns once a handshake with the backend succeeds through the new process.
func (g *gatewayBench) start(ctx context.Context, name string) (server, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return server{}, err
	}
	free.Close()
	s := server{name: name, address: free.Addr().String()}
	config, path := "", filepath.Join(g.dir, name+".config")
	switch name {
	case direct:
		s.Cmd = exec.CommandContext(ctx, os.Args[0], "bench-backend", "--listen", s.address)
	case airfield:
		config = fmt.Sprintf(gatewayConfig, 4*g.perProxy)
		s.Cmd = exec.CommandContext(ctx, g.airfield, "gateway", "--kubeconfig", g.kubeconfig, "--listen", s.address, "--config", path)
		s.Env = append(os.Environ(), "AIRFIELD_LOG=warn")
	case haproxy:
		config = fmt.Sprintf(haproxyConfig, g.perProxy+2*clients, s.address, strings.Join(append(hosts, replayHost), " "), g.backend.address)
		s.Cmd = exec.CommandContext(ctx, "haproxy", "-db", "-f", path)
	}
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return s, err
	}
	s.Stderr = os.Stderr
	if err := s.Start(); err != nil {
		return s, err
	}
	if err = fleet.Await(ctx, 30*time.Second, name, func() error { return handshake(s.address) }); err != nil {
		s.stop()
	}
	return s, err
}
