package moves

import (
	"fmt"
	"maps"
	"slices"
)

const (
	lostWrite       = "lost-write"
	twoWriters      = "two-writers"
	falseDeletion   = "false-deletion"
	secondCopy      = "second-copy"
	changedIdentity = "changed-identity"
	stuckMove       = "stuck-move"
)

type violation struct{ rule, detail string }

type report func(rule, format string, args ...any)

// check returns every way in which a history breaks the promises of a move.
func check(h *history) (found []violation) {
	for _, rule := range []func(*history, report){checkWrites, checkCopies, checkSightings, checkMoves} {
		rule(h, func(rule, format string, args ...any) {
			found = append(found, violation{rule, fmt.Sprintf(format, args...)})
		})
	}
	return found
}

func checkWrites(h *history, broken report) {
	objects := map[string][]write{}
	for _, write := range h.Writes {
		objects[write.Name] = append(objects[write.Name], write)
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		writes := objects[name]
		last := writes[len(writes)-1]
		marks, exists := h.Final[name]
		switch {
		case last.Outcome == missing:
			broken(lostWrite, "%s was created, but the %s at %v did not find it", name, last.Verb, last.Began)
		case h.Final == nil:
		case last.Verb == remove && last.Outcome == acknowledged && exists:
			broken(lostWrite, "%s was deleted at %v, but exists", name, last.Ended)
		case last.Verb == remove && !exists:
		default:
			for _, write := range writes {
				if write.Outcome == acknowledged && !slices.Contains(marks, write.Mark) {
					broken(lostWrite, "the %s of %s, acknowledged at %v, is not there at the end", write.Verb, name, write.Ended)
					break
				}
			}
		}
	}
}

func checkCopies(h *history, broken report) {
	firstToEnd, lastToBegin := map[int]write{}, map[int]write{}
	for _, write := range h.Writes {
		if write.Copy == viaGateway || write.Outcome != acknowledged {
			continue
		}
		if first, known := firstToEnd[write.Copy]; !known || write.Ended < first.Ended {
			firstToEnd[write.Copy] = write
		}
		if write.Began >= lastToBegin[write.Copy].Began {
			lastToBegin[write.Copy] = write
		}
	}
	writable := slices.Sorted(maps.Keys(firstToEnd))
	for index, earlier := range writable {
		for _, later := range writable[index+1:] {
			if began, ended := lastToBegin[earlier].Began, firstToEnd[later].Ended; began > ended {
				broken(twoWriters, "%s acknowledged a write that began at %v, but the later copy %s had acknowledged one at %v",
					h.Copies[earlier-1], began, h.Copies[later-1], ended)
			}
		}
	}
}

func checkSightings(h *history, broken report) {
	previous := map[string]sighting{}
	for _, seen := range h.Sightings {
		key := seen.Resource + "/" + seen.Name
		if seen.Project != h.Project {
			broken(secondCopy, "%s was shown under %s at %v", key, seen.Project, seen.At)
			continue
		}
		if seen.Deleted {
			broken(falseDeletion, "%s was dropped at %v", key, seen.At)
		}
		if before, known := previous[key]; known && (before.UID != seen.UID || before.Created != seen.Created) {
			broken(changedIdentity, "%s went from %s of %s to %s of %s at %v", key, before.UID, before.Created, seen.UID, seen.Created, seen.At)
		}
		previous[key] = seen
	}
}

func checkMoves(h *history, broken report) {
	for _, move := range h.Moves {
		if move.Stuck != "" {
			broken(stuckMove, "the move to %s that began at %v: %s", move.To, move.Began, move.Stuck)
		}
	}
}
