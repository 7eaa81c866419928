package bench

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// samples is how many control planes stand for all in the checks.
const samples = 60

// claimFolder notes which data the fleet is for, and refuses one that was loaded with other data.
func (b *bench) claimFolder(ctx context.Context) error {
	// The digest tells when the generator has changed.
	digest := sha256.New()
	for number := range samples {
		digest.Write(encode(b.makePlane(number).object()))
	}
	file := filepath.Join(b.Dir, "bench-data.txt")
	wanted := fmt.Sprintf("--seed %d --planes %d --projects %d (digest %.4x)", b.seed, b.planes, b.projects, digest.Sum(nil))
	held, err := os.ReadFile(file)
	if err == nil && string(held) != wanted {
		return fmt.Errorf("this fleet holds the data of %s, not of %s; use another --dir", held, wanted)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if planes, err := count(ctx, b.direct, allPlanes); err != nil {
		return err
	} else if planes > 0 {
		return fmt.Errorf("this fleet holds %d control planes of unknown origin; use another --dir", planes)
	}
	return os.WriteFile(file, []byte(wanted), 0o644)
}

// checkGenerator sends the writes of some control planes to their member, which must make the same objects of them.
// Nothing else would notice an invalid or pruned field, or wrong managedFields, in what goes straight to etcd.
func (b *bench) checkGenerator(ctx context.Context) error {
	for number := range min(samples, b.planes) {
		plane, project := b.makePlane(number), b.projectOf(number)
		remove := func() error {
			return b.Etcd(ctx, b.memberOf(project), "kv/deleterange", tree{"key": []byte(memberPrefix + plane.project + "/" + plane.name)}, nil)
		}
		// An interrupted load may have left it.
		if err := remove(); err != nil {
			return err
		}
		answer, err := plane.send(ctx, b.members[project%len(b.members)], onMember(b.planePath(number)))
		if err = errors.Join(err, remove()); err != nil {
			return err
		}
		real, realErr := withoutHistory(answer)
		made, madeErr := withoutHistory(encode(plane.object()))
		if err := errors.Join(realErr, madeErr); err != nil {
			return err
		}
		if !bytes.Equal(real, made) {
			return fmt.Errorf("the generator made\n%s\nwhere the member made\n%s", made, real)
		}
	}
	return nil
}

// send makes the control plane through the API, and returns the last answer.
func (p plane) send(ctx context.Context, member endpoint, address string) (answer []byte, err error) {
	for index, write := range p.writes {
		method, target, format := http.MethodPatch, address, "application/merge-patch+json"
		if write.apply {
			format = "application/apply-patch+yaml"
		} else if index == 0 {
			method, target, format = http.MethodPost, path.Dir(address), "application/json"
		}
		if write.isStatus() {
			target += "/status"
		}
		target += "?fieldValidation=Strict&fieldManager=" + write.manager
		if answer, err = member.with("Content-Type", format).read(ctx, method, target, encode(merged(write.fields, p.identity()))); err != nil {
			return nil, err
		}
	}
	return answer, nil
}

// withoutHistory leaves out what depends on when and how often an object was written.
func withoutHistory(text []byte) ([]byte, error) {
	var object tree
	if err := json.Unmarshal(text, &object); err != nil {
		return nil, err
	}
	metadata := object["metadata"].(tree)
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp"} {
		delete(metadata, name)
	}
	entries := metadata["managedFields"].([]any)
	for _, entry := range entries {
		delete(entry.(tree), "time")
	}
	slices.SortFunc(entries, func(a, b any) int { return strings.Compare(a.(tree)["manager"].(string), b.(tree)["manager"].(string)) })
	return encode(object), nil
}
