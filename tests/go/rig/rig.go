// Package rig controls the processes of a fleet that `airfield dev up` has started.
package rig

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"airfield.dev/tests/fleet"
)

// Timeout is how long anything may take on a busy machine.
const Timeout = 4 * time.Minute

// Rig is one fleet.
type Rig struct {
	Binary, Dir string
	// Members are the names of its members, and Managers those of their managers.
	Members, Managers []string
	serverPort        int
	clusters          map[string]cluster
}

type cluster struct {
	Etcd   int
	config *rest.Config
}

// Open parses the flags, among them those that name the fleet.
func Open(flags *flag.FlagSet, args []string) (*Rig, error) {
	rig := &Rig{}
	flags.StringVar(&rig.Binary, "airfield", "airfield", "the airfield binary")
	flags.StringVar(&rig.Dir, "dir", ".airfield", "the folder of a running dev fleet")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return rig, rig.read()
}

func (r *Rig) read() error {
	var state struct {
		Server   int
		Managers []int
		Clusters map[string]cluster
	}
	text, err := os.ReadFile(filepath.Join(r.Dir, "fleet.json"))
	if err == nil {
		err = json.Unmarshal(text, &state)
	}
	if err != nil {
		return fmt.Errorf("no fleet in %s: %w", r.Dir, err)
	}
	r.serverPort, r.clusters, r.Members, r.Managers = state.Server, state.Clusters, nil, nil
	for index := range state.Managers {
		r.Members = append(r.Members, fmt.Sprint("member-", index+1))
		r.Managers = append(r.Managers, fmt.Sprint("manager-", index+1))
	}
	for name, cluster := range r.clusters {
		if cluster.config, err = fleet.Config(r.Kubeconfig(name)); err != nil {
			return err
		}
		r.clusters[name] = cluster
	}
	return nil
}

// Dev runs `airfield dev` on the fleet.
func (r *Rig) Dev(ctx context.Context, args ...string) error {
	output, err := exec.CommandContext(ctx, r.Binary, append([]string{"dev", "--dir", r.Dir}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("dev %v: %w\n%s", args, err, output)
	}
	return nil
}

// AddCluster starts a plain cluster beside the fleet.
func (r *Rig) AddCluster(ctx context.Context, name string) error {
	if err := r.Dev(ctx, "cluster", name); err != nil {
		return err
	}
	return r.read()
}

// Pid returns the id of a process that `airfield dev status` lists as running.
func (r *Rig) Pid(name string) (int, error) {
	path := filepath.Join(r.Dir, "run", name+".pid")
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	// The process has its pid file as standard input, which tells it from one that has reused its id.
	file, fileErr := os.Stat(path)
	stdin, stdinErr := os.Stat(fmt.Sprintf("/proc/%d/fd/0", pid))
	if errors.Join(err, fileErr, stdinErr) != nil || !os.SameFile(file, stdin) {
		return 0, fmt.Errorf("%s is not running", name)
	}
	return pid, nil
}

// Signal sends a signal to such a process.
func (r *Rig) Signal(name string, signal syscall.Signal) error {
	pid, err := r.Pid(name)
	if err != nil {
		return err
	}
	return send(pid, signal)
}

// send returns from SIGSTOP only when every thread has stopped. Until then, one may still answer a request.
func send(pid int, signal syscall.Signal) error {
	if err := syscall.Kill(pid, signal); err != nil || signal != syscall.SIGSTOP {
		return err
	}
	return fleet.Await(context.Background(), Timeout, "a process to stop", func() error {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		for _, thread := range threads {
			if status, _ := os.ReadFile(thread); awake.Match(status) {
				return fmt.Errorf("%s has not stopped", thread)
			}
		}
		return err
	})
}

var awake = regexp.MustCompile(`State:\t[RSD]`)

// Kubeconfig is the path of an administrator's kubeconfig.
func (r *Rig) Kubeconfig(cluster string) string {
	return filepath.Join(r.Dir, cluster+".kubeconfig")
}

// PKI is the path of one of a cluster's certificates or keys.
func (r *Rig) PKI(cluster, file string) string {
	return filepath.Join(r.Dir, "clusters", cluster, "pki", file)
}

// Config reaches a cluster as its administrator.
func (r *Rig) Config(cluster string) *rest.Config {
	return rest.CopyConfig(r.clusters[cluster].config)
}

// Client is a dynamic client for Config.
func (r *Rig) Client(cluster string) *dynamic.DynamicClient {
	return dynamic.NewForConfigOrDie(r.Config(cluster))
}

// ServerAddress is where the hub sends requests for the fleet API.
func (r *Rig) ServerAddress() string {
	return fmt.Sprint("127.0.0.1:", r.serverPort)
}

// Direct reaches an Airfield server without the hub, as the hub's administrator.
func (r *Rig) Direct(address string) *rest.Config {
	config := r.Config("hub")
	config.Host = "https://" + address
	return config
}

// AwaitMembers waits until the hub shows every member of the fleet as Ready.
func (r *Rig) AwaitMembers(ctx context.Context) error {
	members := r.Client("hub").Resource(fleet.Members)
	return fleet.Await(ctx, Timeout, "the members", func() error {
		for _, name := range r.Members {
			member, err := members.Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if !fleet.IsReady(member) {
				return fmt.Errorf("%s has the status %v", name, member.Object["status"])
			}
		}
		return nil
	})
}
