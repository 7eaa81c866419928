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
	LostWrite     Rule = "lost-write"
	StaleRead     Rule = "stale-read"
	Gap           Rule = "gap"
	Reorder       Rule = "reorder"
	FalseDeletion Rule = "false-deletion"
	Divergence    Rule = "divergence"
)

// Violation is one broken promise.
type Violation struct {
	Rule   Rule
	Detail string
}

type checker struct {
	*History
	byKey map[string][]Request
	found []Violation
}

// Check returns every violation in a history.
func Check(history *History) []Violation {
	c := checker{History: history, byKey: map[string][]Request{}}
	for _, request := range history.Requests {
		c.byKey[request.Key] = append(c.byKey[request.Key], request)
	}
	for _, request := range history.Requests {
		c.kept(request)
		c.current(request)
	}
	timeline := c.timeline()
	versions := slices.Sorted(maps.Keys(timeline))
	for _, informer := range history.Informers {
		for _, stream := range informer.Streams {
			c.exact(informer.Name, stream, timeline, versions)
		}
		c.notified(informer)
	}
	return c.found
}

func (c *checker) report(rule Rule, format string, args ...any) {
	c.found = append(c.found, Violation{rule, fmt.Sprintf(format, args...)})
}

// doomed tells whether anybody had begun to delete the object by then.
func (c *checker) doomed(key string, by time.Duration) bool {
	return slices.ContainsFunc(c.byKey[key], func(request Request) bool { return request.Verb == Delete && request.Start <= by })
}

// kept checks that an acknowledged write is on the member.
func (c *checker) kept(write Request) {
	if write.Outcome != Succeeded || write.Verb == Get {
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
	for _, write := range c.byKey[read.Key] {
		if write.Outcome != Succeeded || write.End >= read.Start {
			continue
		}
		switch {
		case write.Verb == Create && read.Outcome == NotFound && !c.doomed(read.Key, read.End):
			c.report(FalseDeletion, "%s was not found at %v", read.Key, read.End)
		case write.Verb == Append && read.Answer != nil && !slices.Contains(read.Answer.Marks, write.Mark):
			c.report(StaleRead, "%s lacked %s at %v, acknowledged at %v", read.Key, write.Mark, read.End, write.End)
		}
	}
}

// timeline gathers every change that anybody heard of, by resourceVersion.
func (c *checker) timeline() map[int64]Version {
	timeline := map[int64]Version{}
	add := func(version Version) {
		known, exists := timeline[version.ResourceVersion]
		if exists && (known.Key != version.Key || !slices.Equal(known.Marks, version.Marks)) {
			c.report(Reorder, "one resourceVersion stands for both %v and %v", known, version)
		}
		timeline[version.ResourceVersion] = version
	}
	for _, request := range c.Requests {
		if request.Answer != nil {
			add(*request.Answer)
		}
	}
	for _, informer := range c.Informers {
		for _, stream := range informer.Streams {
			for _, event := range stream.Events {
				if event.Key != "" {
					add(event.Version)
				}
			}
		}
	}
	return timeline
}

// exact checks that a stream holds the timeline from its start to its last event, once and in order.
func (c *checker) exact(informer string, stream *Stream, timeline map[int64]Version, versions []int64) {
	reached, received := stream.From, map[int64]bool{}
	for _, event := range stream.Events {
		if event.ResourceVersion < reached || event.ResourceVersion == reached && event.Key != "" {
			c.report(Reorder, "%s received %v after %d", informer, event, reached)
		}
		reached = max(reached, event.ResourceVersion)
		received[event.ResourceVersion] = received[event.ResourceVersion] || event.Key != ""
	}
	first, _ := slices.BinarySearch(versions, stream.From+1)
	end, _ := slices.BinarySearch(versions, reached+1)
	for _, version := range versions[first:end] {
		if !received[version] {
			c.report(Gap, "%s watched from %d to %d and missed %v", informer, stream.From, reached, timeline[version])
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
