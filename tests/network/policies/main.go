// Enforces NetworkPolicies on the lab's node with kube-network-policies, until it reads a line.
package main

import (
	"bufio"
	"context"
	"log"
	"os"
	"os/exec"
	"strings"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/kube-network-policies/pkg/networkpolicy"
)

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	client := kubernetes.NewForConfigOrDie(config)
	caches := informers.NewSharedInformerFactory(client, 0)
	core, policies := caches.Core().V1(), caches.Networking().V1().NetworkPolicies()
	// FailOpen, so that a test that kills this does not cut off the pods of the next one.
	settings := networkpolicy.Config{NodeName: "node-lab", QueueID: 100, FailOpen: true}
	// Turning NRI off makes the plugin crash. With this, it dials no container runtime.
	os.Setenv("NRI_PLUGIN_SOCKET", "none")
	plugin, err := networkpolicy.NewController(client, policies, core.Namespaces(), core.Pods(), nil, nil, nil, nil, settings)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = bufio.NewReader(os.Stdin).ReadString('\n')
		stop()
	}()
	caches.Start(ctx.Done())
	queue("-A")
	defer queue("-D")
	if err := plugin.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

// queue hands new connections to the plugin. Its own rule needs nftables' queue, which some kernels lack.
func queue(verb string) {
	rule := "-t mangle " + verb + " FORWARD -m conntrack --ctstate NEW -j NFQUEUE --queue-num 100 --queue-bypass"
	if output, err := exec.Command("iptables", strings.Fields(rule)...).CombinedOutput(); err != nil {
		log.Fatal(err, string(output))
	}
}
