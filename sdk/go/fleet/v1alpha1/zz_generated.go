// Code generated from src/api by src/api/go_types.rs. DO NOT EDIT.

package v1alpha1

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

type APIEndpoint struct {
	// A DNS name or an IP address.
	Host string `json:"host"`

	// The TCP port.
	Port int32 `json:"port"`
}

// DeepCopyInto copies the receiver into out.
func (in *APIEndpoint) DeepCopyInto(out *APIEndpoint) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *APIEndpoint) DeepCopy() *APIEndpoint { return clone(in) }

type APIServer struct {
	// More flags, by name without the dashes. Each must be on the member's allowlist. A list repeats the flag.
	ExtraArgs Flags `json:"extraArgs,omitempty"`

	// More DNS names and IP addresses for the serving certificate.
	ExtraSANs []string `json:"extraSANs,omitempty"`

	// Whether kubelets must show a serving certificate that this control plane issued. The default is true, unless the
	// control plane, or the backup that it came from, is older than this field.
	VerifyKubelets *bool `json:"verifyKubelets,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *APIServer) DeepCopyInto(out *APIServer) {
	*out = *in
	out.ExtraArgs = maps.Clone(in.ExtraArgs)
	out.ExtraSANs = slices.Clone(in.ExtraSANs)
	out.VerifyKubelets = clonePointer(in.VerifyKubelets)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *APIServer) DeepCopy() *APIServer { return clone(in) }

type Addons struct {
	// Whether to run CoreDNS.
	CoreDNS bool `json:"coreDNS,omitempty"`

	// Whether to run kube-proxy on every node.
	KubeProxy bool `json:"kubeProxy,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *Addons) DeepCopyInto(out *Addons) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Addons) DeepCopy() *Addons { return clone(in) }

// Backup is a kind of the fleet API.
type Backup struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec BackupSpec `json:"spec"`
}

// DeepCopyInto copies the receiver into out.
func (in *Backup) DeepCopyInto(out *Backup) {
	*out = *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	in.Spec.DeepCopyInto(&out.Spec)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Backup) DeepCopy() *Backup { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *Backup) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// BackupList is a kind of the fleet API.
type BackupList struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Backup `json:"items"`
}

// DeepCopyInto copies the receiver into out.
func (in *BackupList) DeepCopyInto(out *BackupList) {
	*out = *in
	in.ListMeta.DeepCopyInto(&out.ListMeta)
	out.Items = cloneEach(in.Items)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *BackupList) DeepCopy() *BackupList { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *BackupList) DeepCopyObject() runtime.Object { return in.DeepCopy() }

