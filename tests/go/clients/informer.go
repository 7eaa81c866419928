package clients

import (
	"context"
	"encoding/json"
	"flag"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"airfield.dev/tests/fleet"
)

// Informer runs a stock informer until stdin closes, and prints each notification as a line of JSON.
// KUBE_FEATURE_WatchListClient chooses whether it uses streaming lists.
func Informer(ctx context.Context, flags *flag.FlagSet, args []string) error {
	resource := flags.String("resource", "controlplanes", "the resource to follow")
	selector := flags.String("selector", "", "a label selector")
	hub, err := parseTarget(flags, args)
	if err != nil {
		return err
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(
		dynamic.NewForConfigOrDie(hub.config), fleet.API.WithResource(*resource), hub.project, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = *selector },
	).Informer()
	out := json.NewEncoder(os.Stdout)
	report := func(change string, object any) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		// A closed stdout means that the test has ended, and stdin closes with it.
		_ = out.Encode(map[string]any{"type": change, "object": object})
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { report("ADDED", object) },
		UpdateFunc: func(_, object any) { report("MODIFIED", object) },
		DeleteFunc: func(object any) { report("DELETED", object) },
	})
	if err != nil {
		return err
	}
	informer.RunWithContext(fleet.UntilStdinCloses(ctx))
	return nil
}
