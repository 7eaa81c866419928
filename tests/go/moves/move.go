package moves

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

var errStuck = errors.New("a move did not end")

// move asks for the other member, calls meanwhile, and waits until the move is over and writes succeed again.
func (p *project) move(ctx context.Context, limit time.Duration, meanwhile func(*move) error) (move, error) {
	m := move{From: p.home, To: p.Members[0]}
	if m.To == m.From {
		m.To = p.Members[1]
	}
	// The hub refuses for a moment after a fault, and until the managers have published their target.
	if err := fleet.Await(ctx, rig.Timeout, "the hub to accept the move", func() error {
		if _, moving := p.seen.step(); moving && m.Began > 0 {
			return nil
		}
		m.Began = p.record.now()
		return p.setMember(ctx, m.To)
	}); err != nil {
		return m, err
	}
	if err := meanwhile(&m); err != nil {
		return m, err
	}
	var owner *unstructured.Unstructured
	err := fleet.Await(ctx, limit, "its end", func() (err error) {
		owner, err = p.settled(ctx)
		return err
	})
	if err == nil {
		err = p.awaitWrite(ctx, viaGateway)
	}
	if ctx.Err() != nil {
		return m, ctx.Err()
	}
	m.Ended = p.record.now()
	if err != nil {
		m.Stuck, err = err.Error(), errStuck
	} else if p.home = field(owner, "spec", "member"); p.home == m.From {
		m.Cancelled = true
		fmt.Printf("%7.1fs  cancelled: %v\n", m.Ended.Seconds(), condition(owner, "Moving")["message"])
	}
	p.record.with(func(h *history) { h.Moves = append(h.Moves, m) })
	return m, err
}

func (p *project) setMember(ctx context.Context, member string) error {
	patch := fmt.Appendf(nil, `{"spec":{"member":%q}}`, member)
	_, err := p.projects.Patch(ctx, p.name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// settled returns the hub's project once just one member has a copy, no move is recorded, and the hub agrees.
func (p *project) settled(ctx context.Context) (*unstructured.Unstructured, error) {
	if step, moving := p.seen.step(); moving {
		return nil, fmt.Errorf("it is at the step %s", steps[step])
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var holders []string
	for _, member := range p.Members {
		local, err := p.Client(member).Resource(fleet.LocalProjects).Get(ctx, p.name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, err
		case local.GetAnnotations()[moveAnnotation] != "":
			return nil, fmt.Errorf("%s still has the move", member)
		default:
			holders = append(holders, member)
		}
	}
	shown, err := p.projects.Get(ctx, p.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	member, record := field(shown, "spec", "member"), shown.GetAnnotations()[moveAnnotation]
	if len(holders) != 1 || holders[0] != member || record != "" {
		return nil, fmt.Errorf("the project is on %v, and the hub shows it on %s with the move %q", holders, member, record)
	}
	return shown, nil
}