type BackupPolicy struct {
	// The time between scheduled backups, such as 30m, 1h30m or 1d; at least 10s. Without it, there are none.
	Every string `json:"every,omitempty"`

	// How many backups to keep, beside those for the purposes Continuous and Move. With a schedule, the default is 7. With neither this
	// nor a schedule, the newest 10 are kept, beside all that were taken while one of the two was set.
	Keep *int32 `json:"keep,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *BackupPolicy) DeepCopyInto(out *BackupPolicy) {
	*out = *in
	out.Keep = clonePointer(in.Keep)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *BackupPolicy) DeepCopy() *BackupPolicy { return clone(in) }

type BackupPurpose string

const BackupPurposeContinuous BackupPurpose = "Continuous"
const BackupPurposeMove BackupPurpose = "Move"
const BackupPurposeRestore BackupPurpose = "Restore"

type BackupReason string

const BackupReasonScheduled BackupReason = "Scheduled"
const BackupReasonRequested BackupReason = "Requested"
const BackupReasonUpgrade BackupReason = "Upgrade"
const BackupReasonRotation BackupReason = "Rotation"
const BackupReasonSleep BackupReason = "Sleep"

// What the backup target holds.
type BackupSpec struct {
	// Its size as stored.
	Bytes int64 `json:"bytes"`

	// The name of the control plane, which may be gone.
	ControlPlane string `json:"controlPlane"`

	// What a control plane's spec.restoreFrom takes.
	RestoreFrom string `json:"restoreFrom"`

	// When it was taken.
	Time metav1.Time `json:"time"`

	// The Kubernetes version that wrote the data.
	Version string `json:"version"`
}

// DeepCopyInto copies the receiver into out.
func (in *BackupSpec) DeepCopyInto(out *BackupSpec) {
	*out = *in
	in.Time.DeepCopyInto(&out.Time)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *BackupSpec) DeepCopy() *BackupSpec { return clone(in) }

type BackupSummary struct {
	// Its size as stored.
	Bytes int64 `json:"bytes"`

	// What spec.restoreFrom takes.
	Name string `json:"name"`

	// Set if Airfield needed it: Continuous, for the changes to follow; Move; or Restore, of the state before one.
	Purpose BackupPurpose `json:"purpose,omitempty"`

	// Scheduled, Requested, Upgrade, Rotation or Sleep.
	Reason BackupReason `json:"reason"`

	// The value of the annotation airfield.dev/backup-request at the time.
	Request string `json:"request,omitempty"`

	// When it was taken.
	Time metav1.Time `json:"time"`

	// The Kubernetes version that wrote the data.
	Version string `json:"version"`
}

// DeepCopyInto copies the receiver into out.
func (in *BackupSummary) DeepCopyInto(out *BackupSummary) {
	*out = *in
	in.Time.DeepCopyInto(&out.Time)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *BackupSummary) DeepCopy() *BackupSummary { return clone(in) }

// BootstrapConfig is a kind of the fleet API.
type BootstrapConfig struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec BootstrapConfigSpec `json:"spec"`

	Status BootstrapConfigStatus `json:"status,omitzero"`
}

// DeepCopyInto copies the receiver into out.
func (in *BootstrapConfig) DeepCopyInto(out *BootstrapConfig) {
	*out = *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	in.Spec.DeepCopyInto(&out.Spec)
	in.Status.DeepCopyInto(&out.Status)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *BootstrapConfig) DeepCopy() *BootstrapConfig { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *BootstrapConfig) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// BootstrapConfigList is a kind of the fleet API.
type BootstrapConfigList struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ListMeta `json:"metadata,omitzero"`

	Items []BootstrapConfig `json:"items"`
}

// DeepCopyInto copies the receiver into out.
func (in *BootstrapConfigList) DeepCopyInto(out *BootstrapConfigList) {
	*out = *in
	in.ListMeta.DeepCopyInto(&out.ListMeta)
	out.Items = cloneEach(in.Items)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *BootstrapConfigList) DeepCopy() *BootstrapConfigList { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *BootstrapConfigList) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// What to run, and on which control planes.
type BootstrapConfigSpec struct {
	// What deleting the config does with the objects that it made: Retain (the default) or Delete.
	DeletionPolicy ConfigDeletionPolicy `json:"deletionPolicy,omitempty"`

	// Configs that must succeed first: a name beside this one, airfield-system/NAME for one of the member's, or
	// airfield-fleet/NAME for a FleetBootstrapConfig.
	DependsOn []string `json:"dependsOn,omitempty"`

	// A Job spec, run on the member after the manifests with KUBECONFIG set. Its strings are templates. The Secrets
	// and ConfigMaps that it names are those beside this config.
	JobTemplate *runtime.RawExtension `json:"jobTemplate,omitempty"`

	// Objects to apply to the control plane by server-side apply, each after those that it may depend on.
	Manifests []Manifest `json:"manifests,omitempty"`

	// Limits a member-wide config to the control planes of these projects.
	Projects []string `json:"projects,omitempty"`

	// Once; OnChange to run again whenever manifests or jobTemplate is edited; or Continuous to follow the sources too,
	// put back what is changed inside, and delete what leaves the manifests.
	RunPolicy RunPolicy `json:"runPolicy,omitempty"`

	// The control planes to prepare. An empty selector selects none.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *BootstrapConfigSpec) DeepCopyInto(out *BootstrapConfigSpec) {
	*out = *in
	out.DependsOn = slices.Clone(in.DependsOn)
	out.JobTemplate = in.JobTemplate.DeepCopy()
	out.Manifests = cloneEach(in.Manifests)
	out.Projects = slices.Clone(in.Projects)
	out.Selector = in.Selector.DeepCopy()
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *BootstrapConfigSpec) DeepCopy() *BootstrapConfigSpec { return clone(in) }

// How far the config has come.
type BootstrapConfigStatus struct {
	// Ready: whether it has succeeded on every control plane that it selects. Stalled while a failure lasts.
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// On how many it has failed.
	Failed *int32 `json:"failed,omitempty"`

	// Up to 20 of the control planes and members on which it has failed.
	Failures []ConfigFailure `json:"failures,omitempty"`

	// How many control planes the config selects.
	Matched *int32 `json:"matched,omitempty"`

	// The metadata.generation that this status describes.
	ObservedGeneration *int64 `json:"observedGeneration,omitempty"`

	// On how many it is running.
	Running *int32 `json:"running,omitempty"`

	// On how many it has succeeded.
	Succeeded *int32 `json:"succeeded,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *BootstrapConfigStatus) DeepCopyInto(out *BootstrapConfigStatus) {
	*out = *in
	out.Conditions = cloneEach(in.Conditions)
	out.Failed = clonePointer(in.Failed)
	out.Failures = cloneEach(in.Failures)
	out.Matched = clonePointer(in.Matched)
	out.ObservedGeneration = clonePointer(in.ObservedGeneration)
	out.Running = clonePointer(in.Running)
	out.Succeeded = clonePointer(in.Succeeded)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *BootstrapConfigStatus) DeepCopy() *BootstrapConfigStatus { return clone(in) }

