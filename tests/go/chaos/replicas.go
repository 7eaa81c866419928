package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

// The control planes of the first project. The last project has a probe too.
const (
	probeName  = "probe"
	doomedName = "doomed"
	// Nobody writes to these but to try a precondition.
	adminsName  = "admins"
	tenantsName = "tenants"
)

// trio is three replicas, and what the scenarios read and write through them.
type trio struct {
	*rig.Rig
	service *rig.Service
	// project is on the first member, and elsewhere on the last.
	project, elsewhere string
	// The newcomer has a tenant's rights, and makes no request until the hub's scenario.
	tenant, newcomer user
	writes           int
	// watchesOfOne is how many watches the first member had while there was one replica.
	watchesOfOne float64
}

// Replicas checks, one event at a time, that three replicas act as one server.
func Replicas(ctx context.Context, flags *flag.FlagSet, args []string) error {
	r, err := rig.Open(flags, args)
	if err != nil {
		return err
	}
	prepareInformers()
	return runScenarios(ctx, r)
}

func runScenarios(ctx context.Context, r *rig.Rig) (err error) {
	t := &trio{Rig: r}
	// The garbage collector starts to watch a new kind at a time of its own, which would spoil the count of watches.
	controllers := r.Members[0] + "-controller-manager"
	if err := r.Dev(ctx, "stop", controllers); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Dev(context.WithoutCancel(ctx), "start", controllers)) }()
	if err := t.prepare(ctx); err != nil {
		return err
	}
	if t.service, err = r.Replicate(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.service.Close()) }()
	for _, scenario := range []struct {
		name string
		run  func(ctx context.Context, holder *rig.Replica, standbys []*rig.Replica) error
	}{
		{"standbys serve reads, and a member is watched once", t.serving},
		{"a frozen standby leaves the set and serves nothing old", t.frozenStandby},
		{"a frozen holder serves nothing old", t.frozenHolder},
		// Decisions are cached only briefly just after a start, so this comes before any restart.
		{"reads of old data go on without the hub", t.frozenHub},
		{"a rolling update goes unnoticed", t.rolling},
		{"new replicas inherit a silent member's objects", t.inherited},
		{"a crash loses no write and changes no version", t.crash},
		{"a holder from outside the set shows no deleted object", t.missedDeletion},
	} {
		began := time.Now()
		limited, cancel := context.WithTimeout(ctx, rig.Timeout)
		holder, standbys, err := t.settle(limited)
		if err == nil {
			err = scenario.run(limited, holder, standbys)
		}
		cancel()
		if err != nil {
			return fmt.Errorf("%s: %w", scenario.name, err)
		}
		fmt.Printf("ok %s (%.1f s)\n", scenario.name, time.Since(began).Seconds())
	}
	return nil
}

func (t *trio) prepare(ctx context.Context) error {
	projects, err := createProjects(ctx, t.Rig)
	if err != nil {
		return err
	}
	if len(projects) < 2 {
		return errors.New("the scenarios need two members")
	}
	t.project, t.elsewhere = projects[0], projects[len(projects)-1]
	for project, names := range map[string][]string{t.project: {probeName, doomedName, adminsName, tenantsName}, t.elsewhere: {probeName}} {
		for _, name := range names {
			if _, err := planesOf(t.Config("hub"), project).Create(ctx, fleet.ControlPlane(project, name), metav1.CreateOptions{}); err != nil {
				return err
			}
		}
	}
	if t.tenant, err = newTenant(ctx, t.Rig, "tenant", t.project); err != nil {
		return err
	}
	if t.newcomer, err = newTenant(ctx, t.Rig, "newcomer", t.project); err != nil {
		return err
	}
	return t.countWatchesOfOne(ctx)
}

// settle waits until nothing is left of the scenario before.
func (t *trio) settle(ctx context.Context) (holder *rig.Replica, standbys []*rig.Replica, err error) {
	err = fleet.Await(ctx, rig.Timeout, "a write", func() error {
		_, err := t.write(ctx, planesOf(t.Config("hub"), t.project))
		return err
	})
	if err = errors.Join(err, t.AwaitMembers(ctx)); err != nil {
		return nil, nil, err
	}
	return t.roles(ctx)
}

func (t *trio) roles(ctx context.Context) (holder *rig.Replica, standbys []*rig.Replica, err error) {
	return awaitRoles(ctx, t.Rig, t.service)
}
