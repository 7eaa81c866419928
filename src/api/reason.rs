//! The reasons of conditions and Events. `hack/generate` makes docs/reference/reasons.md from the comments here.

use std::fmt;
use std::time::Duration;

use serde::de::IntoDeserializer;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    // Control planes: work in progress
    /// Every component is ready.
    Ready,
    /// The API is being served.
    Available,
    /// The first start is under way. The message names what it waits for.
    Provisioning,
    /// A change is being rolled out. The message names the component.
    Progressing,
    /// The components are being replaced with those of the new version.
    Upgrading,
    /// The member's manager has not yet accepted the new `spec.version`.
    UpgradePending,
    /// The member runs as many upgrades as it may, or `spec.replicas` is 0.
    UpgradeWaiting,
    /// An upgrade to the next minor version, or a sleep, waits for its backup. If that lasts, see the condition `BackedUp`.
    WaitingForBackup,
    /// CAs or keys are being replaced. `status.rotation` has the phase.
    Rotating,
    /// The backup in `spec.restoreFrom` is being checked.
    VerifyingBackup,
    /// The backup is being loaded.
    Restoring,
    /// Its project is moving to another member. See the project's condition `Moving`.
    Moving,
    /// `spec.replicas` is 0, and the components are stopping. In the condition `ScalingDown`, it was lowered.
    ScalingDown,
    /// `spec.replicas` is 0. Nothing runs, and the data is kept.
    ScaledToZero,
    /// It is idle, and its components are stopping.
    Stopping,
    /// It is idle, so nothing runs. The next request starts it.
    Sleeping,
    /// It is starting after a sleep, or waits for its turn to.
    Waking,
    /// It has had a client within `spec.sleep.after`, or has work to do.
    Awake,
    /// It does not sleep while it has a Node.
    HasNodes,
    /// At least one agent of the tunnel is connected.
    AgentsConnected,
    /// `spec.paused` is set, and nothing fails. For an AirfieldControlPlane, Cluster API has paused it.
    Paused,
    /// `spec.paused` is not set.
    NotPaused,
    /// Instances are being replaced.
    RollingOut,
    /// No instance needs replacing.
    NotRollingOut,
    /// A change waits, because of a pause or the problem that `Ready` names.
    RolloutBlocked,
    /// A newer operator would run a component differently. That change waits for the next rollout.
    RolloutPending,
    /// The object, or a backup of it, is being deleted.
    Deleting,
    /// The control plane is not being deleted.
    NotDeleting,

    // Control planes: for the tenant to fix
    /// An Event inside the hosted cluster: the operator has undone an edit of an object that it keeps there.
    Reverted,
    /// The member does not offer `spec.version`. Choose a version from the message.
    VersionUnavailable,
    /// A higher version has served. Set `spec.version` back; nothing was changed.
    DowngradeRefused,
    /// An upgrade may not skip a minor version. Set `spec.version` to the next one; nothing was changed.
    VersionSkipRefused,
    /// `extraArgs` has a flag that the member does not allow. Nothing is rolled out until you remove it.
    ArgumentNotAllowed,
    /// The project has as many control planes as the member allows, retained ones included. Delete one.
    QuotaExceeded,
    /// It was applied straight to a member, in a namespace that is no project's.
    NotInAProject,
    /// A Secret that the spec names is not in the project's namespace, or lacks a key.
    SecretMissing,
    /// A certificate or key that the spec names cannot be used. Correct its Secret.
    InvalidPKI,
    /// The rotation does not complete while `status.rotation.nodesLeft` has nodes. Replace or mark them, or force it.
    NodesLeft,
    /// The hosted cluster refuses a write that the rotation needs, often through a webhook, or a rollout of it has not
    /// ended in 15 minutes. It goes on once that is put right.
    RotationFailed,
    /// The retained data needs another spec. Delete the control plane, which keeps the data, and create it with the
    /// values in the message.
    AdoptionMismatch,
    /// The prefix in the external etcd holds other data, so no API server runs. The message says how to take it over.
    PrefixInUse,
    /// The hosted cluster refuses an object that the operator keeps there, often through a webhook.
    ClusterSetupFailed,
    /// A component does not start, or keeps crashing. The message has its own error, or the signal that killed it.
    ComponentFailed,
    /// No agent of the tunnel is connected. Add a worker, or let it reach `status.tunnelEndpoint`.
    NoAgents,
    /// The `processes` runtime takes no workers, so it runs no tunnel.
    TunnelUnsupported,
    /// It never sleeps, because only the gateway can wake it. Set `spec.serviceType` to Shared.
    NotShared,
    /// The member has no `gateway.domain`. Choose another `spec.serviceType`.
    NoGateway,
    /// No API server is ready. See `Ready` for the cause.
    NoReadyAPIServer,

    // Control planes: for the member's administrator to fix
    /// The new version's Release names an etcd that may not follow the one that runs. Name one that may.
    EtcdStepRefused,
    /// A pod cannot pull its image.
    ImagePullFailed,
    /// A pod fits on no node.
    Unschedulable,
    /// The member has not given the Service an address.
    WaitingForAddress,
    /// The control plane does not answer at `status.endpoint`. Check its DNS name, load balancer, node or gateway.
    EndpointUnreachable,
    /// etcd has no quorum, or the operator cannot reach it. API servers that run go on, and no other starts.
    DatastoreUnavailable,
    /// The data of etcd, or the whole namespace, is gone. Put it back, or restore a backup.
    DataLost,
    /// The Secret `pki` is gone or was changed. Put it back; no new keys are made.
    PKILost,
    /// The project was recovered on another member, so this copy is stopped for good. Its data is kept.
    Replaced,
    /// The operator has had no ready pod for a minute, or has failed for 30 seconds.
    OperatorUnavailable,
    /// The operator that a Release pins would ignore a field of the spec. Pin a newer one, or none.
    OperatorTooOld,
    /// The operator cannot read the object, or a ConfigMap in its namespace. It changes nothing.
    Unreadable,
    /// The member refuses a write. The message quotes it.
    Refused,
    /// The `processes` runtime cannot listen on the control plane's port.
    EndpointFailed,
    /// The `processes` runtime cannot use its folder or start a program.
    RuntimeFailed,
    /// `spec.deletionProtection`, or a policy or webhook on the member, stops the deletion. The message says which.
    DeletionBlocked,

    // Projects
    /// The project has its namespace on the member.
    Active,
    /// The member has a namespace of that name that is not the project's, or the name is reserved there.
    NamespaceTaken,
    /// The project's namespace is being deleted. A new one follows.
    NamespaceTerminating,
    /// The member's admission refuses the namespace. The message quotes it.
    NamespaceRefused,
    /// The project's own control plane waits for the project's namespace.
    WaitingForNamespace,
    /// The move copies the data, while the source serves.
    Copying,
    /// The source has stopped, and the destination applies the last changes.
    Switching,
    /// The destination has the project. The source keeps its data until the destination has served and been backed up.
    Settling,
    /// The source's copy is being deleted.
    Clearing,
    /// The last move has ended on this member.
    Moved,
    /// The last move was cancelled, and the project stayed. The message says why.
    MoveCancelled,

    // Backups and restores
    /// Changes reach the target within seconds.
    Streaming,
    /// Changes have not reached the target for over 10 seconds. The message says why.
    StreamLagging,
    /// No changes are being saved. They are again with the next backup; if that lasts, see the condition `BackedUp`.
    StreamStopped,
    /// The changes after a backup are being read.
    Replaying,
    /// The last backup that was due has been taken.
    BackedUp,
    /// The backup has been loaded.
    Restored,
    /// The backup has CAs or keys that a later rotation revoked, so what they issued works again. Rotate them.
    RestoredRevokedKeys,
    /// No backup is left that should be deleted.
    Pruned,
    /// A backup is being written.
    Taking,
    /// A backup is being checked.
    Verifying,
    /// A backup is being written to etcd.
    Loading,
    /// The member has no Secret `airfield-backup`. Ask its administrator.
    NoTarget,
    /// The bucket or volume cannot be used. The message has its error.
    TargetFailed,
    /// etcd cannot be read or written.
    DatastoreFailed,
    /// Airfield does not back up an external etcd.
    ExternalDatastore,
    /// The control plane is in no project, so a backup would have no owner.
    NoProject,
    /// The backup does not exist, or is another project's.
    BackupNotFound,
    /// The backup is damaged, or was made with a key that the member does not have.
    BackupDamaged,
    /// The backup needs another version, network or name. The message says which.
    BackupMismatch,
    /// The control plane adopted retained data, which a backup never overwrites. Use another name.
    DataAdopted,
    /// etcd did not start at the revision that the restore needs. Delete the control plane and create it again.
    RevisionNotRaised,
    /// Expired backups are kept until the restores that wait for them end.
    HeldByRestore,
    /// The target refuses to delete an expired backup.
    DeleteFailed,

    // Cluster API
    /// No Cluster names the AirfieldControlPlane in its `controlPlaneRef`, or Cluster API has not yet labelled it.
    WaitingForCluster,
    /// The project does not exist, is suspended, or lacks the namespace's ServiceAccount in `spec.access`.
    NoAccess,
    /// The hub does not answer, or cannot reach the project's member.
    HubUnavailable,
    /// The hub refuses the control plane, as for a policy, a quota or a version. The message quotes it.
    HubRefused,
    /// The management cluster refuses a Secret or the endpoint. The message quotes it.
    ManagementFailed,
    /// The Cluster has two ranges for Services or for pods. A control plane takes one.
    InvalidNetwork,
    /// The project has a control plane of the Cluster's name that is not this object's. The message says how to adopt it.
    NameTaken,
    /// The control plane is gone, and is not made again by itself.
    ControlPlaneLost,
    /// The Cluster has another `controlPlaneEndpoint`, which the control plane does not serve.
    EndpointMismatch,
    /// Fewer API servers exist than `spec.replicas`.
    ScalingUp,
    /// No API server is missing.
    NotScalingUp,
    /// No API server is spare.
    NotScalingDown,

    // Bootstrap configs
    /// Every run has succeeded.
    Succeeded,
    /// An annotation of Weave's bootstrap controller says that the config has run.
    RecordedByWeave,
    /// A run has begun.
    Started,
    /// A run that failed has begun again.
    Retrying,
    /// The Job runs.
    JobRunning,
    /// The selector matches no control plane.
    NoMatch,
    /// The control plane is not `Available`, or its restore has not finished.
    WaitingForControlPlane,
    /// A config in `dependsOn` has not succeeded yet.
    WaitingForDependency,
    /// A config in `dependsOn` does not exist, or does not select this control plane.
    MissingDependency,
    /// The configs in the message depend on each other.
    DependencyCycle,
    /// A ConfigMap or Secret that the config names is not beside it, or lacks the key.
    SourceMissing,
    /// The manager may not read a Secret that the config names. The message says how to grant it.
    SourceForbidden,
    /// A manifest cannot be rendered or parsed. The message has the place.
    InvalidManifest,
    /// `jobTemplate` cannot be rendered, or is not allowed. The message has the field.
    InvalidJob,
    /// The control plane refuses an object.
    ApplyFailed,
    /// The member refuses the Job's pod.
    PodRefused,
    /// A container of the Job cannot start.
    ContainerWaiting,
    /// The Job failed. Its pod's log is on the member.
    JobFailed,
    /// The manager cannot start its renderer. The run is tried again.
    RendererUnavailable,
    /// The member did not answer as expected. The run goes on.
    MemberError,
    /// A FleetBootstrapConfig has not reached a member yet. If that lasts, `status.failures` says why.
    NotDelivered,

    // Members
    /// The hub follows the member, and its manager runs.
    Connected,
    /// The first connection is being made.
    Connecting,
    /// The member does not answer. The hub serves its last known objects.
    Unreachable,
    /// The member does not accept the hub's credentials. Run `airfield member add` again.
    Unauthorized,
    /// The hub's credentials lack a right on the member. Run `airfield member add` again.
    Forbidden,
    /// Airfield's CRDs are not installed. Other tools' control planes are still shown.
    CRDsMissing,
    /// No manager renews its Lease, so the member takes no new project.
    ManagerNotRunning,
    /// The manager keeps restarting. Read its log.
    ManagerCrashLooping,
    /// The hub has missed a change on the member, and lists its objects again.
    Lagging,
    /// The member's etcd was restored, and the hub lists its objects again.
    RevisionWentBack,
    /// The member holds more objects than the hub follows.
    TooManyObjects,
    /// The member's source holds a kubeconfig that cannot be used.
    BadKubeconfig,
    /// The member's source has no credentials.
    NoCredentials,
    /// The member's source, such as a Cluster API Cluster, says that it is not ready.
    SourceNotReady,

    // Events only
    /// The control plane took over retained data and keys, or an AirfieldControlPlane took over a control plane.
    Adopted,
    /// The control plane is gone, and its data and keys stay.
    Retained,
    /// `<name>-kubeconfig`, `<cluster>-ca` or `spec.connectionSecret` is someone else's Secret, so no credential is put there.
    SecretTaken,
    /// The hub refuses a connection Secret, for a quota, a policy or a missing right. The message quotes it.
    SecretRefused,
    /// The member has a Secret or ConfigMap of that name that the hub did not copy. It is used instead of the hub's.
    SourceClash,
    /// A Secret or ConfigMap cannot be copied from the hub to the member.
    CopyFailed,
    /// The address in the connection Secret or in `<cluster>-kubeconfig` works only inside the member. Set `spec.serviceType`.
    EndpointInternal,
    /// A Namespace on the hub asks for a project that cannot be made. It is tried again.
    ProjectRefused,
    /// An upgrade has begun.
    UpgradeRunning,
    /// An upgrade has finished.
    UpgradeCompleted,
    /// Another version was asked for before the upgrade finished.
    UpgradeAbandoned,
    /// The backup of a restore cannot be protected from pruning.
    HoldFailed,
    /// A bootstrap config has succeeded on the control plane.
    BootstrapSucceeded,
    /// A bootstrap config has failed on the control plane.
    BootstrapFailed,

    /// A reason of another build or tool, or none.
    #[serde(untagged)]
    Other(String),
}

