package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/client-go/discovery"

	"airfield.dev/tests/fleet"
)

// Service stands in for a Kubernetes Service: it listens where the fleet's one server did,
// and passes each connection to a random ready replica.
type Service struct {
	Replicas []*Replica
	rig      *Rig
	listener net.Listener
}

// Replica is one `airfield serve`. Only one goroutine at a time may start, stop or signal it.
type Replica struct {
	Name, Address string
	rig           *Rig
	process       *exec.Cmd
	starts        int
	ready         atomic.Bool
}

// Replicate replaces the fleet's server with three replicas. Close puts it back.
func (r *Rig) Replicate(ctx context.Context) (*Service, error) {
	if err := r.Dev(ctx, "stop", "server"); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", r.ServerAddress())
	if err != nil {
		return nil, err
	}
	service := &Service{rig: r, listener: listener}
	for number := range 3 {
		replica := &Replica{Name: fmt.Sprint("replica-", number+1), rig: r}
		service.Replicas = append(service.Replicas, replica)
		if replica.Address, err = freeAddress(); err == nil {
			err = replica.Start(ctx)
		}
		if err != nil {
			return nil, errors.Join(err, service.Close())
		}
	}
	go service.accept()
	if err := r.AwaitMembers(ctx); err != nil {
		return nil, errors.Join(err, service.Close())
	}
	return service, nil
}

// freeAddress avoids the range of outgoing ports, one of which could take the address while its replica is down.
func freeAddress() (address string, err error) {
	for range 100 {
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10000+rand.IntN(10000))); err == nil {
			return listener.Addr().String(), listener.Close()
		}
	}
	return "", err
}

// Close stops the replicas and starts the fleet's own server again.
func (s *Service) Close() error {
	err := s.listener.Close()
	for _, replica := range s.Replicas {
		replica.Stop(syscall.SIGTERM)
	}
	return errors.Join(err, s.rig.Dev(context.Background(), "start", "server"))
}

func (s *Service) accept() {
	for {
		client, err := s.listener.Accept()
		if err != nil {
			return
		}
		go s.pass(client)
	}
}

func (s *Service) pass(client net.Conn) {
	defer client.Close()
	for _, index := range rand.Perm(len(s.Replicas)) {
		if !s.Replicas[index].ready.Load() {
			continue
		}
		server, err := net.Dial("tcp", s.Replicas[index].Address)
		if err != nil {
			continue
		}
		defer server.Close()
		var copying sync.WaitGroup
		for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
			copying.Add(1)
			go func() {
				defer copying.Done()
				// However one direction ends, its reader is told.
				_, _ = io.Copy(ends[0], ends[1])
				_ = ends[0].(*net.TCPConn).CloseWrite()
			}()
		}
		copying.Wait()
		return
	}
}

// IsUp tells whether the replica has started, and is neither stopped nor frozen.
func (r *Replica) IsUp() bool { return r.ready.Load() }

// Identity is new at each start, like a Pod's name.
func (r *Replica) Identity() string { return fmt.Sprint(r.Name, "-", r.starts) }

// Start returns once the replica is ready and gets connections.
func (r *Replica) Start(ctx context.Context) error {
	log, err := os.OpenFile(filepath.Join(r.rig.Dir, "logs", r.Name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	r.starts++
	process := exec.Command(r.rig.Binary, "serve",
		"--kubeconfig", filepath.Join(r.rig.Dir, "credentials", "server.kubeconfig"),
		"--tls-cert-file", r.rig.PKI("hub", "airfield-server.crt"), "--tls-private-key-file", r.rig.PKI("hub", "airfield-server.key"),
		"--listen", r.Address, "--advertise-address", r.Address, "--identity", r.Identity(),
		// As in the manifests, clients need time to leave their connections.
		"--shutdown-delay=1")
	process.Stdout, process.Stderr = log, log
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := process.Start(); err != nil {
		return err
	}
	r.process = process
	probe := discovery.NewDiscoveryClientForConfigOrDie(r.rig.Direct(r.Address)).RESTClient()
	err = fleet.Await(ctx, Timeout, r.Name, func() error {
		return probe.Get().AbsPath("/readyz").Timeout(5 * time.Second).MaxRetries(0).Do(ctx).Error()
	})
	r.ready.Store(err == nil)
	return err
}

// Stop sends a signal and waits for the replica's end.
func (r *Replica) Stop(signal syscall.Signal) {
	r.ready.Store(false)
	if r.process != nil {
		// It may have ended already, and a signal makes Wait fail.
		_, _ = r.process.Process.Signal(signal), r.process.Process.Signal(syscall.SIGCONT)
		_ = r.process.Wait()
		r.process = nil
	}
}

// Freeze suspends the replica. Its open connections stay.
func (r *Replica) Freeze() error {
	r.ready.Store(false)
	return send(r.process.Process.Pid, syscall.SIGSTOP)
}

// Thaw lets it go on.
func (r *Replica) Thaw() error {
	r.ready.Store(true)
	return r.process.Process.Signal(syscall.SIGCONT)
}
