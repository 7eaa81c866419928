package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// protocol is a version of HTTP, spelled as in a request.
type protocol string

const (
	http1 protocol = "HTTP/1.1"
	http2 protocol = "HTTP/2.0"
)

// setHTTP2 restarts the server with that setting. The file is then put back, so that a later run gets the default.
func (b *bench) setHTTP2(ctx context.Context, on bool) (restore func() error, err error) {
	file := filepath.Join(b.Dir, "server.yaml")
	before, err := os.ReadFile(file)
	restore = func() error { return os.WriteFile(file, before, 0o600) }
	if errors.Is(err, fs.ErrNotExist) {
		restore, err = func() error { return os.Remove(file) }, nil
	}
	var settings tree
	if err = errors.Join(err, yaml.Unmarshal(before, &settings)); err != nil {
		return nil, err
	}
	if err := os.WriteFile(file, encode(merged(settings, tree{"http2": on})), 0o600); err != nil {
		return nil, err
	}
	if err = b.Dev(ctx, "stop", "server"); err == nil {
		err = b.Dev(ctx, "start", "server")
	}
	if err != nil {
		return nil, errors.Join(err, restore())
	}
	return restore, nil
}

// findProtocol asks the server what it speaks with a client that offers both, as the hub does.
func (b *bench) findProtocol(ctx context.Context) error {
	config, err := rest.TLSConfigFor(b.Direct(b.ServerAddress()))
	if err != nil {
		return err
	}
	config.NextProtos = []string{"h2", "http/1.1"}
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", b.ServerAddress())
	if err != nil {
		return err
	}
	defer conn.Close()
	b.served = http1
	if conn.(*tls.Conn).ConnectionState().NegotiatedProtocol == "h2" {
		b.served = http2
	}
	if b.serveHTTP2 != nil && *b.serveHTTP2 != (b.served == http2) {
		return fmt.Errorf("the server speaks %s despite --serve-http2=%t", b.served, *b.serveHTTP2)
	}
	return nil
}

// protocolTo is what Airfield's answers travel over: to this client, or to the hub.
func (b *bench) protocolTo(direct bool) protocol {
	if direct && !b.http2 {
		return http1
	}
	return b.served
}
