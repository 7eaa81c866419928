package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"k8s.io/client-go/rest"
)

// Etcd calls a method of the JSON gateway of a cluster's etcd, such as "kv/range".
func (r *Rig) Etcd(ctx context.Context, cluster, method string, request, response any) error {
	client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
		CAFile: r.PKI(cluster, "etcd-ca.crt"), CertFile: r.PKI(cluster, "etcd.crt"), KeyFile: r.PKI(cluster, "etcd.key"),
		NextProtos: []string{"http/1.1"},
	}})
	if err != nil {
		return err
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	url := fmt.Sprintf("https://127.0.0.1:%d/v3/%s", r.clusters[cluster].Etcd, method)
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := client.Do(post)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if body, err = io.ReadAll(reply.Body); err != nil || reply.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd of %s, %s: %s %s (%v)", cluster, method, reply.Status, body, err)
	}
	if response == nil {
		return nil
	}
	return json.Unmarshal(body, response)
}

// Compact discards all the history in a cluster's etcd.
func (r *Rig) Compact(ctx context.Context, cluster string) error {
	// A revision can be compacted only once, so this makes a new one.
	var written struct{ Header struct{ Revision string } }
	if err := r.Etcd(ctx, cluster, "kv/put", map[string]any{"key": []byte("/chaos")}, &written); err != nil {
		return err
	}
	return r.Etcd(ctx, cluster, "kv/compaction", map[string]any{"revision": written.Header.Revision, "physical": true}, nil)
}
