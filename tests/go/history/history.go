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
	// Digest covers all of the object but its resourceVersion. Marks do not show what a manager changed.
	Digest   uint64
	Deleting bool `json:",omitempty"`
}

// Verb is what a request asked for.
type Verb string

const (
	Create Verb = "create"
	Get    Verb = "get"
	// List is a consistent list, of which one object is recorded.
	List   Verb = "list"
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

// Request is one call by a writer or a reader. Times count from the start of the run.
type Request struct {
	Verb       Verb
	Key        string
	Mark       string `json:",omitempty"`
	Start, End time.Duration
	Outcome    Outcome
	Answer     *Version `json:",omitempty"`
}

// IsAcknowledgedWrite tells whether the request must outlast every fault.
func (r Request) IsAcknowledgedWrite() bool {
	return r.Outcome == Succeeded && r.Verb != Get && r.Verb != List
}

// Stream is one watch, or the part of a streaming list after its initial events.
type Stream struct {
	From   int64
	Events []Event
	// Expired is when it got 410, if it did.
	Expired time.Duration `json:",omitempty"`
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
	// Lists counts the lists that it completed, streamed ones too.
	Lists int
}

// TakeoverKind says what a new holder of the Lease owes to clients.
type TakeoverKind string

const (
	// Warm is by a replica that was in sync. It has every acknowledged write.
	Warm TakeoverKind = "warm"
	// Cold is by any other replica. It numbers every object anew.
	Cold TakeoverKind = "cold"
	// Unobserved stands for any number of either kind, while the Lease could not be watched.
	Unobserved TakeoverKind = "unobserved"
)

// Takeover is a change of the Lease's holder.
type Takeover struct {
	Kind TakeoverKind
	// It happened between these times.
	Earliest, Latest time.Duration
	// No version from before it is above High, and every version from after it is above Low.
	Low, High int64
}

// mayPart tells whether the takeover may lie between two versions.
func (t Takeover) mayPart(older, newer int64) bool { return older <= t.High && newer > t.Low }

// History is a whole run.
type History struct {
	Requests  []Request
	Informers []*Informer
	// Resumed are short watches from versions that writes were answered with.
	Resumed   []*Stream
	Takeovers []Takeover
	// Stored is what the members hold at the end: the marks of each object.
	Stored map[string][]string
}

// Streams yields every watch, with the name of its client.
func (h *History) Streams(yield func(string, *Stream) bool) {
	for _, informer := range h.Informers {
		for _, stream := range informer.Streams {
			if !yield(informer.Name, stream) {
				return
			}
		}
	}
	for _, stream := range h.Resumed {
		if !yield("a resumed watch", stream) {
			return
		}
	}
}
