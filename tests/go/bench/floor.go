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

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// serve starts a server on loopback, with the certificate of the fleet's server.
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

// static answers every request with body.
func static(body []byte, encoding string) http.HandlerFunc {
	return func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		out.Header().Set("Content-Length", strconv.Itoa(len(body)))
		if encoding != "" {
			out.Header().Set("Content-Encoding", encoding)
		}
		// The client reports a short body.
		_, _ = out.Write(body)
	}
}

// withFloor serves body from memory, also as an API of the hub, while work runs. work gets the server's own URL, and
// the path of the body.
func (b *bench) withFloor(ctx context.Context, body []byte, encoding string, work func(url, path string) error) (err error) {
	const group = "floor.example.com"
	floorService, floorAPI := "v1."+group, "/apis/"+group+"/v1"
	routes := http.NewServeMux()
	routes.HandleFunc(floorAPI, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(out, `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"%s/v1","resources":[]}`, group)
	})
	routes.Handle(floorAPI+"/files", static(body, encoding))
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
			"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1, "caBundle": authority,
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
	return work(server.URL, floorAPI+"/files")
}
