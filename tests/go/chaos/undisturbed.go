package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/history"
	"airfield.dev/tests/rig"
)

// keepInformers starts stock informers on every route, which last as long as ctx. None may get 410 or list again.
func (t *trio) keepInformers(ctx context.Context) (check, error) {
	routes := map[string]*rest.Config{"the hub": t.Config("hub"), "the Service": t.Direct(t.ServerAddress())}
	for _, replica := range t.service.Replicas {
		routes[replica.Name] = t.Direct(replica.Address)
	}
	routes["the hub, as a tenant"], routes["the Service, as a tenant"] = t.tenant.at(routes["the hub"]), t.tenant.at(routes["the Service"])
	record := &recording{began: time.Now()}
	for route, config := range routes {
		for _, streaming := range []bool{false, true} {
			seen := &history.Informer{Name: fmt.Sprintf("the informer on %s (streaming=%t)", route, streaming)}
			record.Informers = append(record.Informers, seen)
			planes := dynamic.NewForConfigOrDie(config).Resource(fleet.ControlPlanes).Namespace(t.project)
			observer := observer{record: record, seen: seen, planes: planes, streaming: streaming}
			// One that fails to start never catches up.
			go func() { _ = observer.run(ctx) }()
		}
	}
	// The second write is an event for each. An informer lists again if its watch ends at once with none.
	err := errors.Join(t.awaitInformers(ctx, record), t.awaitInformers(ctx, record))
	return func() error {
		if err := t.awaitInformers(ctx, record); err != nil {
			return err
		}
		record.Lock()
		defer record.Unlock()
		return undisturbed(&record.History)
	}, err
}

// awaitInformers writes, and waits until each has heard of it.
func (t *trio) awaitInformers(ctx context.Context, record *recording) error {
	written, err := t.write(ctx, planesOf(t.Config("hub"), t.project))
	if err != nil {
		return err
	}
	version := versionOf(written).ResourceVersion
	return fleet.Await(ctx, rig.Timeout, "the informers", func() error {
		record.Lock()
		defer record.Unlock()
		for _, informer := range record.Informers {
			if !slices.ContainsFunc(informer.Notifications, func(told history.Notification) bool { return told.ResourceVersion >= version }) {
				return fmt.Errorf("%s is behind", informer.Name)
			}
		}
		return nil
	})
}

func undisturbed(seen *history.History) (failures error) {
	for _, informer := range seen.Informers {
		expired := slices.ContainsFunc(informer.Streams, func(stream *history.Stream) bool { return stream.Expired != 0 })
		if expired || informer.Lists != 1 {
			failures = errors.Join(failures, fmt.Errorf("%s listed %d times, with %s", informer.Name, informer.Lists, describe(informer.Streams)))
		}
	}
	// No takeover is on record, so no version may be lost. Nor are the members' objects, so nothing can diverge.
	for _, violation := range history.Check(seen) {
		if violation.Rule != history.Divergence {
			return errors.Join(failures, fmt.Errorf("%s: %s", violation.Rule, violation.Detail))
		}
	}
	return failures
}
