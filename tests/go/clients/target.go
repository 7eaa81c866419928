// Package clients drives the fleet API with stock client-go and controller-runtime.
package clients

import (
	"errors"
	"flag"

	"k8s.io/client-go/rest"

	"airfield.dev/tests/fleet"
)

// target is the hub, and the project to work in.
type target struct {
	config  *rest.Config
	project string
}

func parseTarget(flags *flag.FlagSet, args []string) (target, error) {
	kubeconfig := flags.String("kubeconfig", "", "the hub's kubeconfig")
	project := flags.String("project", "", "the project to work in")
	if err := flags.Parse(args); err != nil {
		return target{}, err
	}
	if *kubeconfig == "" {
		return target{}, errors.New("--kubeconfig is required")
	}
	config, err := fleet.Config(*kubeconfig)
	return target{config, *project}, err
}