// The bootstrap configs of one control plane.
type BootstrapStatus struct {
	// The state of each config that selects the control plane.
	Configs []ConfigState `json:"configs,omitempty"`

	// The configs that have succeeded. The annotation airfield.dev/bootstrap-configs is put back from it if a write
	// drops that. A member-wide config counts as done only if it is here.
	Record []string `json:"record,omitempty"`

	// How many runs have been started.
	Runs int64 `json:"runs,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *BootstrapStatus) DeepCopyInto(out *BootstrapStatus) {
	*out = *in
	out.Configs = cloneEach(in.Configs)
	out.Record = slices.Clone(in.Record)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *BootstrapStatus) DeepCopy() *BootstrapStatus { return clone(in) }

type Compression string

const CompressionGzip Compression = "gzip"

type ConfigDeletionPolicy string

const ConfigDeletionPolicyRetain ConfigDeletionPolicy = "Retain"
const ConfigDeletionPolicyDelete ConfigDeletionPolicy = "Delete"

// Where and why a config has failed.
type ConfigFailure struct {
	// The control plane, as project/name. It is left out if the config has not reached the member.
	ControlPlane string `json:"controlPlane,omitempty"`

	// The member, in the status of a FleetBootstrapConfig.
	Member string `json:"member,omitempty"`

	// Why, for people.
	Message string `json:"message,omitempty"`

	// Why, as one CamelCase word.
	Reason string `json:"reason,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *ConfigFailure) DeepCopyInto(out *ConfigFailure) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ConfigFailure) DeepCopy() *ConfigFailure { return clone(in) }

// The state of one config on one control plane.
type ConfigState struct {
	// A digest of the manifests and jobTemplate of that run, and of a Continuous config's sources.
	Digest string `json:"digest,omitempty"`

	// How many runs in a row have failed.
	Failures *int32 `json:"failures,omitempty"`

	// Why, for people.
	Message string `json:"message,omitempty"`

	// The config, as namespace/name.
	Name string `json:"name"`

	// Pending, Running, Succeeded or Failed.
	Phase Phase `json:"phase"`

	// Why, as one CamelCase word.
	Reason string `json:"reason,omitempty"`

	// When a failed run is tried again.
	RetryTime *metav1.Time `json:"retryTime,omitempty"`

	// The number of the latest run, which names its Job.
	Run *int64 `json:"run,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *ConfigState) DeepCopyInto(out *ConfigState) {
	*out = *in
	out.Failures = clonePointer(in.Failures)
	out.RetryTime = in.RetryTime.DeepCopy()
	out.Run = clonePointer(in.Run)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ConfigState) DeepCopy() *ConfigState { return clone(in) }

type ConnectionFormat string

const ConnectionFormatKubeconfig ConnectionFormat = "Kubeconfig"
const ConnectionFormatArgoCD ConnectionFormat = "ArgoCD"

type ConnectionSecret struct {
	// Kubeconfig (the default), under the key value as Flux and Cluster API read it, or ArgoCD for a cluster Secret.
	Format ConnectionFormat `json:"format,omitempty"`

	// The Secret's name.
	Name string `json:"name"`
}

// DeepCopyInto copies the receiver into out.
func (in *ConnectionSecret) DeepCopyInto(out *ConnectionSecret) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ConnectionSecret) DeepCopy() *ConnectionSecret { return clone(in) }

// ControlPlane is a kind of the fleet API.
type ControlPlane struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ControlPlaneSpec `json:"spec"`

	Status ControlPlaneStatus `json:"status,omitzero"`
}

// DeepCopyInto copies the receiver into out.
func (in *ControlPlane) DeepCopyInto(out *ControlPlane) {
	*out = *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	in.Spec.DeepCopyInto(&out.Spec)
	in.Status.DeepCopyInto(&out.Status)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ControlPlane) DeepCopy() *ControlPlane { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *ControlPlane) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// ControlPlaneList is a kind of the fleet API.
type ControlPlaneList struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ControlPlane `json:"items"`
}

// DeepCopyInto copies the receiver into out.
func (in *ControlPlaneList) DeepCopyInto(out *ControlPlaneList) {
	*out = *in
	in.ListMeta.DeepCopyInto(&out.ListMeta)
	out.Items = cloneEach(in.Items)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ControlPlaneList) DeepCopy() *ControlPlaneList { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *ControlPlaneList) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// What the control plane should be.
type ControlPlaneSpec struct {
	// What to install in the hosted cluster for its worker nodes.
	Addons *Addons `json:"addons,omitempty"`

	// Options of kube-apiserver.
	APIServer *APIServer `json:"apiServer,omitempty"`

	// When to take backups, and how many to keep. The member's administrator says where.
	Backup *BackupPolicy `json:"backup,omitempty"`

	// A Secret to keep in the project's namespace on the hub, with a short-lived administrator's credential.
	ConnectionSecret *ConnectionSecret `json:"connectionSecret,omitempty"`

	// Options of kube-controller-manager.
	ControllerManager *Controller `json:"controllerManager,omitempty"`

	// Where the control plane keeps its objects.
	Datastore *Datastore `json:"datastore,omitempty"`

	// What deleting the control plane does with its data and keys: Delete or Retain.
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// While true, neither the control plane nor its project can be deleted.
	DeletionProtection bool `json:"deletionProtection,omitempty"`

	// The address ranges and DNS domain of the hosted cluster.
	Network *Network `json:"network,omitempty"`

	// While true, nothing is started or changed. The control plane can still be deleted.
	Paused bool `json:"paused,omitempty"`

	// Existing CAs and keys to adopt. What is left out is generated. Immutable.
	PKI *SuppliedPKI `json:"pki,omitempty"`

	// How many API servers run. At 0 everything stops and the data is kept.
	Replicas *int32 `json:"replicas,omitempty"`

	// A backup to start from, as status.backups lists it, or a moment: PROJECT/NAME@TIME, in RFC 3339, or
	// PROJECT/NAME@latest. It can be set only at creation.
	RestoreFrom string `json:"restoreFrom,omitempty"`

	// Replaces CAs and keys, which revokes what they issued. Setting or changing it needs the verb rotate.
	Rotation *Rotation `json:"rotation,omitempty"`

	// Options of kube-scheduler.
	Scheduler *Controller `json:"scheduler,omitempty"`

	// How clients reach the API servers: by a Service of type ClusterIP, NodePort or LoadBalancer, or Shared, by a host
	// name on the member's gateway. The default is Shared if the member had a gateway at creation, or else the member's.
	ServiceType ServiceType `json:"serviceType,omitempty"`

	// Stops everything while there is no node and no client. The next request starts it again. It must be Shared.
	Sleep *Sleep `json:"sleep,omitempty"`

	// The konnectivity tunnel, through which the API servers reach kubelets, webhooks and aggregated APIs on workers.
	Tunnel *Tunnel `json:"tunnel,omitempty"`

	// The Kubernetes version, such as v1.34.3. Raise it to upgrade, by at most one minor version at a time.
	Version string `json:"version"`
}

// DeepCopyInto copies the receiver into out.
func (in *ControlPlaneSpec) DeepCopyInto(out *ControlPlaneSpec) {
	*out = *in
	out.Addons = in.Addons.DeepCopy()
	out.APIServer = in.APIServer.DeepCopy()
	out.Backup = in.Backup.DeepCopy()
	out.ConnectionSecret = in.ConnectionSecret.DeepCopy()
	out.ControllerManager = in.ControllerManager.DeepCopy()
	out.Datastore = in.Datastore.DeepCopy()
	out.Network = in.Network.DeepCopy()
	out.PKI = in.PKI.DeepCopy()
	out.Replicas = clonePointer(in.Replicas)
	out.Rotation = in.Rotation.DeepCopy()
	out.Scheduler = in.Scheduler.DeepCopy()
	out.Sleep = in.Sleep.DeepCopy()
	out.Tunnel = in.Tunnel.DeepCopy()
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ControlPlaneSpec) DeepCopy() *ControlPlaneSpec { return clone(in) }

// What is running.
type ControlPlaneStatus struct {
	// How many API servers are ready and have a datastore to serve from.
	AvailableReplicas *int32 `json:"availableReplicas,omitempty"`

	// The backups that are kept, newest first.
	Backups []BackupSummary `json:"backups,omitempty"`

	// The bootstrap configs that select the control plane, and how far each has come.
	Bootstrap *BootstrapStatus `json:"bootstrap,omitempty"`

	// When the first of the control plane's certificates, CAs included, expires.
	CertificatesExpireAt *metav1.Time `json:"certificatesExpireAt,omitempty"`

	// The version of the first start, or of the last upgrade that finished.
	CompletedVersion string `json:"completedVersion,omitempty"`

	// Ready, Available, RollingOut, Paused, Deleting, TunnelConnected, Sleeping, Bootstrapped, BackedUp,
	// BackupStreaming, Restored, RestoredInPlace, RevokedKeysInUse and Stalled.
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// The same address, as host and port.
	ControlPlaneEndpoint *APIEndpoint `json:"controlPlaneEndpoint,omitempty"`

	// The URL in front of all API servers.
	Endpoint string `json:"endpoint,omitempty"`

	// Milestones of the first start.
	Initialization *Initialization `json:"initialization,omitempty"`

	// The namespace on the member that holds the components, their data and their keys.
	Namespace string `json:"namespace,omitempty"`

	// The highest version that has served. spec.version cannot go below it.
	NewestVersion string `json:"newestVersion,omitempty"`

	// The metadata.generation that this status describes.
	ObservedGeneration *int64 `json:"observedGeneration,omitempty"`

	// What runs the control plane: airfield, or the name of another provider.
	Provider string `json:"provider,omitempty"`

	// How many API servers pass their readiness check.
	ReadyReplicas *int32 `json:"readyReplicas,omitempty"`

	// How many API servers exist.
	Replicas *int32 `json:"replicas,omitempty"`

	// The value of the annotation airfield.dev/restore-request that the condition RestoredInPlace is about.
	RestoreRequest string `json:"restoreRequest,omitempty"`

	// The latest span of time in which every moment can be restored.
	RestoreWindow *RestoreWindow `json:"restoreWindow,omitempty"`

	// The latest rotation of CAs and keys.
	Rotation *RotationStatus `json:"rotation,omitempty"`

	// The label selector of the API server instances.
	Selector string `json:"selector,omitempty"`

	// The URL that the tunnel's agents on workers dial.
	TunnelEndpoint string `json:"tunnelEndpoint,omitempty"`

	// How many of the API servers that exist or are wanted are not available.
	UnavailableReplicas *int32 `json:"unavailableReplicas,omitempty"`

	// How many API servers run the wanted version and configuration.
	UpToDateReplicas *int32 `json:"upToDateReplicas,omitempty"`

	// The older name of upToDateReplicas.
	UpdatedReplicas *int32 `json:"updatedReplicas,omitempty"`

	// The last ten upgrades, oldest first.
	Upgrades []Upgrade `json:"upgrades,omitempty"`

	// The lowest Kubernetes version that is running.
	Version string `json:"version,omitempty"`

	// The versions of the API servers, lowest first.
	Versions []VersionCount `json:"versions,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *ControlPlaneStatus) DeepCopyInto(out *ControlPlaneStatus) {
	*out = *in
	out.AvailableReplicas = clonePointer(in.AvailableReplicas)
	out.Backups = cloneEach(in.Backups)
	out.Bootstrap = in.Bootstrap.DeepCopy()
	out.CertificatesExpireAt = in.CertificatesExpireAt.DeepCopy()
	out.Conditions = cloneEach(in.Conditions)
	out.ControlPlaneEndpoint = in.ControlPlaneEndpoint.DeepCopy()
	out.Initialization = in.Initialization.DeepCopy()
	out.ObservedGeneration = clonePointer(in.ObservedGeneration)
	out.ReadyReplicas = clonePointer(in.ReadyReplicas)
	out.Replicas = clonePointer(in.Replicas)
	out.RestoreWindow = in.RestoreWindow.DeepCopy()
	out.Rotation = in.Rotation.DeepCopy()
	out.UnavailableReplicas = clonePointer(in.UnavailableReplicas)
	out.UpToDateReplicas = clonePointer(in.UpToDateReplicas)
	out.UpdatedReplicas = clonePointer(in.UpdatedReplicas)
	out.Upgrades = cloneEach(in.Upgrades)
	out.Versions = cloneEach(in.Versions)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ControlPlaneStatus) DeepCopy() *ControlPlaneStatus { return clone(in) }

type Controller struct {
	// Whether the component runs.
	Enabled *bool `json:"enabled,omitempty"`

	// More flags, by name without the dashes. Each must be on the member's allowlist. A list repeats the flag.
	ExtraArgs Flags `json:"extraArgs,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *Controller) DeepCopyInto(out *Controller) {
	*out = *in
	out.Enabled = clonePointer(in.Enabled)
	out.ExtraArgs = maps.Clone(in.ExtraArgs)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Controller) DeepCopy() *Controller { return clone(in) }

type Credential string

const CredentialClusterCA Credential = "clusterCA"
const CredentialEtcdCA Credential = "etcdCA"
const CredentialFrontProxyCA Credential = "frontProxyCA"
const CredentialServiceAccountKey Credential = "serviceAccountKey"
const CredentialEncryptionKey Credential = "encryptionKey"

type Datastore struct {
	// Whether Secrets are encrypted when they are written.
	EncryptSecrets *bool `json:"encryptSecrets,omitempty"`

	// An existing etcd to use instead. Airfield never deletes anything from it.
	External *ExternalEtcd `json:"external,omitempty"`

	// How many members the control plane's own etcd has: 1 or 3. Immutable.
	Replicas *int32 `json:"replicas,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *Datastore) DeepCopyInto(out *Datastore) {
	*out = *in
	out.EncryptSecrets = clonePointer(in.EncryptSecrets)
	out.External = in.External.DeepCopy()
	out.Replicas = clonePointer(in.Replicas)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Datastore) DeepCopy() *Datastore { return clone(in) }

type DeletionPolicy string

const DeletionPolicyDelete DeletionPolicy = "Delete"
const DeletionPolicyRetain DeletionPolicy = "Retain"

type ExternalEtcd struct {
	// The client URLs, such as https://etcd.example.com:2379.
	Endpoints []string `json:"endpoints"`

	// The prefix of this control plane's keys. The default is one of its own. Immutable.
	Prefix string `json:"prefix,omitempty"`

	// A Secret beside the control plane, with ca.crt, tls.crt and tls.key.
	SecretName string `json:"secretName"`
}

// DeepCopyInto copies the receiver into out.
func (in *ExternalEtcd) DeepCopyInto(out *ExternalEtcd) {
	*out = *in
	out.Endpoints = slices.Clone(in.Endpoints)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ExternalEtcd) DeepCopy() *ExternalEtcd { return clone(in) }

// A role in the project for one RBAC subject.
type Grant struct {
	// The level in every control plane of the project: cluster-admin, edit, view, or user, which has only what is bound
	// there. Without it the role view does not get in. The roles edit and admin are always cluster-admin.
	Inside Level `json:"inside,omitempty"`

	// User, Group or ServiceAccount.
	Kind SubjectKind `json:"kind"`

	// The subject's name, as the hub knows it.
	Name string `json:"name"`

	// The namespace of a ServiceAccount on the hub.
	Namespace string `json:"namespace,omitempty"`

	// admin, edit or view.
	Role Role `json:"role"`
}

// DeepCopyInto copies the receiver into out.
func (in *Grant) DeepCopyInto(out *Grant) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Grant) DeepCopy() *Grant { return clone(in) }

