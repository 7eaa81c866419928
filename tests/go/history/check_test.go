package history

import (
	"slices"
	"testing"
)

// sound is a create and two appends, followed by one informer.
func sound() *History {
	versions := []Version{{"a", 11, nil}, {"a", 12, []string{"x"}}, {"a", 13, []string{"x", "y"}}}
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
		"a read may miss a concurrent write": {ask(Request{Get, "a", "", 3, 8, Succeeded, &Version{"a", 11, nil}}), nil},
		"a watch may end early":              {stream(func(e []Event) []Event { return e[:1] }), nil},
		"a lost append":                      {ask(Request{Append, "a", "z", 7, 8, Succeeded, nil}), []Rule{LostWrite}},
		"a lost create":                      {ask(Request{Create, "b", "", 7, 8, Succeeded, nil}), []Rule{LostWrite}},
		"a lost delete":                      {ask(Request{Delete, "a", "", 7, 8, Succeeded, nil}), []Rule{LostWrite}},
		"an old read":                        {ask(Request{Get, "a", "", 7, 8, Succeeded, &Version{"a", 11, nil}}), []Rule{StaleRead}},
		"a false 404":                        {ask(Request{Get, "a", "", 7, 8, NotFound, nil}), []Rule{FalseDeletion}},
		"a skipped event":                    {stream(func(e []Event) []Event { return e[1:] }), []Rule{Gap}},
		"a bookmark past an event":           {stream(func(e []Event) []Event { return []Event{e[0], {Version: Version{ResourceVersion: 12}}} }), []Rule{Gap}},
		"a repeated event":                   {stream(func(e []Event) []Event { return append(e, e[2]) }), []Rule{Reorder}},
		"swapped events":                     {stream(func(e []Event) []Event { return []Event{e[0], e[2], e[1]} }), []Rule{Reorder}},
		"a relist that goes back":            {tell(Event{Version: Version{"a", 20, []string{"x"}}}), []Rule{Reorder, Divergence}},
		"a relist that drops an object":      {tell(Event{Version{"a", 20, nil}, true}), []Rule{FalseDeletion, Divergence}},
		"an object that no member has":       {tell(Event{Version: Version{"b", 20, nil}}), []Rule{Divergence}},
	} {
		history := sound()
		test.change(history)
		var got []Rule
		for _, violation := range Check(history) {
			got = append(got, violation.Rule)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: found %v, want %v", name, got, test.want)
		}
	}
}
