package history

import (
	"slices"
	"time"
)

// The server keeps five minutes of history or more.
const surelyKept = 4*time.Minute + 30*time.Second

// mayForget tells whether a takeover frees the server from the version that it answered a write with.
func (t Takeover) mayForget(write Request) bool {
	return t.Kind != Warm && write.Start <= t.Latest && write.Answer.ResourceVersion <= t.High
}

// stable checks that the state in an acknowledged write's answer never gets a later version.
func (c *checker) stable() {
	type content struct {
		key    string
		digest uint64
	}
	written := map[content]Request{}
	for _, write := range c.acknowledged {
		written[content{write.Key, write.Answer.Digest}] = write
	}
	reported := map[int64]bool{}
	check := func(seen Event) {
		write, known := written[content{seen.Key, seen.Digest}]
		// A deletion repeats the last state under a version of its own.
		if !known || seen.Deleted || seen.ResourceVersion <= write.Answer.ResourceVersion || reported[seen.ResourceVersion] {
			return
		}
		if !slices.ContainsFunc(c.Takeovers, func(t Takeover) bool { return t.mayForget(write) && seen.ResourceVersion > t.Low }) {
			reported[seen.ResourceVersion] = true
			c.report(ChangedVersion, "%v, acknowledged at %v, became %d with no change", *write.Answer, write.End, seen.ResourceVersion)
		}
	}
	for _, request := range c.Requests {
		if request.Answer != nil {
			check(Event{Version: *request.Answer})
		}
	}
	for _, stream := range c.Streams {
		for _, event := range stream.Events {
			check(event)
		}
	}
	for _, informer := range c.Informers {
		for _, told := range informer.Notifications {
			check(told.Event)
		}
	}
}

// resumable checks that a watch from an acknowledged write's version is not refused.
func (c *checker) resumable(client string, stream *Stream) {
	write, acknowledged := c.acknowledged[stream.From]
	// After its first event, a watch may stand at a version that is lost.
	if !acknowledged || stream.Expired == 0 || len(stream.Events) > 0 || stream.Expired-write.Start > surelyKept {
		return
	}
	if !slices.ContainsFunc(c.Takeovers, func(t Takeover) bool { return t.mayForget(write) && t.Earliest <= stream.Expired }) {
		c.report(FalseExpiry, "%s got 410 at %v for version %d, acknowledged at %v", client, stream.Expired, stream.From, write.End)
	}
}