type Initialization struct {
	// Whether the control plane has ever accepted requests.
	ControlPlaneInitialized bool `json:"controlPlaneInitialized,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *Initialization) DeepCopyInto(out *Initialization) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Initialization) DeepCopy() *Initialization { return clone(in) }

type Level string

const LevelClusterAdmin Level = "cluster-admin"
const LevelEdit Level = "edit"
const LevelView Level = "view"
const LevelUser Level = "user"

// YAML or JSON documents, from exactly one source.
type Manifest struct {
	// gzip if the source is compressed. An inline text is then base64.
	Compression Compression `json:"compression,omitempty"`

	// A ConfigMap beside this config.
	ConfigMapRef *SourceRef `json:"configMapRef,omitempty"`

	// The documents themselves.
	Inline string `json:"inline,omitempty"`

	// A Secret beside this config.
	SecretRef *SourceRef `json:"secretRef,omitempty"`

	// Whether the text is a template over controlPlane and project, as it is by default. Turn it off for text that
	// holds {{ or {% itself.
	Template *bool `json:"template,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *Manifest) DeepCopyInto(out *Manifest) {
	*out = *in
	out.ConfigMapRef = in.ConfigMapRef.DeepCopy()
	out.SecretRef = in.SecretRef.DeepCopy()
	out.Template = clonePointer(in.Template)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Manifest) DeepCopy() *Manifest { return clone(in) }

