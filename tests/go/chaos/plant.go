package chaos

import (
	"fmt"
	"math/rand/v2"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"airfield.dev/tests/history"
)

// Faults planted between the server and the recording, to show that the checker finds them.
var plantable = []history.Rule{history.LostWrite, history.Gap, history.Reorder, history.FalseDeletion, history.ChangedVersion, history.FalseExpiry}

const plantEvery = 10

// plantInUpdate has some updates acknowledged but not stored.
func plantInUpdate(plant history.Rule) metav1.UpdateOptions {
	if plant == history.LostWrite && rand.IntN(plantEvery) == 0 {
		return metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
	}
	return metav1.UpdateOptions{}
}

// plantInAnswer gives what lists show a version far ahead.
func plantInAnswer(plant history.Rule, request history.Request) {
	if plant == history.ChangedVersion && request.Verb == history.List {
		request.Answer.ResourceVersion += 1 << 40
	}
}

// plantInResumption asks for a version that has long expired.
func plantInResumption(plant history.Rule, from int64) string {
	if plant == history.FalseExpiry {
		return "1"
	}
	return fmt.Sprint(from)
}

// plantInWatch drops, replays or falsifies some events.
func plantInWatch(plant history.Rule, source watch.Interface) watch.Interface {
	var modified int
	var previous watch.Event
	return watch.Filter(source, func(event watch.Event) (watch.Event, bool) {
		if event.Type != watch.Modified {
			return event, true
		}
		if modified++; modified%plantEvery != 0 {
			previous = event
			return event, true
		}
		switch plant {
		case history.Reorder:
			event = previous
		case history.FalseDeletion:
			event.Type = watch.Deleted
		}
		return event, plant != history.Gap
	})
}
