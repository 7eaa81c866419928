package bench

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	// replayHost gets one byte for its ClientHello, and no handshake.
	replayHost = "replay.bench.test"
	// replayAnswer differs from the first byte of a TLS alert, with which a proxy refuses.
	replayAnswer = '!'
	// patience ends a connection that hangs.
	patience = 10 * time.Minute
)

var zeros = make([]byte, 64<<10)

// Backend is the TLS server of `hack/bench-gateway`. It is a process of its own, so it has its own limit of files.
func Backend(ctx context.Context, flags *flag.FlagSet, args []string) error {
	address := flags.String("listen", "127.0.0.1:0", "where clients connect")
	if err := flags.Parse(args); err != nil {
		return err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", *address, &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName != replayHost {
				return nil, nil
			}
			// The client reports a missing byte.
			_, _ = hello.Conn.Write([]byte{replayAnswer})
			hello.Conn.Close()
			return nil, net.ErrClosed
		},
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		go answer(conn)
	}
}

// answer sends as many bytes as each request asks for. A request for none ends the connection.
func answer(conn net.Conn) {
	defer conn.Close()
	var left int64
	for binary.Read(conn, binary.BigEndian, &left) == nil && left > 0 {
		for left > 0 {
			sent, err := conn.Write(zeros[:min(left, int64(len(zeros)))])
			if err != nil {
				return
			}
			left -= int64(sent)
		}
	}
}

func connect(address string) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(patience))
}

// secure shakes hands with the first request. The backend's certificate is made up, so nothing vouches for it.
func secure(conn net.Conn, host string) net.Conn {
	return tls.Client(conn, &tls.Config{ServerName: host, InsecureSkipVerify: true})
}

func connectTLS(address, host string) (net.Conn, error) {
	conn, err := connect(address)
	return secure(conn, host), err
}

func ask(conn net.Conn, size int64) error { return binary.Write(conn, binary.BigEndian, size) }

func fetch(conn net.Conn, size int64) error {
	err := ask(conn, size)
	if err == nil {
		_, err = io.CopyN(io.Discard, conn, size)
	}
	return err
}

// finish lets the backend close first. TIME_WAIT then stays on the listening sides, and holds no ephemeral port.
func finish(conn net.Conn) error {
	defer conn.Close()
	if err := ask(conn, 0); err != nil {
		return err
	}
	// The end of TLS comes before the end of TCP.
	_, err := io.Copy(io.Discard, io.MultiReader(conn, conn.(*tls.Conn).NetConn()))
	return err
}

func handshake(address string) error {
	conn, err := connectTLS(address, hosts[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	return finish(conn)
}

func recordHello() ([]byte, error) {
	client, server := net.Pipe()
	defer server.Close()
	go ask(secure(client, replayHost), 0)
	hello := make([]byte, 16<<10)
	size, err := server.Read(hello)
	return hello[:size], err
}

func replay(address string, hello []byte) error {
	conn, err := connect(address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Write(hello); err != nil {
		return err
	}
	got, err := io.ReadAll(conn)
	if err == nil && string(got) != string(replayAnswer) {
		return fmt.Errorf("the answer %q is not the backend's", got)
	}
	return err
}
