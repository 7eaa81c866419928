// What a tenant runs on a worker for the API server to dial: an admission webhook and an aggregated API.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
)

func main() {
	http.HandleFunc("/validate", func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"response": {"uid": %q, "allowed": true, "warnings": ["seen on a worker"]}}`, review.Request.UID)
	})
	http.HandleFunc("/apis/demo.test/v1", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, `{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": "demo.test/v1", "resources": []}`)
	})
	http.HandleFunc("/apis/demo.test/v1/whoami", func(w http.ResponseWriter, r *http.Request) {
		answer(w, "%q", r.Header.Get("X-Remote-User"))
	})
	log.Print("serving")
	go func() { log.Fatal(http.ListenAndServe(":8080", nil)) }()
	log.Fatal(http.ListenAndServeTLS(":8443", "/tls/tls.crt", "/tls/tls.key", nil))
}

func answer(w http.ResponseWriter, format string, values ...any) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, format, values...)
}
