package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	coordination "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const (
	leaseName        = "airfield-server"
	inSyncAnnotation = "fleet.airfield.dev/in-sync"
)

// lease is one state of the replicas' Lease.
type lease struct {
	// holder is empty once it is released.
	holder string
	// term changes whenever it is taken.
	term    string
	renewed time.Time
	inSync  struct {
		Ceiling  int64
		Holder   string
		Standbys []string
	}
}

func serverLeases(r *rig.Rig) leases.LeaseInterface {
	config := r.Config("hub")
	config.Wrap(withoutRetryAfter)
	return leases.NewForConfigOrDie(config).Leases("airfield-system")
}

func parseLease(object *coordination.Lease) (parsed lease, err error) {
	spec := object.Spec
	if spec.HolderIdentity != nil {
		parsed.holder = *spec.HolderIdentity
	}
	if spec.AcquireTime != nil && spec.RenewTime != nil {
		parsed.term, parsed.renewed = fmt.Sprint(spec.AcquireTime.UnixMicro()), spec.RenewTime.Time
	}
	if err := json.Unmarshal([]byte(object.Annotations[inSyncAnnotation]), &parsed.inSync); err != nil {
		return parsed, fmt.Errorf("the Lease's %s: %w", inSyncAnnotation, err)
	}
	return parsed, nil
}

func readLease(ctx context.Context, r *rig.Rig) (lease, error) {
	object, err := serverLeases(r).Get(ctx, leaseName, metav1.GetOptions{})
	if err != nil {
		return lease{}, err
	}
	return parseLease(object)
}

func isOf(id string, replica *rig.Replica) bool {
	identity, _, _ := strings.Cut(id, "/")
	return identity == replica.Identity()
}

func (l lease) hasStandby(replica *rig.Replica) bool {
	return slices.ContainsFunc(l.inSync.Standbys, func(id string) bool { return isOf(id, replica) })
}

// awaitRoles waits until one of the replicas that are up leads, and the others are in sync with it.
func awaitRoles(ctx context.Context, r *rig.Rig, service *rig.Service) (holder *rig.Replica, standbys []*rig.Replica, err error) {
	err = fleet.Await(ctx, rig.Timeout, "a holder and its standbys", func() error {
		holder, standbys = nil, nil
		lease, err := readLease(ctx, r)
		if err != nil {
			return err
		}
		for _, replica := range service.Replicas {
			var gauge string
			switch {
			case !replica.IsUp():
				continue
			case isOf(lease.holder, replica):
				holder, gauge = replica, "airfield_server_leading"
			case lease.hasStandby(replica):
				standbys, gauge = append(standbys, replica), "airfield_server_in_sync"
			default:
				return fmt.Errorf("%s is not on the Lease: %+v", replica.Name, lease)
			}
			if value, err := metric(ctx, r.Direct(replica.Address), gauge); err != nil || value != 1 {
				return fmt.Errorf("%s of %s is %v (%v)", gauge, replica.Name, value, err)
			}
		}
		if holder == nil {
			return fmt.Errorf("the Lease is held by %q", lease.holder)
		}
		return nil
	})
	return holder, standbys, err
}
