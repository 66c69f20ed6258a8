//! The API versions that Kubernetes no longer serves, so that a 404 for one can be explained.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Removal {
    /// The first release without it, such as `1.22`.
    pub release: &'static str,
    /// The group and version to use instead.
    pub replacement: Option<&'static str>,
}

/// Covers the beta versions, which clusters served by default or on request. Alpha versions come and go unannounced.
pub fn removal(group: &str, version: &str, plural: &str) -> Option<Removal> {
    let (release, replacement) = match (group, version, plural) {
        ("extensions", "v1beta1", "daemonsets" | "deployments" | "replicasets") => ("1.16", Some("apps/v1")),
        ("extensions", "v1beta1", "networkpolicies") => ("1.16", Some("networking.k8s.io/v1")),
        ("extensions", "v1beta1", "podsecuritypolicies") => ("1.16", None),
        ("apps", "v1beta1", "controllerrevisions" | "deployments" | "statefulsets")
        | ("apps", "v1beta2", "controllerrevisions" | "daemonsets" | "deployments" | "replicasets" | "statefulsets") => {
            ("1.16", Some("apps/v1"))
        }
        ("extensions", "v1beta1", "ingresses") => ("1.22", Some("networking.k8s.io/v1")),
        _ => return None,
    };
    Some(Removal { release, replacement })
}
