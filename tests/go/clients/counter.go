package clients

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"airfield.dev/tests/fleet"
)

// Counter has many clients read, modify and write one control plane until stdin closes.
// Each write raises a shared total and the client's own count, so a lost update shows in one of them.
// It prints a line of JSON for each acknowledged write.
func Counter(ctx context.Context, flags *flag.FlagSet, args []string) error {
	name := flags.String("name", "counter", "the control plane, which must exist")
	clients := flags.Int("clients", 20, "how many clients write at once")
	hub, err := parseTarget(flags, args)
	if err != nil {
		return err
	}
	planes := dynamic.NewForConfigOrDie(hub.config).Resource(fleet.ControlPlanes).Namespace(hub.project)
	group, running := errgroup.WithContext(fleet.UntilStdinCloses(ctx))
	for client := range *clients {
		group.Go(func() error { return count(running, planes, *name, fmt.Sprint("client-", client)) })
	}
	return group.Wait()
}

func count(ctx context.Context, planes dynamic.ResourceInterface, name, client string) error {
	acknowledged := 0
	for ctx.Err() == nil {
		plane, err := planes.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("%s was told that the object is gone: %w", client, err)
		}
		if err == nil {
			if own := number(plane, client); own < acknowledged {
				return fmt.Errorf("%s wrote %d, then read %d", client, acknowledged, own)
			}
			for _, key := range []string{client, "total"} {
				fleet.Annotate(plane, key, strconv.Itoa(number(plane, key)+1))
			}
			plane, err = planes.Update(ctx, plane, metav1.UpdateOptions{})
		}
		if err != nil {
			fleet.Pause(ctx, 50*time.Millisecond)
			continue
		}
		acknowledged = number(plane, client)
		fmt.Printf("{\"client\":%q,\"own\":%d,\"total\":%d}\n", client, acknowledged, number(plane, "total"))
	}
	return nil
}

// number reads a counter. One that was never written is 0.
func number(object *unstructured.Unstructured, key string) int {
	value, _ := strconv.Atoi(object.GetAnnotations()[key])
	return value
}
