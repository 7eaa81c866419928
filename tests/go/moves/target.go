package moves

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"airfield.dev/tests/rig"
)

func targetFolder(r *rig.Rig) string { return filepath.Join(r.Dir, "move-target") }

// shareTarget gives the members one backup target. A fleet that is used again keeps its key.
func shareTarget(ctx context.Context, r *rig.Rig) error {
	if err := os.MkdirAll(targetFolder(r), 0o700); err != nil {
		return err
	}
	key, url := make([]byte, 32), "file://"+targetFolder(r)
	rand.Read(key)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "airfield-backup"},
		Data:       map[string][]byte{"url": []byte(url), "key": base64.StdEncoding.AppendEncode(nil, key)},
	}
	for _, member := range r.Members {
		secrets := core.NewForConfigOrDie(r.Config(member)).Secrets("airfield-system")
		stored, err := secrets.Create(ctx, secret, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			stored, err = secrets.Get(ctx, secret.Name, metav1.GetOptions{})
		}
		if err != nil {
			return err
		}
		if string(stored.Data["url"]) != url {
			return fmt.Errorf("%s has another backup target than %s; use another --dir", member, url)
		}
		secret.Data = stored.Data
	}
	return nil
}
