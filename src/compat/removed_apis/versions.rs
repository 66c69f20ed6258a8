//! The API versions that Kubernetes no longer serves, so that a 404 for one can be explained.
//!
//! The sources are the Deprecated API Migration Guide and the lifecycle tags in k8s.io/api, up to 1.37. Alpha versions
//! are left out: they come and go unannounced, and no cluster serves them by default.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Removal {
    /// The first release without it, such as `1.22`.
    pub release: &'static str,
    /// The group and version that serve the resource today, if any do.
    pub replacement: Option<&'static str>,
}

pub fn removal(group: &str, version: &str, plural: &str) -> Option<Removal> {
    let is_asked_for = |(api, plurals, ..): &&Row| {
        api.split_once('/') == Some((group, version)) && plurals.split(' ').any(|known| known == plural)
    };
    REMOVED.iter().find(is_asked_for).map(|&(_, _, release, replacement)| Removal { release, replacement })
}

/// Group and version, resources, release, replacement.
type Row = (&'static str, &'static str, &'static str, Option<&'static str>);

const WEBHOOKS: &str = "mutatingwebhookconfigurations validatingwebhookconfigurations";
const POLICIES: &str = "validatingadmissionpolicies validatingadmissionpolicybindings";
const REVIEWS: &str = "localsubjectaccessreviews selfsubjectaccessreviews selfsubjectrulesreviews subjectaccessreviews";
const RBAC: &str = "clusterrolebindings clusterroles rolebindings roles";
const FLOWS: &str = "flowschemas prioritylevelconfigurations";

#[rustfmt::skip]
const REMOVED: &[Row] = &[
    ("apps/v1beta1", "controllerrevisions deployments statefulsets", "1.16", Some("apps/v1")),
    ("apps/v1beta2", "controllerrevisions daemonsets deployments replicasets statefulsets", "1.16", Some("apps/v1")),
    ("extensions/v1beta1", "daemonsets deployments replicasets", "1.16", Some("apps/v1")),
    ("extensions/v1beta1", "networkpolicies", "1.16", Some("networking.k8s.io/v1")),
    ("extensions/v1beta1", "podsecuritypolicies", "1.16", None),

    ("admissionregistration.k8s.io/v1beta1", WEBHOOKS, "1.22", Some("admissionregistration.k8s.io/v1")),
    ("apiextensions.k8s.io/v1beta1", "customresourcedefinitions", "1.22", Some("apiextensions.k8s.io/v1")),
    ("apiregistration.k8s.io/v1beta1", "apiservices", "1.22", Some("apiregistration.k8s.io/v1")),
    ("authentication.k8s.io/v1beta1", "tokenreviews", "1.22", Some("authentication.k8s.io/v1")),
    ("authorization.k8s.io/v1beta1", REVIEWS, "1.22", Some("authorization.k8s.io/v1")),
    ("certificates.k8s.io/v1beta1", "certificatesigningrequests", "1.22", Some("certificates.k8s.io/v1")),
    ("coordination.k8s.io/v1beta1", "leases", "1.22", Some("coordination.k8s.io/v1")),
    ("extensions/v1beta1", "ingresses", "1.22", Some("networking.k8s.io/v1")),
    ("networking.k8s.io/v1beta1", "ingressclasses ingresses", "1.22", Some("networking.k8s.io/v1")),
    ("rbac.authorization.k8s.io/v1beta1", RBAC, "1.22", Some("rbac.authorization.k8s.io/v1")),
    ("scheduling.k8s.io/v1beta1", "priorityclasses", "1.22", Some("scheduling.k8s.io/v1")),
    ("storage.k8s.io/v1beta1", "csidrivers csinodes storageclasses volumeattachments", "1.22", Some("storage.k8s.io/v1")),

    ("autoscaling/v2beta1", "horizontalpodautoscalers", "1.25", Some("autoscaling/v2")),
    ("batch/v1beta1", "cronjobs", "1.25", Some("batch/v1")),
    ("discovery.k8s.io/v1beta1", "endpointslices", "1.25", Some("discovery.k8s.io/v1")),
    ("events.k8s.io/v1beta1", "events", "1.25", Some("events.k8s.io/v1")),
    ("node.k8s.io/v1beta1", "runtimeclasses", "1.25", Some("node.k8s.io/v1")),
    ("policy/v1beta1", "poddisruptionbudgets", "1.25", Some("policy/v1")),
    ("policy/v1beta1", "podsecuritypolicies", "1.25", None),

    ("autoscaling/v2beta2", "horizontalpodautoscalers", "1.26", Some("autoscaling/v2")),
    ("flowcontrol.apiserver.k8s.io/v1beta1", FLOWS, "1.26", Some("flowcontrol.apiserver.k8s.io/v1")),
    ("storage.k8s.io/v1beta1", "csistoragecapacities", "1.27", Some("storage.k8s.io/v1")),
    ("flowcontrol.apiserver.k8s.io/v1beta2", FLOWS, "1.29", Some("flowcontrol.apiserver.k8s.io/v1")),
    ("flowcontrol.apiserver.k8s.io/v1beta3", FLOWS, "1.32", Some("flowcontrol.apiserver.k8s.io/v1")),
    ("authentication.k8s.io/v1beta1", "selfsubjectreviews", "1.33", Some("authentication.k8s.io/v1")),
    ("admissionregistration.k8s.io/v1beta1", POLICIES, "1.34", Some("admissionregistration.k8s.io/v1")),
    ("networking.k8s.io/v1beta1", "ipaddresses servicecidrs", "1.37", Some("networking.k8s.io/v1")),
    ("storage.k8s.io/v1beta1", "volumeattributesclasses", "1.37", Some("storage.k8s.io/v1")),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_api_is_known_by_group_version_and_resource() {
        assert_eq!(
            removal("extensions", "v1beta1", "deployments"),
            Some(Removal { release: "1.16", replacement: Some("apps/v1") })
        );
        assert_eq!(removal("extensions", "v1beta1", "ingresses").unwrap().release, "1.22");
        assert_eq!(removal("policy", "v1beta1", "podsecuritypolicies").unwrap().replacement, None);
        assert_eq!(removal("apps", "v1", "deployments"), None);
        assert_eq!(removal("apps", "v1beta1", "deploy"), None);
    }
}
