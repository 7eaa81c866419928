package history

import (
	"maps"
	"slices"
)

// timeline is every change that anybody heard of, those that were lost with their holder too.
type timeline struct {
	states   map[int64]Version
	versions []int64
	// follows holds pairs of versions that some watch passed one after the other.
	follows map[[2]int64]bool
}

func (c *checker) timeline() timeline {
	t := timeline{states: map[int64]Version{}, follows: map[[2]int64]bool{}}
	add := func(version Version) {
		known, exists := t.states[version.ResourceVersion]
		if exists && (known.Key != version.Key || !slices.Equal(known.Marks, version.Marks)) {
			c.report(Reorder, "one resourceVersion stands for both %v and %v", known, version)
		}
		t.states[version.ResourceVersion] = version
	}
	for _, request := range c.Requests {
		if request.Answer != nil {
			add(*request.Answer)
		}
	}
	for _, stream := range c.Streams {
		last := stream.From
		for _, event := range stream.Events {
			t.follows[[2]int64{last, event.ResourceVersion}] = true
			if event.Key != "" {
				add(event.Version)
				last = event.ResourceVersion
			}
		}
	}
	t.versions = slices.Sorted(maps.Keys(t.states))
	return t
}

// exact checks that a stream holds the timeline from its start to its last event, once and in order.
func (c *checker) exact(client string, stream *Stream, t timeline) {
	received := map[int64]bool{}
	for _, event := range stream.Events {
		received[event.ResourceVersion] = received[event.ResourceVersion] || event.Key != ""
	}
	reached := stream.From
	for _, event := range stream.Events {
		next := event.ResourceVersion
		if next < reached || next == reached && event.Key != "" {
			c.report(Reorder, "%s received %v after %d", client, event, reached)
		}
		if next <= reached {
			continue
		}
		first, _ := slices.BinarySearch(t.versions, reached+1)
		end, _ := slices.BinarySearch(t.versions, next+1)
		for _, version := range t.versions[first:end] {
			if !received[version] && !c.mayBeLost(version, next, t) {
				c.report(Gap, "%s went from %d to %d and missed %v", client, reached, next, t.states[version])
			}
		}
		reached = next
	}
}

// mayBeLost tells whether the holder that gave out next may never have had an earlier version.
func (c *checker) mayBeLost(version, next int64, t timeline) bool {
	if _, acknowledged := c.acknowledged[version]; acknowledged || version == next || t.follows[[2]int64{version, next}] {
		return false
	}
	return slices.ContainsFunc(c.Takeovers, func(takeover Takeover) bool { return takeover.mayPart(version, next) })
}
