package bench

import (
	"bytes"
	"testing"
)

func TestTheSeedDecides(t *testing.T) {
	one, other := options{seed: 1, planes: 100, projects: 10}, options{seed: 2, planes: 100, projects: 10}
	for number := range one.planes {
		made := encode(one.makePlane(number).object())
		if again := encode(one.makePlane(number).object()); !bytes.Equal(made, again) {
			t.Fatalf("one seed gave\n%s\nand\n%s", made, again)
		}
		if bytes.Equal(made, encode(other.makePlane(number).object())) {
			t.Fatalf("two seeds gave %s", made)
		}
	}
}

func TestPlanesDiffer(t *testing.T) {
	fleet := options{seed: 1, planes: 1000, projects: 100}
	seen, size := map[string]map[string]bool{}, 0
	for number := range fleet.planes {
		object := fleet.makePlane(number).object()
		size += len(encode(object))
		metadata, owned := object["metadata"].(tree), tree{}
		for _, entry := range metadata["managedFields"].([]tree) {
			owned[entry["manager"].(string)] = entry["fieldsV1"]
		}
		for part, value := range (tree{
			"labels": metadata["labels"], "annotations": metadata["annotations"], "spec": object["spec"], "status": object["status"], "owned fields": owned,
		}) {
			if seen[part] == nil {
				seen[part] = map[string]bool{}
			}
			seen[part][string(encode(value.(tree)))] = true
		}
		if object["spec"].(tree)["paused"] != true {
			t.Fatalf("control plane %d is not paused", number)
		}
	}
	for part, values := range seen {
		t.Logf("%s: %d different", part, len(values))
		if len(values) < fleet.planes/2 {
			t.Errorf("too few differ in their %s", part)
		}
	}
	if mean := size / fleet.planes; mean < 2700 || mean > 3100 {
		t.Errorf("the mean size is %d bytes", mean)
	}
}

func TestTheSelectorKeepsItsMatches(t *testing.T) {
	fleet, matches := options{planes: 10000}, 0
	for number := range 10 * fleet.planes {
		if fleet.shardOf(number) == 0 {
			matches++
		}
	}
	if matches != fleet.planes/100 {
		t.Errorf("%d match", matches)
	}
}
