// Package history records what clients asked and were told, and checks that one correct server could have said it.
//
// Names are never reused, and each update appends a unique mark to its object. So every version of an object
// shows which writes it includes, whatever became of the requests that got no answer.
package history

import "time"

// Version is one state of one object.
type Version struct {
	Key             string
	ResourceVersion int64
	Marks           []string
}

// Verb is what a request asked for.
type Verb string

const (
	Create Verb = "create"
	Get    Verb = "get"
	Append Verb = "append"
	Delete Verb = "delete"
)

// Outcome is what a client learned from a request.
type Outcome string

const (
	Succeeded Outcome = "succeeded"
	NotFound  Outcome = "not found"
	// Failed covers every other error. Such a write may still take effect.
	Failed Outcome = "failed"
)

// Request is one call by a writer. Times count from the start of the run.
type Request struct {
	Verb       Verb
	Key        string
	Mark       string `json:",omitempty"`
	Start, End time.Duration
	Outcome    Outcome
	Answer     *Version `json:",omitempty"`
}

// Stream is one watch, or the part of a streaming list after its initial events.
type Stream struct {
	From   int64
	Events []Event
}

// Event is a change, or a bookmark if it has no key.
type Event struct {
	Version
	Deleted bool `json:",omitempty"`
}

// Notification is what an informer told its handlers.
type Notification struct {
	Event
	At time.Duration
}

// Informer is all that one informer received and reported.
type Informer struct {
	Name          string
	Streams       []*Stream
	Notifications []Notification
}

// History is a whole run.
type History struct {
	Requests  []Request
	Informers []*Informer
	// Stored is what the members hold at the end: the marks of each object.
	Stored map[string][]string
}