// Member is a kind of the fleet API.
type Member struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec MemberSpec `json:"spec"`

	Status MemberStatus `json:"status,omitzero"`
}

// DeepCopyInto copies the receiver into out.
func (in *Member) DeepCopyInto(out *Member) {
	*out = *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	in.Spec.DeepCopyInto(&out.Spec)
	in.Status.DeepCopyInto(&out.Status)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Member) DeepCopy() *Member { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *Member) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// MemberList is a kind of the fleet API.
type MemberList struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Member `json:"items"`
}

// DeepCopyInto copies the receiver into out.
func (in *MemberList) DeepCopyInto(out *MemberList) {
	*out = *in
	in.ListMeta.DeepCopyInto(&out.ListMeta)
	out.Items = cloneEach(in.Items)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *MemberList) DeepCopy() *MemberList { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *MemberList) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// How the member was found.
type MemberSpec struct {
	// Whether new projects are kept off this member.
	Cordoned bool `json:"cordoned"`

	// Further sources that lead to the same cluster.
	OtherSources []string `json:"otherSources,omitempty"`

	// The object that names the cluster and holds its credentials.
	Source string `json:"source"`
}

// DeepCopyInto copies the receiver into out.
func (in *MemberSpec) DeepCopyInto(out *MemberSpec) {
	*out = *in
	out.OtherSources = slices.Clone(in.OtherSources)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *MemberSpec) DeepCopy() *MemberSpec { return clone(in) }

