package moves

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const violationsShown = 20

func describe(h *history, m move) string {
	return fmt.Sprintf("to %s: %.1f s in all, at most %.2f s without an acknowledged write",
		m.To, (m.Ended - m.Began).Seconds(), h.silence(m).Seconds())
}

func summarize(h *history) {
	var moved, cancelled, served, direct int
	var silences []time.Duration
	faults := map[string]int{}
	for _, m := range h.Moves {
		faults[m.Step]++
		if m.Cancelled {
			cancelled++
		} else if m.Stuck == "" {
			if moved++; m.Fault == "" {
				silences = append(silences, h.silence(m))
			}
		}
	}
	for _, write := range h.Writes {
		if write.Outcome == acknowledged {
			if served++; write.Copy != viaGateway {
				direct++
			}
		}
	}
	var byStep []string
	for _, step := range steps {
		byStep = append(byStep, fmt.Sprint(step, " ", faults[step]))
	}
	fmt.Printf("moves: %d, and %d cancelled\nfaults: %s\nacknowledged writes: %d, of which %d past the gateways\n",
		moved, cancelled, strings.Join(byStep, ", "), served, direct)
	if count := len(silences); count > 0 {
		slices.Sort(silences)
		fmt.Printf("without an acknowledged write, in %d moves with no fault: longest %.2f s, median %.2f s\n",
			count, silences[count-1].Seconds(), (silences[(count-1)/2]+silences[count/2]).Seconds()/2)
	}
}

// conclude checks the history, even of a run that failed. Only a project that passes is deleted.
func (p *project) conclude(ctx context.Context, failure error) error {
	violations, shown := check(&p.record.history), map[string]int{}
	fmt.Println("violations:", len(violations))
	for _, violation := range violations {
		if shown[violation.rule]++; shown[violation.rule] <= violationsShown {
			fmt.Printf("%s: %s\n", violation.rule, violation.detail)
		}
	}
	if len(violations) > 0 {
		failure = errors.Join(failure, fmt.Errorf("violations %v", shown))
	}
	if failure == nil {
		return p.discard(ctx)
	}
	path := filepath.Join(p.Dir, "logs", "history.json")
	text, err := json.Marshal(p.record.history)
	if err == nil {
		err = os.WriteFile(path, text, 0o600)
	}
	return errors.Join(fmt.Errorf("%w; the history is in %s", failure, path), err)
}
