package moves

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"airfield.dev/tests/fleet"
	"airfield.dev/tests/rig"
)

const uploadsMeasured = 20

// measureUploads times how long a write takes to reach the target. Each is the first of its file, which waits longest.
func measureUploads(ctx context.Context, r *rig.Rig) error {
	p, err := createProject(ctx, r, map[string]any{"backup": map[string]any{}})
	if err == nil {
		err = awaitCondition(ctx, p.planes, planeName, "BackupStreaming")
	}
	if err != nil {
		return err
	}
	files := func() int {
		all, _ := filepath.Glob(filepath.Join(targetFolder(r), "_changes", p.name, planeName, "*", "*"))
		return len(slices.DeleteFunc(all, func(path string) bool { return strings.HasSuffix(path, ".partial") }))
	}
	var delays []time.Duration
	for number := range uploadsMeasured {
		before, began := files(), time.Now()
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("timed-", number)}}
		if _, err := configMaps(p.inside).Create(ctx, object, metav1.CreateOptions{}); err != nil {
			return err
		}
		for files() == before {
			if !fleet.Pause(ctx, 10*time.Millisecond) || time.Since(began) > rig.Timeout {
				return errors.New("a write did not reach the target")
			}
		}
		delays = append(delays, time.Since(began))
	}
	slices.Sort(delays)
	fmt.Printf("from a write to its file in the target, %d times: longest %.2f s, median %.2f s\n",
		len(delays), delays[len(delays)-1].Seconds(), delays[len(delays)/2].Seconds())
	return p.discard(ctx)
}
