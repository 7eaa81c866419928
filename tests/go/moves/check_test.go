package moves

import (
	"slices"
	"testing"
)

func sound() *history {
	return &history{
		Project: "p",
		Copies:  []string{"member-1/a", "member-2/b"},
		Writes: []write{
			{create, "kept", "0", viaGateway, 1, 2, acknowledged},
			{update, "kept", "1", viaGateway, 3, 4, acknowledged},
			{update, "kept", "2", viaGateway, 5, 6, unknown},
			{create, "gone", "0", viaGateway, 1, 2, acknowledged},
			{remove, "gone", "", viaGateway, 14, 15, acknowledged},
			{create, "unsure", "0", viaGateway, 1, 2, acknowledged},
			{remove, "unsure", "", viaGateway, 3, 4, unknown},
			// Its answer is slow, which is no violation.
			{create, "old", "0", 1, 5, 12, acknowledged},
			{create, "new", "0", 2, 8, 9, acknowledged},
			{create, "refused", "0", 1, 10, 11, unknown},
		},
		Sightings: []sighting{
			{Resource: "projects", Project: "p", Name: "p", UID: "u", Member: "member-1"},
			{Resource: "projects", Project: "p", Name: "p", UID: "u", Member: "member-2"},
		},
		Moves: []move{{Began: 3, Ended: 16}},
		Final: map[string][]string{"kept": {"0", "1"}, "old": {"0"}, "new": {"0"}},
	}
}

func TestCheck(t *testing.T) {
	for _, test := range []struct {
		name, rule string
		change     func(*history)
	}{
		{"nothing", "", func(*history) {}},
		{"an unknown update took effect", "", func(h *history) { h.Final["kept"] = []string{"0", "1", "2"} }},
		{"an unknown delete did not", "", func(h *history) { h.Final["unsure"] = []string{"0"} }},
		{"a lost create", lostWrite, func(h *history) { delete(h.Final, "old") }},
		{"a lost update under a later one", lostWrite, func(h *history) { h.Final["kept"] = []string{"0", "2"} }},
		{"a lost delete", lostWrite, func(h *history) { h.Final["gone"] = []string{"0"} }},
		{"a lost create before a delete", lostWrite, func(h *history) { h.Writes[4].Outcome = missing }},
		{"the old copy writes on", twoWriters, func(h *history) { h.Writes[7].Began = 10 }},
		{"a deletion", falseDeletion, func(h *history) { h.Sightings[1].Deleted = true }},
		{"a qualified name", secondCopy, func(h *history) { h.Sightings[1].Project = "p.member-2" }},
		{"a new uid", changedIdentity, func(h *history) { h.Sightings[1].UID = "v" }},
		{"a new creation time", changedIdentity, func(h *history) { h.Sightings[1].Created = "later" }},
		{"no end", stuckMove, func(h *history) { h.Moves[0].Stuck, h.Final = "Copying", nil }},
	} {
		h := sound()
		test.change(h)
		found := check(h)
		other := slices.ContainsFunc(found, func(v violation) bool { return v.rule != test.rule })
		if other || (len(found) == 0) != (test.rule == "") {
			t.Errorf("%s: found %v, want %q", test.name, found, test.rule)
		}
	}
}

func TestSilenceCountsOnlyAcknowledgementsThroughGateways(t *testing.T) {
	h := sound()
	if got := h.silence(h.Moves[0]); got != 11 {
		t.Errorf("got %d, want 11", got)
	}
}
