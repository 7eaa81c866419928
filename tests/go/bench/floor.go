package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const (
	floorService = "v1.floor.example.com"
	floorAPI     = "/apis/floor.example.com/v1"
	floorFile    = floorAPI + "/files"
)

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// serve starts an HTTP/1.1 server on loopback, with the certificate of the fleet's server.
func (b *bench) serve(handler http.Handler) (*httptest.Server, error) {
	certificate, err := tls.LoadX509KeyPair(b.PKI("hub", "airfield-server.crt"), b.PKI("hub", "airfield-server.key"))
	if err != nil {
		return nil, err
	}
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	return server, nil
}

// withFloor serves body from memory, also as an API of the hub, while work runs. work gets the server's own URL.
func (b *bench) withFloor(ctx context.Context, body []byte, encoding string, work func(url string) error) (err error) {
	routes := http.NewServeMux()
	routes.HandleFunc(floorAPI, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		fmt.Fprint(out, `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"floor.example.com/v1","resources":[]}`)
	})
	routes.HandleFunc(floorFile, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		out.Header().Set("Content-Length", strconv.Itoa(len(body)))
		if encoding != "" {
			out.Header().Set("Content-Encoding", encoding)
		}
		// The client reports a short body.
		_, _ = out.Write(body)
	})
	server, err := b.serve(routes)
	if err != nil {
		return err
	}
	defer server.Close()
	authority, err := os.ReadFile(b.PKI("hub", "ca.crt"))
	if err != nil {
		return err
	}
	registration := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1",
		"kind":       "APIService",
		"metadata":   map[string]any{"name": floorService},
		"spec": map[string]any{
			"group": "floor.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1, "caBundle": authority,
			"service": map[string]any{"namespace": "airfield-system", "name": "airfield-server", "port": server.Listener.Addr().(*net.TCPAddr).Port},
		},
	}}
	services := b.Client("hub").Resource(apiServices)
	if _, err := services.Apply(ctx, floorService, registration, metav1.ApplyOptions{FieldManager: "bench"}); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, services.Delete(context.WithoutCancel(ctx), floorService, metav1.DeleteOptions{}))
	}()
	if err := fleet.Await(ctx, rig.Timeout, "the floor", func() error { _, err := b.hub.drain(ctx, floorAPI); return err }); err != nil {
		return err
	}
	return work(server.URL)
}
