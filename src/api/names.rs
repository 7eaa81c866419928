//! Names, labels and annotations that more than one component relies on.

pub const FLEET_GROUP: &str = "fleet.airfield.dev";
pub const FLEET_API_VERSION: &str = "fleet.airfield.dev/v1alpha1";
pub const CORE_GROUP: &str = "core.airfield.dev";
pub const CORE_API_VERSION: &str = "core.airfield.dev/v1alpha1";
pub const VERSION: &str = "v1alpha1";

/// Where Airfield's own objects live, on hub and members.
pub const SYSTEM_NAMESPACE: &str = "airfield-system";
/// Where a member has the hub's copies of FleetBootstrapConfigs and of their sources.
pub const FLEET_NAMESPACE: &str = "airfield-fleet";
/// The namespaces on a member whose bootstrap configs select across all projects.
pub const MEMBER_WIDE: [&str; 2] = [SYSTEM_NAMESPACE, FLEET_NAMESPACE];
/// The server's ServiceAccount on the hub, and the hub's on a member.
pub const SERVER_ACCOUNT: &str = "airfield-server";
pub const HUB_ACCOUNT: &str = "airfield-hub";
pub const GATEWAY_ACCOUNT: &str = "airfield-gateway";
/// The Lease that the replicas of the server compete for.
pub const SERVER_LEASE: &str = "airfield-server";
/// The hub's Service in front of the server.
pub const SERVER_SERVICE: &str = "airfield-server";
/// The APIService that registers the fleet API.
pub const API_SERVICE: &str = "v1alpha1.fleet.airfield.dev";

/// Label that the view adds to every served object. Never stored.
pub const MEMBER_LABEL: &str = "fleet.airfield.dev/member";
/// Annotation that the view adds to the Projects of an unreachable member. Never stored.
pub const STALE_SINCE: &str = "fleet.airfield.dev/stale-since";
/// Annotation (`suspended`) that the view adds to a Project whose Namespace is suspended. Never stored.
pub const ACCESS: &str = "fleet.airfield.dev/access";
/// Annotation that the view adds to say why an object cannot be written. Never stored.
pub const READ_ONLY: &str = "fleet.airfield.dev/read-only";
/// Annotation that the view adds to an object that it serves under its first UID: the one on its member. Never stored.
pub const STORED_UID: &str = "fleet.airfield.dev/stored-uid";
/// The annotations that only the view writes.
pub const VIEW_ANNOTATIONS: [&str; 4] = [STALE_SINCE, ACCESS, READ_ONLY, STORED_UID];

/// Annotation in which `kubectl apply` keeps the manifest. The member reads it when the user turns to server-side
/// apply, and only if it is in the member's terms.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Label (`"true"`) of a hub Secret whose key `kubeconfig` reaches a member.
pub const KUBECONFIG_LABEL: &str = "fleet.airfield.dev/kubeconfig";
/// Annotation (`"true"`) on a member's source object: place no new project there.
pub const CORDONED: &str = "fleet.airfield.dev/cordoned";

/// Annotation of a project: whether it won or lost its name.
pub const CLAIM_OUTCOME: &str = "fleet.airfield.dev/claim";
/// Annotation of a project: the user who made it, and so administers it.
pub const CREATOR: &str = "fleet.airfield.dev/creator";
/// Annotation of a project: the labels and annotations, as JSON, that the hub's webhooks gave its own control plane.
pub const OWN_PLANE_METADATA: &str = "fleet.airfield.dev/control-plane-metadata";

/// Label of a member's namespace that belongs to a project: the project's name.
pub const PROJECT_LABEL: &str = "airfield.dev/project";
/// Label of a member's namespace that belongs to a project: the project's UID.
pub const PROJECT_UID_LABEL: &str = "airfield.dev/project-uid";
/// Label (`"true"`) of a project's namespace on a member while the project is being deleted.
pub const PROJECT_DELETING_LABEL: &str = "airfield.dev/project-deleting";

/// The finalizers by which a member's manager removes what a project or a control plane holds.
pub const PROJECT_FINALIZER: &str = "airfield.dev/project";
pub const CONTROL_PLANE_FINALIZER: &str = "airfield.dev/control-plane";
/// On a bootstrap config with `deletionPolicy: Delete`.
pub const BOOTSTRAP_FINALIZER: &str = "airfield.dev/bootstrap-objects";
/// By this one, deleting a Backup deletes its files.
pub const BACKUP_FINALIZER: &str = "airfield.dev/backup";
/// Writes a control plane's status. deploy/member/policy.yaml tells by it that one has started.
pub const OPERATOR_FIELD_MANAGER: &str = "airfield-operator";

/// The namespace on a member in which a project's bootstrap Jobs run.
pub fn job_namespace(project_uid: &str) -> String {
    format!("airfield-jobs-{project_uid}")
}

/// ConfigMap in a member's system namespace in which its manager describes it.
pub const MEMBER_INFO: &str = "airfield-member-info";
/// Key of [`MEMBER_INFO`]: the Kubernetes versions on offer, comma-separated.
pub const MEMBER_INFO_VERSIONS: &str = "versions";
/// Key of [`MEMBER_INFO`]: the fingerprint of the backup target and its key. Empty without one that works.
pub const MEMBER_INFO_TARGET: &str = "backupTarget";
/// Key of [`MEMBER_INFO`]: how many control planes a project may have.
pub const MEMBER_INFO_ROOM: &str = "maxPerProject";
/// Key of [`MEMBER_INFO`]: where clients find the gateway, as JSON.
pub const MEMBER_INFO_GATEWAY: &str = "gateway";

/// Whether no project may have this name, whatever the configuration says.
pub fn is_reserved(name: &str) -> bool {
    name == "default" || name.starts_with("kube-") || name.starts_with("airfield-")
}

/// Whether `name` is an RFC 1123 subdomain, as a Node's name must be.
pub fn is_dns_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

/// Whether `name` is an RFC 1123 label, as a namespace's name must be.
pub fn is_dns_label(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !name.starts_with('-')
        && !name.ends_with('-')
}
