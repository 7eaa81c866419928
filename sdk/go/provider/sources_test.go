package provider

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestAKubeconfigFromASecretMustBeInline(t *testing.T) {
	for user, refusal := range map[string]string{
		"token: s3cret":           "",
		"exec: {command: s3cret}": "a program or a file",
		"tokenFile: s3cret":       "a program or a file",
		"client-key: s3cret":      "a program or a file",
		"token: [s3cret":          "not a kubeconfig (line 1)",
		"token: *s3cret":          "not a kubeconfig",
	} {
		text := "{current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}]," +
			" clusters: [{name: c, cluster: {server: 'https://a.example'}}], users: [{name: u, user: {" + user + "}}]}"
		config, err := parseKubeconfig(base64.StdEncoding.EncodeToString([]byte("---\n" + text)))
		if refusal == "" && (err != nil || config.BearerToken != "s3cret") {
			t.Errorf("%s: got %v, %v", user, config, err)
		}
		if refusal != "" && (err == nil || !strings.Contains(err.Error(), refusal) || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("%s: got %v, want %q", user, err, refusal)
		}
	}
}
