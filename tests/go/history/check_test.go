package history

import (
	"slices"
	"testing"
)

func state(key string, version int64, marks ...string) Version {
	return Version{Key: key, ResourceVersion: version, Marks: marks, Digest: uint64(len(marks))}
}

func rulesBroken(history *History) (rules []Rule) {
	for _, violation := range Check(history) {
		rules = append(rules, violation.Rule)
	}
	return rules
}

// sound is a create and two appends, followed by one informer.
func sound() *History {
	versions := []Version{state("a", 11), state("a", 12, "x"), state("a", 13, "x", "y")}
	informer := &Informer{Name: "informer", Streams: []*Stream{{From: 10}}}
	for _, version := range versions {
		informer.Streams[0].Events = append(informer.Streams[0].Events, Event{Version: version})
		informer.Notifications = append(informer.Notifications, Notification{Event{Version: version}, 9})
	}
	return &History{
		Requests: []Request{
			{Create, "a", "", 1, 2, Succeeded, &versions[0]},
			{Append, "a", "x", 3, 4, Succeeded, &versions[1]},
			{Append, "a", "y", 5, 6, Failed, nil},
		},
		Informers: []*Informer{informer},
		Stored:    map[string][]string{"a": {"x", "y"}},
	}
}

func TestCheck(t *testing.T) {
	ask := func(request Request) func(*History) {
		return func(h *History) { h.Requests = append(h.Requests, request) }
	}
	stream := func(edit func([]Event) []Event) func(*History) {
		return func(h *History) { h.Informers[0].Streams[0].Events = edit(h.Informers[0].Streams[0].Events) }
	}
	tell := func(event Event) func(*History) {
		return func(h *History) {
			h.Informers[0].Notifications = append(h.Informers[0].Notifications, Notification{event, 10})
		}
	}
	for name, test := range map[string]struct {
		change func(*History)
		want   []Rule
	}{
		"an unanswered write may be lost":    {ask(Request{Append, "a", "z", 7, 8, Failed, nil}), nil},
		"a read may miss a concurrent write": {ask(Request{Get, "a", "", 3, 8, Succeeded, new(state("a", 11))}), nil},
		"a watch may end early":              {stream(func(e []Event) []Event { return e[:1] }), nil},
		"a lost append":                      {ask(Request{Append, "a", "z", 7, 8, Succeeded, nil}), []Rule{LostWrite}},
		"a lost create":                      {ask(Request{Create, "b", "", 7, 8, Succeeded, nil}), []Rule{LostWrite}},
		"a lost delete":                      {ask(Request{Delete, "a", "", 7, 8, Succeeded, nil}), []Rule{LostWrite}},
		"an old read":                        {ask(Request{Get, "a", "", 7, 8, Succeeded, new(state("a", 11))}), []Rule{StaleRead}},
		"an old list":                        {ask(Request{List, "a", "", 7, 8, Succeeded, new(state("a", 11))}), []Rule{StaleRead}},
		"a read that lacks a deletion": {func(h *History) {
			h.Stored, h.Informers = nil, nil
			ask(Request{Delete, "a", "", 5, 6, Succeeded, nil})(h)
			ask(Request{Get, "a", "", 7, 8, Succeeded, new(state("a", 12, "x"))})(h)
		}, []Rule{StaleRead}},
		"a false 404":                   {ask(Request{Get, "a", "", 7, 8, NotFound, nil}), []Rule{FalseDeletion}},
		"a skipped event":               {stream(func(e []Event) []Event { return e[1:] }), []Rule{Gap}},
		"a bookmark past an event":      {stream(func(e []Event) []Event { return []Event{e[0], {Version: Version{ResourceVersion: 12}}} }), []Rule{Gap}},
		"a repeated event":              {stream(func(e []Event) []Event { return append(e, e[2]) }), []Rule{Reorder}},
		"swapped events":                {stream(func(e []Event) []Event { return []Event{e[0], e[2], e[1]} }), []Rule{Reorder}},
		"a relist that goes back":       {tell(Event{Version: state("a", 20, "x")}), []Rule{ChangedVersion, Reorder, Divergence}},
		"a relist that drops an object": {tell(Event{state("a", 20), true}), []Rule{FalseDeletion, Divergence}},
		"an object that no member has":  {tell(Event{Version: state("b", 20)}), []Rule{Divergence}},
	} {
		history := sound()
		test.change(history)
		if got := rulesBroken(history); !slices.Equal(got, test.want) {
			t.Errorf("%s: found %v, want %v", name, got, test.want)
		}
	}
}
