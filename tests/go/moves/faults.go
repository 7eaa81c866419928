package moves

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

// errNotNow is from a fault that has nothing to break at this step.
var errNotNow = errors.New("the fault does not apply now")

type fault struct {
	name   string
	inject func(context.Context, *move) error
	// heal is nil where Airfield must mend the damage itself.
	heal func(context.Context, *move) error
}

func (p *project) catalogue() []fault {
	away := targetFolder(p.Rig) + ".away"
	faults := []fault{
		p.killInFleet("the server", func(*move) string { return "server" }),
		{"hide the target",
			func(context.Context, *move) error { return os.Rename(targetFolder(p.Rig), away) },
			func(context.Context, *move) error { return os.Rename(away, targetFolder(p.Rig)) }},
		{"cancel", p.cancel, nil},
	}
	for _, side := range []struct {
		name   string
		member func(*move) string
	}{
		{"source", func(m *move) string { return m.From }},
		{"destination", func(m *move) string { return m.To }},
	} {
		faults = append(faults, p.killInFleet("the "+side.name+" member's kube-apiserver", side.member))
		for _, role := range []string{"manager", "gateway"} {
			faults = append(faults, p.killInFleet("the "+side.name+"'s "+role, func(m *move) string {
				return strings.Replace(side.member(m), "member", role, 1)
			}))
		}
		for _, component := range []string{"etcd", "operator", "kube-apiserver"} {
			faults = append(faults, fault{"kill the " + side.name + " copy's " + component,
				func(_ context.Context, m *move) error { return killInCopy(p.seen.folder(side.member(m)), component) }, nil})
		}
	}
	return faults
}

func (p *project) killInFleet(what string, process func(*move) string) fault {
	return fault{"kill " + what,
		func(_ context.Context, m *move) error { return p.Signal(process(m), syscall.SIGKILL) },
		func(ctx context.Context, m *move) error { return p.Dev(ctx, "start", process(m)) }}
}

func killInCopy(folder, component string) error {
	if folder == "" {
		return errNotNow
	}
	// A control plane's folder keeps its pid files as a fleet's does.
	processes := rig.Rig{Dir: folder}
	files, _ := os.ReadDir(filepath.Join(folder, "run"))
	for _, file := range files {
		name := strings.TrimSuffix(file.Name(), ".pid")
		// A name with a dot is a sidecar's.
		if strings.HasPrefix(name, component) && !strings.Contains(name, ".") && processes.Signal(name, syscall.SIGKILL) == nil {
			return nil
		}
	}
	return errNotNow
}

// cancel may lose the race with the switch, and then be refused.
func (p *project) cancel(ctx context.Context, m *move) error {
	if step, _ := p.seen.step(); step > switching {
		return errNotNow
	}
	if err := p.setMember(ctx, m.From); err != nil {
		fmt.Printf("%7.1fs  the cancel was refused: %v\n", p.record.now().Seconds(), err)
	}
	return nil
}

// dealer hands out faults like cards, so that all that can apply come up before any comes up again.
type dealer struct {
	*project
	random *rand.Rand
	deck   []fault
}

// strike inflicts one fault once the move has reached the step, and none if the move ends first.
func (d *dealer) strike(ctx context.Context, m *move, wanted int) error {
	lasts := time.Duration(1000+d.random.IntN(2000)) * time.Millisecond
	step, reached := d.awaitStep(ctx, wanted)
	if !reached {
		return ctx.Err()
	}
	// A fresh deck always has a fault that applies.
	for index := 0; ; index++ {
		if index == len(d.deck) {
			fresh := d.catalogue()
			d.random.Shuffle(len(fresh), func(a, b int) { fresh[a], fresh[b] = fresh[b], fresh[a] })
			d.deck = append(d.deck, fresh...)
		}
		fault := d.deck[index]
		err := fault.inject(ctx, m)
		if errors.Is(err, errNotNow) {
			continue
		}
		if err != nil {
			return fmt.Errorf("%s: %w", fault.name, err)
		}
		d.deck, m.Fault, m.Step = slices.Delete(d.deck, index, index+1), fault.name, steps[step]
		fmt.Printf("%7.1fs  at %s: %s\n", d.record.now().Seconds(), m.Step, m.Fault)
		if fault.heal == nil {
			return nil
		}
		fleet.Pause(ctx, lasts)
		// Even a run that is given up puts the target back.
		return fault.heal(context.WithoutCancel(ctx), m)
	}
}

// awaitStep returns a later step if the wanted one passed unseen.
func (d *dealer) awaitStep(ctx context.Context, wanted int) (step int, reached bool) {
	ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
	defer cancel()
	for began := false; ; {
		step, moving := d.seen.step()
		if step >= wanted {
			return step, true
		}
		if began && !moving || !fleet.Pause(ctx, 5*time.Millisecond) {
			return 0, false
		}
		began = began || moving
	}
}
