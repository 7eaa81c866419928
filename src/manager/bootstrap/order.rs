//! The order in which objects are applied. It is close to Helm's.

/// What pods and other objects may need when they are made, each before those that may need it.
const FIRST: [&str; 18] = [
    "Namespace",
    "CustomResourceDefinition",
    "PriorityClass",
    "RuntimeClass",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
];

/// These make the API server call a pod, which they could keep from being made.
const AFTER_WORKLOADS: [&str; 3] = ["APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// Objects of one step keep the order in which they were written.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    First(usize),
    Workloads,
    /// Custom resources too. Only their author knows whether they can wait for a webhook, or must pass it.
    AfterWorkloads,
}

pub fn step(api_version: &str, kind: &str) -> Step {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    match FIRST.iter().position(|first| *first == kind) {
        _ if group.contains('.') && !group.ends_with(".k8s.io") => Step::AfterWorkloads,
        Some(place) => Step::First(place),
        None if AFTER_WORKLOADS.contains(&kind) => Step::AfterWorkloads,
        None => Step::Workloads,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_object_comes_after_those_that_it_needs() {
        let wanted = [
            "v1 Namespace",
            "scheduling.k8s.io/v1 PriorityClass",
            "v1 ServiceAccount",
            "apps/v1 Deployment",
            "serving.example.com/v1 Service",
            "admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration",
            "example.com/v1 Widget",
        ];
        let mut sorted = [4, 5, 6, 3, 2, 1, 0].map(|place| wanted[place]);
        sorted.sort_by_key(|words| {
            let (api_version, kind) = words.split_once(' ').unwrap();
            step(api_version, kind)
        });
        assert_eq!(sorted, wanted);
    }
}
