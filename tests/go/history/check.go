package history

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Rule names a promise of the API.
type Rule string

const (
	LostWrite      Rule = "lost-write"
	StaleRead      Rule = "stale-read"
	Gap            Rule = "gap"
	Reorder        Rule = "reorder"
	FalseDeletion  Rule = "false-deletion"
	Divergence     Rule = "divergence"
	ChangedVersion Rule = "changed-version"
	FalseExpiry    Rule = "false-expiry"
)

// Violation is one broken promise.
type Violation struct {
	Rule   Rule
	Detail string
}

type checker struct {
	*History
	// writes are by key, and acknowledged ones also by the version of their answer.
	writes       map[string][]Request
	acknowledged map[int64]Request
	found        []Violation
}

// Check returns every violation in a history.
func Check(history *History) []Violation {
	c := checker{History: history, writes: map[string][]Request{}, acknowledged: map[int64]Request{}}
	for _, request := range history.Requests {
		if request.Verb == Delete || request.IsAcknowledgedWrite() {
			c.writes[request.Key] = append(c.writes[request.Key], request)
		}
		if request.IsAcknowledgedWrite() && request.Answer != nil {
			c.acknowledged[request.Answer.ResourceVersion] = request
		}
	}
	for _, request := range history.Requests {
		c.kept(request)
		c.current(request)
	}
	timeline := c.timeline()
	for client, stream := range history.Streams {
		c.exact(client, stream, timeline)
		c.resumable(client, stream)
	}
	c.stable()
	for _, informer := range history.Informers {
		c.notified(informer)
	}
	return c.found
}

func (c *checker) report(rule Rule, format string, args ...any) {
	c.found = append(c.found, Violation{rule, fmt.Sprintf(format, args...)})
}

// doomed tells whether anybody had begun to delete the object by then.
func (c *checker) doomed(key string, by time.Duration) bool {
	return slices.ContainsFunc(c.writes[key], func(request Request) bool { return request.Verb == Delete && request.Start <= by })
}

// kept checks that an acknowledged write is on the member.
func (c *checker) kept(write Request) {
	if !write.IsAcknowledgedWrite() {
		return
	}
	marks, exists := c.Stored[write.Key]
	switch {
	case write.Verb == Delete && exists:
		c.report(LostWrite, "%s was deleted at %v and still exists", write.Key, write.End)
	case !exists && !c.doomed(write.Key, 1<<62):
		c.report(LostWrite, "%s was written at %v and is gone", write.Key, write.End)
	case write.Verb == Append && exists && !slices.Contains(marks, write.Mark):
		c.report(LostWrite, "%s lacks %s, acknowledged at %v", write.Key, write.Mark, write.End)
	}
}

// current checks that an answer shows every write that was acknowledged before it was asked for.
func (c *checker) current(read Request) {
	for _, write := range c.writes[read.Key] {
		if write.Outcome != Succeeded || write.End >= read.Start {
			continue
		}
		switch {
		case write.Verb == Create && read.Outcome == NotFound && !c.doomed(read.Key, read.End):
			c.report(FalseDeletion, "%s was not found at %v", read.Key, read.End)
		case write.Verb == Append && read.Answer != nil && !slices.Contains(read.Answer.Marks, write.Mark):
			c.report(StaleRead, "%s lacked %s at %v, acknowledged at %v", read.Key, write.Mark, read.End, write.End)
		case write.Verb == Delete && read.Answer != nil && !read.Answer.Deleting:
			c.report(StaleRead, "%s lacked its deletion at %v, acknowledged at %v", read.Key, read.End, write.End)
		}
	}
}

// notified checks that an informer's objects only move forward, across relists too, and end as they are stored.
func (c *checker) notified(informer *Informer) {
	latest := map[string]Event{}
	for _, told := range informer.Notifications {
		before := latest[told.Key]
		switch {
		case told.Deleted && !c.doomed(told.Key, told.At):
			c.report(FalseDeletion, "%s dropped %s at %v", informer.Name, told.Key, told.At)
		case !told.Deleted && (before.Deleted || len(told.Marks) < len(before.Marks) || told.ResourceVersion < before.ResourceVersion):
			c.report(Reorder, "%s went back from %v to %v at %v", informer.Name, before, told.Event, told.At)
		}
		latest[told.Key] = told.Event
	}
	for _, key := range informer.Differs(c.Stored) {
		c.report(Divergence, "%s ends with %s as %v, not %v", informer.Name, key, latest[key], c.Stored[key])
	}
}

// Differs returns the keys on which the informer's cache and the stored objects disagree.
func (informer *Informer) Differs(stored map[string][]string) (keys []string) {
	cached := map[string][]string{}
	for _, told := range informer.Notifications {
		if cached[told.Key] = told.Marks; told.Deleted {
			delete(cached, told.Key)
		}
	}
	for key, marks := range stored {
		if held, exists := cached[key]; !exists || !slices.Equal(held, marks) {
			keys = append(keys, key)
		}
		delete(cached, key)
	}
	return slices.AppendSeq(keys, maps.Keys(cached))
}