// What the server last saw of the member.
type MemberStatus struct {
	// The UID of the cluster's kube-system namespace, or of a Milo project's default namespace.
	ClusterUID string `json:"clusterUid,omitempty"`

	// Ready, with the reason if it is not.
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// How many control planes it holds.
	ControlPlanes int64 `json:"controlPlanes"`

	// When it last answered. Exact while it is not ready, and otherwise refreshed every 15 seconds.
	LastContactTime *metav1.Time `json:"lastContactTime,omitempty"`

	// The minor versions, such as v1.34, of which every other patch is offered too.
	OfferedMinorVersions []string `json:"offeredMinorVersions,omitempty"`

	// The Kubernetes versions that control planes can have here. Absent until the manager has published them.
	OfferedVersions []string `json:"offeredVersions,omitempty"`

	// How many projects it holds.
	Projects int64 `json:"projects"`

	// The cluster's own Kubernetes version.
	Version string `json:"version,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *MemberStatus) DeepCopyInto(out *MemberStatus) {
	*out = *in
	out.Conditions = cloneEach(in.Conditions)
	out.LastContactTime = in.LastContactTime.DeepCopy()
	out.OfferedMinorVersions = slices.Clone(in.OfferedMinorVersions)
	out.OfferedVersions = slices.Clone(in.OfferedVersions)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *MemberStatus) DeepCopy() *MemberStatus { return clone(in) }

type Network struct {
	// The DNS domain of Services. Immutable.
	DNSDomain string `json:"dnsDomain,omitempty"`

	// The range from which each node gets its pod addresses. Leave it out if the network plugin assigns them.
	PodCIDR string `json:"podCIDR,omitempty"`

	// The range of Service addresses, in one address family. Immutable.
	ServiceCIDR string `json:"serviceCIDR,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *Network) DeepCopyInto(out *Network) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Network) DeepCopy() *Network { return clone(in) }

type NodesLeft struct {
	// How many there are.
	Count int32 `json:"count"`

	// The first 50.
	Names []string `json:"names,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *NodesLeft) DeepCopyInto(out *NodesLeft) {
	*out = *in
	out.Names = slices.Clone(in.Names)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *NodesLeft) DeepCopy() *NodesLeft { return clone(in) }

type Phase string

const PhasePending Phase = "Pending"
const PhaseRunning Phase = "Running"
const PhaseSucceeded Phase = "Succeeded"
const PhaseFailed Phase = "Failed"

// Project is a kind of the fleet API.
type Project struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ProjectSpec `json:"spec"`

	Status ProjectStatus `json:"status,omitzero"`
}

// DeepCopyInto copies the receiver into out.
func (in *Project) DeepCopyInto(out *Project) {
	*out = *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	in.Spec.DeepCopyInto(&out.Spec)
	in.Status.DeepCopyInto(&out.Status)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Project) DeepCopy() *Project { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *Project) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// ProjectList is a kind of the fleet API.
type ProjectList struct {
	metav1.TypeMeta `json:",inline"`

	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Project `json:"items"`
}

// DeepCopyInto copies the receiver into out.
func (in *ProjectList) DeepCopyInto(out *ProjectList) {
	*out = *in
	in.ListMeta.DeepCopyInto(&out.ListMeta)
	out.Items = cloneEach(in.Items)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ProjectList) DeepCopy() *ProjectList { return clone(in) }

// DeepCopyObject implements runtime.Object.
func (in *ProjectList) DeepCopyObject() runtime.Object { return in.DeepCopy() }

// What the project should be.
type ProjectSpec struct {
	// Who may use the project. Each entry becomes ordinary RBAC on the hub.
	Access []Grant `json:"access,omitempty"`

	// The project's own control plane, named "default". The project owns the fields that are named here, and no others.
	ControlPlane *ControlPlaneSpec `json:"controlPlane,omitempty"`

	// A name for people.
	DisplayName string `json:"displayName,omitempty"`

	// The member that holds the project. Airfield chooses one if it is left out. Changing it moves the project, and
	// needs the verb move.
	Member string `json:"member,omitempty"`

	// Limits the choice of member to those with these labels. Read once, at creation.
	MemberSelector *metav1.LabelSelector `json:"memberSelector,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *ProjectSpec) DeepCopyInto(out *ProjectSpec) {
	*out = *in
	out.Access = cloneEach(in.Access)
	out.ControlPlane = in.ControlPlane.DeepCopy()
	out.MemberSelector = in.MemberSelector.DeepCopy()
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ProjectSpec) DeepCopy() *ProjectSpec { return clone(in) }

// What the member's manager last saw.
type ProjectStatus struct {
	// Ready, ControlPlaneReady if spec.controlPlane is set, Moving since a move, and Reconciling or Stalled while one of those holds.
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// How many control planes the project holds.
	ControlPlanes *int32 `json:"controlPlanes,omitempty"`

	// The project's namespace on the member, set while the project owns it.
	Namespace string `json:"namespace,omitempty"`

	// The metadata.generation that this status describes.
	ObservedGeneration *int64 `json:"observedGeneration,omitempty"`

	// The minor versions, such as v1.34, of which every other patch is offered too.
	OfferedMinorVersions []string `json:"offeredMinorVersions,omitempty"`

	// The Kubernetes versions that the project's control planes can have.
	OfferedVersions []string `json:"offeredVersions,omitempty"`

	// How many of them have deletionProtection. While any has, the project cannot be deleted.
	ProtectedControlPlanes *int32 `json:"protectedControlPlanes,omitempty"`

	// How many of them serve their API.
	ReadyControlPlanes *int32 `json:"readyControlPlanes,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *ProjectStatus) DeepCopyInto(out *ProjectStatus) {
	*out = *in
	out.Conditions = cloneEach(in.Conditions)
	out.ControlPlanes = clonePointer(in.ControlPlanes)
	out.ObservedGeneration = clonePointer(in.ObservedGeneration)
	out.OfferedMinorVersions = slices.Clone(in.OfferedMinorVersions)
	out.OfferedVersions = slices.Clone(in.OfferedVersions)
	out.ProtectedControlPlanes = clonePointer(in.ProtectedControlPlanes)
	out.ReadyControlPlanes = clonePointer(in.ReadyControlPlanes)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *ProjectStatus) DeepCopy() *ProjectStatus { return clone(in) }

type RestoreWindow struct {
	// The earliest moment.
	From metav1.Time `json:"from"`

	// The latest. Absent while changes reach the target within seconds.
	Until *metav1.Time `json:"until,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *RestoreWindow) DeepCopyInto(out *RestoreWindow) {
	*out = *in
	in.From.DeepCopyInto(&out.From)
	out.Until = in.Until.DeepCopy()
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *RestoreWindow) DeepCopy() *RestoreWindow { return clone(in) }

type Role string

const RoleAdmin Role = "admin"
const RoleEdit Role = "edit"
const RoleView Role = "view"

type Rotation struct {
	// Whether to complete although nodes are left, which disconnects them. A rotation that starts forced and with
	// until: Completed refuses old certificates and tokens first of all, so that they cannot be used to get new ones.
	Force *bool `json:"force,omitempty"`

	// What to replace, of clusterCA, etcdCA, frontProxyCA, serviceAccountKey and encryptionKey. The default is all.
	Only []Credential `json:"only,omitempty"`

	// Secrets with the replacements. A CA that spec.pki names needs one. What is left out is generated.
	PKI *SuppliedPKI `json:"pki,omitempty"`

	// Raise it to start a rotation. One that is under way is completed first.
	Serial int32 `json:"serial"`

	// Where to stop: Prepared, with the old and the new both trusted, or Completed, with the old refused.
	Until Until `json:"until"`
}

// DeepCopyInto copies the receiver into out.
func (in *Rotation) DeepCopyInto(out *Rotation) {
	*out = *in
	out.Force = clonePointer(in.Force)
	out.Only = slices.Clone(in.Only)
	out.PKI = in.PKI.DeepCopy()
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Rotation) DeepCopy() *Rotation { return clone(in) }

type RotationPhase string

const RotationPhasePreparing RotationPhase = "Preparing"
const RotationPhasePrepared RotationPhase = "Prepared"
const RotationPhaseCompleting RotationPhase = "Completing"
const RotationPhaseCompleted RotationPhase = "Completed"

type RotationStatus struct {
	// Since when the old credentials are refused.
	CompletedAt *metav1.Time `json:"completedAt,omitempty"`

	// What it replaces.
	Credentials []Credential `json:"credentials,omitempty"`

	// While it is Prepared, the nodes that have been neither replaced nor marked.
	NodesLeft *NodesLeft `json:"nodesLeft,omitempty"`

	// Preparing, Prepared, Completing or Completed.
	Phase RotationPhase `json:"phase"`

	// When it was Prepared. Nodes that have joined since need nothing.
	PreparedAt *metav1.Time `json:"preparedAt,omitempty"`

	// The spec.rotation.serial that started it.
	Serial int32 `json:"serial"`

	// When it began.
	StartedAt metav1.Time `json:"startedAt"`
}

// DeepCopyInto copies the receiver into out.
func (in *RotationStatus) DeepCopyInto(out *RotationStatus) {
	*out = *in
	out.CompletedAt = in.CompletedAt.DeepCopy()
	out.Credentials = slices.Clone(in.Credentials)
	out.NodesLeft = in.NodesLeft.DeepCopy()
	out.PreparedAt = in.PreparedAt.DeepCopy()
	in.StartedAt.DeepCopyInto(&out.StartedAt)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *RotationStatus) DeepCopy() *RotationStatus { return clone(in) }

type RunPolicy string

const RunPolicyOnce RunPolicy = "Once"
const RunPolicyOnChange RunPolicy = "OnChange"
const RunPolicyContinuous RunPolicy = "Continuous"

type ServiceType string

const ServiceTypeClusterIP ServiceType = "ClusterIP"
const ServiceTypeNodePort ServiceType = "NodePort"
const ServiceTypeLoadBalancer ServiceType = "LoadBalancer"
const ServiceTypeShared ServiceType = "Shared"

type Sleep struct {
	// For how long it must have had no client, such as 30m or 1d; at least 10s.
	After string `json:"after"`
}

// DeepCopyInto copies the receiver into out.
func (in *Sleep) DeepCopyInto(out *Sleep) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Sleep) DeepCopy() *Sleep { return clone(in) }

