package moves

import (
	"slices"
	"sync"
	"time"
)

type verb string

const (
	create verb = "create"
	update verb = "update"
	remove verb = "delete"
)

type outcome string

const (
	acknowledged outcome = "acknowledged"
	// The control plane answered that the object does not exist.
	missing outcome = "missing"
	// Any other failure. The write may still take effect, at any later time.
	unknown outcome = "unknown"
)

// write is one request for a ConfigMap. Each has one writer, who leaves it alone after a failure.
type write struct {
	Verb verb
	Name string
	// Mark is the key that a create or an update adds to the data, so that no later update hides its loss.
	Mark string
	// Copy is the position in history.Copies, counted from 1, or viaGateway.
	Copy         int
	Began, Ended time.Duration
	Outcome      outcome
}

const viaGateway = 0

// sighting is one notification of an informer on the hub.
type sighting struct {
	Resource, Project, Name, UID, Created, Member string
	Deleted                                       bool
	At                                            time.Duration
}

type move struct {
	From, To     string
	Began, Ended time.Duration
	// Fault is empty if there was none, and Step is where the move was when it struck.
	Fault, Step string
	Cancelled   bool
	// Stuck says what the move was waiting for when time ran out.
	Stuck string
}

// history is all that a run saw.
type history struct {
	Project string
	// Copies are named MEMBER/NAMESPACE, oldest first.
	Copies    []string
	Writes    []write
	Sightings []sighting
	Moves     []move
	// Final has the marks of each ConfigMap at the end. It is nil if they could not be read.
	Final map[string][]string
}

// silence is the longest part of a move in which no write through the gateways was acknowledged.
func (h *history) silence(during move) (longest time.Duration) {
	moments := []time.Duration{during.Began, during.Ended}
	for _, write := range h.Writes {
		if write.Copy == viaGateway && write.Outcome == acknowledged && during.Began < write.Ended && write.Ended < during.Ended {
			moments = append(moments, write.Ended)
		}
	}
	slices.Sort(moments)
	for index, moment := range moments[1:] {
		longest = max(longest, moment-moments[index])
	}
	return longest
}

type recording struct {
	sync.Mutex
	history
	began time.Time
}

func (r *recording) now() time.Duration { return time.Since(r.began) }

func (r *recording) with(use func(*history)) {
	r.Lock()
	defer r.Unlock()
	use(&r.history)
}
