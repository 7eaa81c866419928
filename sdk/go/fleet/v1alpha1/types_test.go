package v1alpha1

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

func TestTheSamplesDecodeStrictlyAndCopyWhole(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	paths, _ := filepath.Glob("../../../../deploy/samples/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no samples found")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			object, _, err := decoder.Decode([]byte(document), nil, nil)
			if err != nil {
				t.Errorf("%s: %v", path, err)
			} else if !reflect.DeepEqual(object, object.DeepCopyObject()) {
				t.Errorf("%s: the copy differs", path)
			}
		}
	}
}

func TestACopySharesNothing(t *testing.T) {
	build := func() *Project {
		arguments := &APIServer{ExtraArgs: map[string]string{"v": "2"}}
		plane := &ControlPlaneSpec{Replicas: new(int32(0)), APIServer: arguments}
		return &Project{Spec: ProjectSpec{Access: []Grant{{Role: RoleView}}, ControlPlane: plane}}
	}
	original := build()
	changed := original.DeepCopy()
	changed.Spec.Access[0].Role = RoleAdmin
	*changed.Spec.ControlPlane.Replicas = 3
	changed.Spec.ControlPlane.APIServer.ExtraArgs["v"] = "9"
	if !reflect.DeepEqual(original, build()) {
		t.Errorf("changing the copy changed the original: %+v", original)
	}
}