type SourceRef struct {
	// The key to read. Without it, every key is read, in alphabetical order.
	Key string `json:"key,omitempty"`

	// The object's name.
	Name string `json:"name"`
}

// DeepCopyInto copies the receiver into out.
func (in *SourceRef) DeepCopyInto(out *SourceRef) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *SourceRef) DeepCopy() *SourceRef { return clone(in) }

type SubjectKind string

const SubjectKindUser SubjectKind = "User"
const SubjectKindGroup SubjectKind = "Group"
const SubjectKindServiceAccount SubjectKind = "ServiceAccount"

type SuppliedPKI struct {
	// A Secret beside the control plane whose tls.crt and tls.key are the cluster's CA.
	ClusterCA string `json:"clusterCA,omitempty"`

	// Such a Secret for etcd's CA.
	EtcdCA string `json:"etcdCA,omitempty"`

	// Such a Secret for the front proxy's CA.
	FrontProxyCA string `json:"frontProxyCA,omitempty"`

	// Such a Secret whose tls.key signs service-account tokens.
	ServiceAccountKey string `json:"serviceAccountKey,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *SuppliedPKI) DeepCopyInto(out *SuppliedPKI) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *SuppliedPKI) DeepCopy() *SuppliedPKI { return clone(in) }

type Tunnel struct {
	// Whether it runs. The default is true for a control plane that runs as pods, unless it is older than the tunnel.
	Enabled *bool `json:"enabled,omitempty"`
}

// DeepCopyInto copies the receiver into out.
func (in *Tunnel) DeepCopyInto(out *Tunnel) {
	*out = *in
	out.Enabled = clonePointer(in.Enabled)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Tunnel) DeepCopy() *Tunnel { return clone(in) }

type Until string

const UntilPrepared Until = "Prepared"
const UntilCompleted Until = "Completed"

type Upgrade struct {
	// When it ended.
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`

	// The version that was running.
	From string `json:"from"`

	// When it began.
	StartedAt metav1.Time `json:"startedAt"`

	// Running, Completed, or Abandoned if another version was asked for first.
	State UpgradeState `json:"state"`

	// The version that was asked for.
	To string `json:"to"`
}

// DeepCopyInto copies the receiver into out.
func (in *Upgrade) DeepCopyInto(out *Upgrade) {
	*out = *in
	out.FinishedAt = in.FinishedAt.DeepCopy()
	in.StartedAt.DeepCopyInto(&out.StartedAt)
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *Upgrade) DeepCopy() *Upgrade { return clone(in) }

type UpgradeState string

const UpgradeStateRunning UpgradeState = "Running"
const UpgradeStateCompleted UpgradeState = "Completed"
const UpgradeStateAbandoned UpgradeState = "Abandoned"

type VersionCount struct {
	// How many API servers run it.
	Replicas int32 `json:"replicas,omitempty"`

	// A Kubernetes version.
	Version string `json:"version"`
}

// DeepCopyInto copies the receiver into out.
func (in *VersionCount) DeepCopyInto(out *VersionCount) {
	*out = *in
}

// DeepCopy returns a copy that shares nothing with the receiver.
func (in *VersionCount) DeepCopy() *VersionCount { return clone(in) }