impl Reason {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a control plane that is not Ready for this reason needs nobody's attention.
    pub fn is_routine(&self) -> bool {
        use Reason::*;
        matches!(
            self,
            Provisioning
                | Progressing
                | Upgrading
                | UpgradePending
                | UpgradeWaiting
                | WaitingForBackup
                | Rotating
                | VerifyingBackup
                | Restoring
                | Moving
                | ScalingDown
                | ScaledToZero
                | Stopping
                | Sleeping
                | Waking
                | Paused
        )
    }

    /// How long a control plane may be not Ready for this reason before it needs a person. `None` is for ever.
    pub fn stalls_after(&self) -> Option<Duration> {
        use Reason::*;
        let seconds = match self {
            Deleting => return None,
            routine if routine.is_routine() => return None,
            // A folder's objects arrive in any order.
            SecretMissing | VersionUnavailable | QuotaExceeded | NotInAProject => 10,
            ComponentFailed | ClusterSetupFailed | RotationFailed | Refused | EndpointFailed | RuntimeFailed
            | OperatorUnavailable | WaitingForCluster | NoAccess | HubRefused | ManagementFailed => 30,
            // Nodes, volumes and load balancers take minutes to come.
            ImagePullFailed | Unschedulable | WaitingForAddress | DatastoreUnavailable | DatastoreFailed
            | TargetFailed | NoReadyAPIServer | EndpointUnreachable | HubUnavailable | Other(_) => 300,
            _ => 0,
        };
        Some(Duration::from_secs(seconds))
    }

    /// Whether a member that is not Ready for this reason still answers, and its objects are current.
    pub fn lacks_only_manager(&self) -> bool {
        matches!(self, Self::ManagerNotRunning | Self::ManagerCrashLooping)
    }
}

impl Default for Reason {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl From<&str> for Reason {
    fn from(word: &str) -> Self {
        let word_reader: StrDeserializer<'_, Error> = word.into_deserializer();
        Self::deserialize(word_reader).unwrap_or_default()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(word) => out.write_str(word),
            known => fmt::Debug::fmt(known, out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_of_another_build_keeps_its_word() {
        assert_eq!(Reason::from("PKILost"), Reason::PKILost);
        for word in ["PKILost", "InventedLater", "Other", ""] {
            let reason: Reason = serde_json::from_value(word.into()).unwrap();
            assert_eq!((reason.to_string(), serde_json::to_value(&reason).unwrap()), (word.into(), word.into()));
        }
    }
}
