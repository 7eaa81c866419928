// Package v1alpha1 holds the kinds that an Airfield hub serves as fleet.airfield.dev/v1alpha1.
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the fleet API's group and version.
var GroupVersion = schema.GroupVersion{Group: "fleet.airfield.dev", Version: "v1alpha1"}

const (
	// MemberLabel is on every served object, and names the member that holds it.
	MemberLabel = "fleet.airfield.dev/member"
	// ReadOnlyAnnotation says why an object cannot be written.
	ReadOnlyAnnotation = "fleet.airfield.dev/read-only"
	// StaleSinceAnnotation is on the Projects of a member that cannot be reached.
	StaleSinceAnnotation = "fleet.airfield.dev/stale-since"

	// ConditionReady is a condition of Projects, ControlPlanes and Members.
	ConditionReady = "Ready"
	// ConditionControlPlaneReady is a condition of a Project that has a control plane of its own.
	ConditionControlPlaneReady = "ControlPlaneReady"
)

// AddToScheme registers the fleet kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Project{}, &ProjectList{},
		&ControlPlane{}, &ControlPlaneList{},
		&BootstrapConfig{}, &BootstrapConfigList{},
		&Backup{}, &BackupList{},
		&Member{}, &MemberList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
