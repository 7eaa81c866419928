package chaos

import (
	"math/rand/v2"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"airfield.dev/tests/history"
)

// Faults planted between the server and the recording, to show that the checker finds them.
var plantable = []history.Rule{history.LostWrite, history.Gap, history.Reorder, history.FalseDeletion}

const plantEvery = 10

// plantInUpdate has some updates acknowledged but not stored.
func plantInUpdate(plant history.Rule) metav1.UpdateOptions {
	if plant == history.LostWrite && rand.IntN(plantEvery) == 0 {
		return metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
	}
	return metav1.UpdateOptions{}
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
