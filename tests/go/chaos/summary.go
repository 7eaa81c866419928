package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"airfield.dev/tests/history"
)

const violationsShown = 20

func (r *run) summarize(faults []fault) {
	kinds, outcomes, takeovers := map[string]int{}, map[string]int{}, map[history.TakeoverKind]int{}
	for _, fault := range faults {
		kinds[fault.kind]++
	}
	for _, request := range r.record.Requests {
		outcomes[fmt.Sprint(request.Verb, " ", request.Outcome)]++
	}
	for _, takeover := range r.record.Takeovers {
		takeovers[takeover.Kind]++
	}
	var streams []*history.Stream
	var relists int
	for _, informer := range r.record.Informers {
		streams, relists = append(streams, informer.Streams...), relists+max(0, informer.Lists-1)
	}
	fmt.Printf("seed %d, %.0f s\nfaults: %d %v\n", r.seed, r.record.now().Seconds(), len(faults), kinds)
	fmt.Printf("failovers: %d, of which %d cold starts and %d unobserved\n",
		len(r.record.Takeovers), takeovers[history.Cold], takeovers[history.Unobserved])
	fmt.Printf("requests: %d %v\n", len(r.record.Requests), outcomes)
	fmt.Printf("informers: %d, with %d relists and %s\n", len(r.record.Informers), relists, describe(streams))
	fmt.Printf("resumed from acknowledged writes: %s\n", describe(r.record.Resumed))
}

func describe(streams []*history.Stream) string {
	var events, expired int
	for _, stream := range streams {
		events += len(stream.Events)
		if stream.Expired != 0 {
			expired++
		}
	}
	return fmt.Sprintf("%d events in %d watches, of which %d got 410", events, len(streams), expired)
}

func (r *run) judge(faults []fault) error {
	r.summarize(faults)
	violations := history.Check(&r.record.History)
	fmt.Println("violations:", len(violations))
	if len(violations) == 0 {
		return nil
	}
	shown := map[history.Rule]int{}
	for _, violation := range violations {
		if shown[violation.Rule]++; shown[violation.Rule] <= violationsShown {
			fmt.Printf("%s: %s\n", violation.Rule, violation.Detail)
		}
	}
	path := filepath.Join(r.Dir, "logs", "history.json")
	text, err := json.Marshal(r.record.History)
	if err == nil {
		err = os.WriteFile(path, text, 0o600)
	}
	return errors.Join(fmt.Errorf("violations %v; the history is in %s", shown, path), err)
}
