package chaos

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	rbac "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"airfield.dev/tests/rig"
)

// user has a client certificate, which unlike a token needs no hub to be checked.
type user struct{ certificate, key []byte }

// newUser signs with the dev fleet's own CA.
func newUser(r *rig.Rig, name string) (user, error) {
	ca, err := tls.LoadX509KeyPair(r.PKI("hub", "ca.crt"), r.PKI("hub", "ca.key"))
	if err != nil {
		return user{}, err
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return user{}, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, private.Public(), ca.PrivateKey)
	if err != nil {
		return user{}, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	return user{
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}, err
}

// newTenant makes a user who may edit one project.
func newTenant(ctx context.Context, r *rig.Rig, role, project string) (user, error) {
	name := project + "-" + role
	_, err := rbacclient.NewForConfigOrDie(r.Config("hub")).RoleBindings(project).Create(ctx, &rbac.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role},
		RoleRef:    rbac.RoleRef{APIGroup: rbac.GroupName, Kind: "ClusterRole", Name: "airfield-project-edit"},
		Subjects:   []rbac.Subject{{APIGroup: rbac.GroupName, Kind: rbac.UserKind, Name: name}},
	}, metav1.CreateOptions{})
	if err != nil {
		return user{}, err
	}
	return newUser(r, name)
}

// at reaches the same server as config does.
func (u user) at(config *rest.Config) *rest.Config {
	config = rest.AnonymousClientConfig(config)
	config.CertData, config.KeyData = u.certificate, u.key
	return config
}
