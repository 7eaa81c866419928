package history

import (
	"slices"
	"testing"
	"time"
)

// In the sound history, 12 is acknowledged and 13 is not. The next holder starts above 100.
func TestFailover(t *testing.T) {
	takeover := func(kind TakeoverKind) []Takeover { return []Takeover{{kind, 10, 11, 100, 100}} }
	unobserved := []Takeover{{Unobserved, 10, 11, 100, 300}}
	watch := func(from int64, states ...Version) *Stream {
		stream := &Stream{From: from}
		for _, state := range states {
			stream.Events = append(stream.Events, Event{Version: state})
		}
		return stream
	}
	expired := func(from int64, at time.Duration) []*Stream { return []*Stream{{From: from, Expired: at}} }
	later, renumbered := state("a", 101, "x", "y"), state("a", 101, "x")
	for name, test := range map[string]struct {
		takeovers []Takeover
		watches   []*Stream
		want      []Rule
	}{
		"a version may be lost with its holder":     {takeover(Warm), []*Stream{watch(12, later)}, nil},
		"but not without a takeover":                {nil, []*Stream{watch(12, later)}, []Rule{Gap}},
		"nor an acknowledged one":                   {takeover(Warm), []*Stream{watch(11, later)}, []Rule{Gap}},
		"nor one that another watch went on from":   {takeover(Warm), []*Stream{watch(12, later), watch(13, later)}, []Rule{Gap}},
		"nor one before another of the same holder": {takeover(Warm), []*Stream{watch(12, state("b", 14))}, []Rule{Gap}},

		"a state that is numbered anew":        {takeover(Warm), []*Stream{watch(100, renumbered)}, []Rule{ChangedVersion}},
		"a cold start numbers anew":            {takeover(Cold), []*Stream{watch(100, renumbered)}, nil},
		"an unobserved takeover may be cold":   {unobserved, []*Stream{watch(100, renumbered)}, nil},
		"a new number before the cold start":   {takeover(Cold), []*Stream{watch(13, state("a", 14, "x"))}, []Rule{ChangedVersion}},
		"a deletion repeats the last state":    {nil, []*Stream{{From: 100, Events: []Event{{renumbered, true}}}}, nil},
		"410 for an acknowledged version":      {takeover(Warm), expired(12, 20), []Rule{FalseExpiry}},
		"410 for a version that may be lost":   {takeover(Warm), expired(13, 20), nil},
		"410 after a cold start":               {takeover(Cold), expired(12, 20), nil},
		"410 before a cold start":              {takeover(Cold), expired(12, 9), []Rule{FalseExpiry}},
		"410 for a write after the blind spot": {[]Takeover{{Unobserved, 1, 2, 5, 300}}, expired(12, 20), []Rule{FalseExpiry}},
		"410 for an old version":               {nil, expired(12, 6*time.Minute), nil},
	} {
		history := sound()
		history.Takeovers, history.Resumed = test.takeovers, test.watches
		if got := rulesBroken(history); !slices.Equal(got, test.want) {
			t.Errorf("%s: found %v, want %v", name, got, test.want)
		}
	}
}
