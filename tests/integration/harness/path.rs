//! The URL that `kubectl get` would ask for. A wait asks many times, and each start of kubectl takes 0.1 s of CPU.

/// Each API with the resources that tests wait for. Those with a `*` have no namespace.
const RESOURCES: [(&str, &str); 13] = [
    ("api/v1", "configmaps endpoints events *namespaces *nodes pods secrets serviceaccounts services"),
    ("apis/apps/v1", "daemonsets deployments replicasets statefulsets"),
    ("apis/batch/v1", "jobs"),
    ("apis/certificates.k8s.io/v1", "*certificatesigningrequests"),
    ("apis/discovery.k8s.io/v1", "endpointslices"),
    ("apis/coordination.k8s.io/v1", "leases"),
    ("apis/networking.k8s.io/v1", "networkpolicies"),
    ("apis/policy/v1", "poddisruptionbudgets"),
    ("apis/cluster.x-k8s.io/v1beta2", "clusters machines"),
    ("apis/controlplane.cluster.x-k8s.io/v1alpha1", "airfieldcontrolplanes"),
    ("apis/apiextensions.k8s.io/v1", "*customresourcedefinitions"),
    ("apis/core.airfield.dev/v1alpha1", "localbackups localbootstrapconfigs localcontrolplanes *localprojects"),
    ("apis/fleet.airfield.dev/v1alpha1", "backups bootstrapconfigs controlplanes *members *projects"),
];

/// `words` are `RESOURCE [NAME] [-n NAMESPACE] [-l SELECTOR] [--field-selector SELECTOR]`.
pub fn path_of(words: &str) -> String {
    let mut words = words.split_whitespace();
    let asked = words.next().unwrap();
    let (mut name, mut namespace, mut query) =
        (String::new(), "default", form_urlencoded::Serializer::new(String::new()));
    while let Some(word) = words.next() {
        match word {
            "-n" => namespace = words.next().unwrap(),
            "-l" => _ = query.append_pair("labelSelector", words.next().unwrap()),
            "--field-selector" => _ = query.append_pair("fieldSelector", words.next().unwrap()),
            _ => name = format!("/{word}"),
        }
    }
    let mut known = RESOURCES.iter().flat_map(|(api, names)| names.split(' ').map(move |resource| (api, resource)));
    let is_asked = |plural: &str| plural == asked || plural.strip_suffix('s') == Some(asked);
    let found = known.find(|(_, resource)| is_asked(resource.trim_start_matches('*')));
    let (api, resource) = found.unwrap_or_else(|| panic!("add {asked} to RESOURCES"));
    match resource.strip_prefix('*') {
        Some(resource) => format!("/{api}/{resource}{name}?{}", query.finish()),
        None => format!("/{api}/namespaces/{namespace}/{resource}{name}?{}", query.finish()),
    }
}
