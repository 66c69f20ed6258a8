//! The API versions that Kubernetes has removed, and how each differs from its successor. The next removal is a row.
//!
//! The sources are the Deprecated API Migration Guide and the lifecycle tags in k8s.io/api, up to 1.37. Alpha versions
//! are left out: they come and go unannounced, and no cluster serves them by default.
//!
//! A new row needs a template in `tests/e2e/removed_apis/samples.yaml`, and a line in `docs/translation.md`.

use super::convert::Difference::{self, *};
use super::convert::{autoscaler, custom_resource, ingress, others, signer, webhook, workload};
use crate::api::route::Resource;

/// One resource in one version.
pub struct Removed {
    pub api_version: &'static str,
    pub plural: &'static str,
    pub kind: &'static str,
    /// The first release without it, such as `1.22`.
    pub release: &'static str,
    /// The versions that can take its place, best first.
    pub successors: &'static [&'static str],
    pub differences: &'static [Difference],
}

impl Removed {
    pub fn of(asked: Resource) -> Option<&'static Removed> {
        let candidates = if asked.version.contains("beta") { REMOVED } else { &[] };
        candidates
            .iter()
            .find(|row| row.plural == asked.plural && split(row.api_version) == (asked.group, asked.version))
    }

    pub fn group(&self) -> &'static str {
        split(self.api_version).0
    }

    /// The minor number of `release`.
    pub fn minor(&self) -> u32 {
        self.release.strip_prefix("1.").and_then(|minor| minor.parse().ok()).unwrap_or(u32::MAX)
    }

    pub fn has(&self, is_wanted: fn(&Difference) -> bool) -> bool {
        self.differences.iter().any(is_wanted)
    }
}

/// A group and a version.
pub fn split(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

const fn row(
    api_version: &'static str,
    (plural, kind): (&'static str, &'static str),
    release: &'static str,
    successors: &'static [&'static str],
    differences: &'static [Difference],
) -> Removed {
    Removed { api_version, plural, kind, release, successors, differences }
}

/// Discovery adds groups and versions in this order, and clients take the first that has a resource. So a group's newer
/// versions come first, and `extensions` comes last.
#[rustfmt::skip]
pub static REMOVED: &[Removed] = &[
    row("admissionregistration.k8s.io/v1beta1", ("mutatingwebhookconfigurations", "MutatingWebhookConfiguration"), "1.22", ADMISSION, WEBHOOKS),
    row("admissionregistration.k8s.io/v1beta1", ("validatingwebhookconfigurations", "ValidatingWebhookConfiguration"), "1.22", ADMISSION, WEBHOOKS),
    row("admissionregistration.k8s.io/v1beta1", ("validatingadmissionpolicies", "ValidatingAdmissionPolicy"), "1.34", ADMISSION, &[]),
    row("admissionregistration.k8s.io/v1beta1", ("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"), "1.34", ADMISSION, &[]),
    row("apiextensions.k8s.io/v1beta1", ("customresourcedefinitions", "CustomResourceDefinition"), "1.22", &["apiextensions.k8s.io/v1"], DEFINITION),
    row("apiregistration.k8s.io/v1beta1", ("apiservices", "APIService"), "1.22", &["apiregistration.k8s.io/v1"], &[]),

    row("apps/v1beta2", ("controllerrevisions", "ControllerRevision"), "1.16", APPS, &[]),
    row("apps/v1beta2", ("daemonsets", "DaemonSet"), "1.16", APPS, &[OrphansOnDelete]),
    row("apps/v1beta2", ("deployments", "Deployment"), "1.16", APPS, &[OrphansOnDelete]),
    row("apps/v1beta2", ("replicasets", "ReplicaSet"), "1.16", APPS, &[OrphansOnDelete]),
    row("apps/v1beta2", ("statefulsets", "StatefulSet"), "1.16", APPS, &[OrphansOnDelete]),
    row("apps/v1beta1", ("controllerrevisions", "ControllerRevision"), "1.16", APPS, &[]),
    row("apps/v1beta1", ("deployments", "Deployment"), "1.16", APPS, APPS_DEPLOYMENT),
    row("apps/v1beta1", ("statefulsets", "StatefulSet"), "1.16", APPS, STATEFUL_SET),

    row("authentication.k8s.io/v1beta1", ("selfsubjectreviews", "SelfSubjectReview"), "1.33", AUTHENTICATION, &[]),
    row("authentication.k8s.io/v1beta1", ("tokenreviews", "TokenReview"), "1.22", AUTHENTICATION, &[]),
    row("authorization.k8s.io/v1beta1", ("localsubjectaccessreviews", "LocalSubjectAccessReview"), "1.22", AUTHORIZATION, ACCESS_REVIEW),
    row("authorization.k8s.io/v1beta1", ("selfsubjectaccessreviews", "SelfSubjectAccessReview"), "1.22", AUTHORIZATION, &[]),
    row("authorization.k8s.io/v1beta1", ("selfsubjectrulesreviews", "SelfSubjectRulesReview"), "1.22", AUTHORIZATION, &[]),
    row("authorization.k8s.io/v1beta1", ("subjectaccessreviews", "SubjectAccessReview"), "1.22", AUTHORIZATION, ACCESS_REVIEW),

    row("autoscaling/v2beta2", ("horizontalpodautoscalers", "HorizontalPodAutoscaler"), "1.26", &["autoscaling/v2"], &[NO_REPLICAS, NO_CONDITIONS]),
    row("autoscaling/v2beta1", ("horizontalpodautoscalers", "HorizontalPodAutoscaler"), "1.25", &["autoscaling/v2"], AUTOSCALER),
    row("batch/v1beta1", ("cronjobs", "CronJob"), "1.25", &["batch/v1"], &[OrphansOnDelete]),
    row("certificates.k8s.io/v1beta1", ("certificatesigningrequests", "CertificateSigningRequest"), "1.22", &["certificates.k8s.io/v1"], SIGNING_REQUEST),
    row("coordination.k8s.io/v1beta1", ("leases", "Lease"), "1.22", &["coordination.k8s.io/v1"], &[]),
    row("discovery.k8s.io/v1beta1", ("endpointslices", "EndpointSlice"), "1.25", &["discovery.k8s.io/v1"], ENDPOINT_SLICE),
    row("events.k8s.io/v1beta1", ("events", "Event"), "1.25", &["events.k8s.io/v1"], EVENT),

    row("flowcontrol.apiserver.k8s.io/v1beta3", ("flowschemas", "FlowSchema"), "1.32", &["flowcontrol.apiserver.k8s.io/v1"], &[]),
    row("flowcontrol.apiserver.k8s.io/v1beta3", ("prioritylevelconfigurations", "PriorityLevelConfiguration"), "1.32", &["flowcontrol.apiserver.k8s.io/v1"], ZERO_SHARES),
    row("flowcontrol.apiserver.k8s.io/v1beta2", ("flowschemas", "FlowSchema"), "1.29", FLOW_CONTROL, &[]),
    row("flowcontrol.apiserver.k8s.io/v1beta2", ("prioritylevelconfigurations", "PriorityLevelConfiguration"), "1.29", FLOW_CONTROL, ASSURED_SHARES),
    row("flowcontrol.apiserver.k8s.io/v1beta1", ("flowschemas", "FlowSchema"), "1.26", FLOW_CONTROL, &[]),
    row("flowcontrol.apiserver.k8s.io/v1beta1", ("prioritylevelconfigurations", "PriorityLevelConfiguration"), "1.26", FLOW_CONTROL, ASSURED_SHARES),

    row("networking.k8s.io/v1beta1", ("ingressclasses", "IngressClass"), "1.22", NETWORKING, &[]),
    row("networking.k8s.io/v1beta1", ("ingresses", "Ingress"), "1.22", NETWORKING, INGRESS),
    row("networking.k8s.io/v1beta1", ("ipaddresses", "IPAddress"), "1.37", NETWORKING, &[]),
    row("networking.k8s.io/v1beta1", ("servicecidrs", "ServiceCIDR"), "1.37", NETWORKING, &[]),
    row("node.k8s.io/v1beta1", ("runtimeclasses", "RuntimeClass"), "1.25", &["node.k8s.io/v1"], &[]),
    row("policy/v1beta1", ("poddisruptionbudgets", "PodDisruptionBudget"), "1.25", &["policy/v1"], DISRUPTION_BUDGET),
    row("policy/v1beta1", ("podsecuritypolicies", "PodSecurityPolicy"), "1.25", &[], &[]),

    row("rbac.authorization.k8s.io/v1beta1", ("clusterrolebindings", "ClusterRoleBinding"), "1.22", RBAC, &[]),
    row("rbac.authorization.k8s.io/v1beta1", ("clusterroles", "ClusterRole"), "1.22", RBAC, &[]),
    row("rbac.authorization.k8s.io/v1beta1", ("rolebindings", "RoleBinding"), "1.22", RBAC, &[]),
    row("rbac.authorization.k8s.io/v1beta1", ("roles", "Role"), "1.22", RBAC, &[]),
    row("scheduling.k8s.io/v1beta1", ("priorityclasses", "PriorityClass"), "1.22", &["scheduling.k8s.io/v1"], &[]),

    row("storage.k8s.io/v1beta1", ("csidrivers", "CSIDriver"), "1.22", STORAGE, &[]),
    row("storage.k8s.io/v1beta1", ("csinodes", "CSINode"), "1.22", STORAGE, &[]),
    row("storage.k8s.io/v1beta1", ("csistoragecapacities", "CSIStorageCapacity"), "1.27", STORAGE, &[]),
    row("storage.k8s.io/v1beta1", ("storageclasses", "StorageClass"), "1.22", STORAGE, &[]),
    row("storage.k8s.io/v1beta1", ("volumeattachments", "VolumeAttachment"), "1.22", STORAGE, &[StatusInUpdate]),
    row("storage.k8s.io/v1beta1", ("volumeattributesclasses", "VolumeAttributesClass"), "1.37", STORAGE, &[]),

    row("extensions/v1beta1", ("daemonsets", "DaemonSet"), "1.16", APPS, DAEMON_SET),
    row("extensions/v1beta1", ("deployments", "Deployment"), "1.16", APPS, EXTENSIONS_DEPLOYMENT),
    row("extensions/v1beta1", ("ingresses", "Ingress"), "1.22", NETWORKING, INGRESS),
    row("extensions/v1beta1", ("networkpolicies", "NetworkPolicy"), "1.16", NETWORKING, &[]),
    row("extensions/v1beta1", ("podsecuritypolicies", "PodSecurityPolicy"), "1.16", &[], &[]),
    row("extensions/v1beta1", ("replicasets", "ReplicaSet"), "1.16", APPS, &[TEMPLATE_LABELS, OrphansOnDelete]),
];

const ADMISSION: &[&str] = &["admissionregistration.k8s.io/v1"];
const APPS: &[&str] = &["apps/v1"];
const AUTHENTICATION: &[&str] = &["authentication.k8s.io/v1"];
const AUTHORIZATION: &[&str] = &["authorization.k8s.io/v1"];
/// Kubernetes 1.26 to 1.28 have neither `v1beta1` nor `v1`.
const FLOW_CONTROL: &[&str] = &["flowcontrol.apiserver.k8s.io/v1", "flowcontrol.apiserver.k8s.io/v1beta3"];
const NETWORKING: &[&str] = &["networking.k8s.io/v1"];
const RBAC: &[&str] = &["rbac.authorization.k8s.io/v1"];
const STORAGE: &[&str] = &["storage.k8s.io/v1"];

const TEMPLATE_LABELS: Difference = DefaultsBy(workload::default_to_template_labels);
const ROLLBACK_TO: Difference = Converted { to_old: workload::rollback_to_old, to_new: workload::rollback_to_new };
const ON_DELETE: Difference = Defaults("spec", &[("updateStrategy.type", r#""OnDelete""#)]);

const EXTENSIONS_DEPLOYMENT: &[Difference] = &[
    TEMPLATE_LABELS,
    DefaultsBy(workload::default_to_rolling_by_one),
    Defaults("spec", &[("revisionHistoryLimit", "2147483647"), ("progressDeadlineSeconds", "2147483647")]),
    ROLLBACK_TO,
    Rollback,
    OrphansOnDelete,
];

const APPS_DEPLOYMENT: &[Difference] =
    &[TEMPLATE_LABELS, Defaults("spec", &[("revisionHistoryLimit", "2")]), ROLLBACK_TO, Rollback, OrphansOnDelete];

const DAEMON_SET: &[Difference] = &[
    TEMPLATE_LABELS,
    ON_DELETE,
    Converted { to_old: workload::template_generation_to_old, to_new: workload::template_generation_to_new },
    OrphansOnDelete,
];

const STATEFUL_SET: &[Difference] =
    &[TEMPLATE_LABELS, ON_DELETE, AlwaysShown("status", "observedGeneration", "0"), OrphansOnDelete];

/// The `scale` subresource had a kind in each workload's own version.
pub const SCALE_SUCCESSOR: &str = "autoscaling/v1";
pub const SCALE: &[Difference] = &[Converted { to_old: workload::scale_to_old, to_new: workload::scale_to_new }];

const INGRESS: &[Difference] = &[
    Defaults("spec.rules[].http.paths[]", &[("pathType", r#""ImplementationSpecific""#)]),
    Converted { to_old: ingress::backends_to_old, to_new: ingress::backends_to_new },
    Moved("spec", &[("backend", "defaultBackend")]),
];

const WEBHOOKS: &[Difference] = &[
    Defaults(
        "webhooks[]",
        &[
            ("failurePolicy", r#""Ignore""#),
            ("matchPolicy", r#""Exact""#),
            ("sideEffects", r#""Unknown""#),
            ("timeoutSeconds", "30"),
            ("admissionReviewVersions", r#"["v1beta1"]"#),
        ],
    ),
    Converted { to_old: webhook::repeated_names_to_old, to_new: webhook::repeated_names_to_new },
    Converted { to_old: webhook::side_effects_to_old, to_new: webhook::side_effects_to_new },
];

const DEFINITION: &[Difference] = &[
    Defaults("spec", &[("scope", r#""Namespaced""#)]),
    DefaultsBy(custom_resource::default_review_versions),
    Converted { to_old: custom_resource::versions_to_old, to_new: custom_resource::versions_to_new },
    Converted { to_old: custom_resource::schemas_to_old, to_new: custom_resource::schemas_to_new },
    Converted { to_old: custom_resource::approval_to_old, to_new: custom_resource::approval_to_new },
    Converted { to_old: custom_resource::ca_bundle_to_old, to_new: custom_resource::ca_bundle_to_new },
    Moved("spec.versions[].additionalPrinterColumns[]", &[("JSONPath", "jsonPath")]),
    Moved(
        "spec.conversion",
        &[
            ("webhookClientConfig", "webhook.clientConfig"),
            ("conversionReviewVersions", "webhook.conversionReviewVersions"),
        ],
    ),
];

const ACCESS_REVIEW: &[Difference] = &[Moved("spec", &[("group", "groups")])];

const SIGNING_REQUEST: &[Difference] = &[
    Defaults("spec", &[("usages", r#"["digital signature", "key encipherment"]"#)]),
    Defaults("status.conditions[]", &[("status", r#""True""#)]),
    DefaultsBy(signer::default_signer),
];

const DISRUPTION_BUDGET: &[Difference] =
    &[Converted { to_old: others::budget_selector_to_old, to_new: others::budget_selector_to_new }];

const ENDPOINT_SLICE: &[Difference] = &[Converted { to_old: others::topology_to_old, to_new: others::topology_to_new }];

const EVENT: &[Difference] = &[
    Trimmed(others::drop_repeated_source),
    Converted { to_old: others::series_to_old, to_new: others::series_to_new },
];

const ZERO_SHARES: &[Difference] =
    &[Converted { to_old: others::zero_shares_to_old, to_new: others::zero_shares_to_new }];

const ASSURED_SHARES: &[Difference] = &[
    AlwaysShown("spec.limited", "assuredConcurrencyShares", "0"),
    Moved("spec.limited", &[("assuredConcurrencyShares", "nominalConcurrencyShares")]),
];

const NO_CONDITIONS: Difference = AlwaysShown("status", "conditions", "null");
const NO_REPLICAS: Difference = AlwaysShown("status", "currentReplicas", "0");
const NO_QUANTITY: &str = r#""0""#;
const NAME: (&str, &str) = ("metricName", "metric.name");
const SELECTOR: (&str, &str) = ("selector", "metric.selector");
const METRIC_SELECTOR: (&str, &str) = ("metricSelector", "metric.selector");
const OBJECT: (&str, &str) = ("target", "describedObject");
const TARGET: (&str, &str) = ("targetValue", "target.value");
const TARGET_AVERAGE: (&str, &str) = ("targetAverageValue", "target.averageValue");
const TARGET_UTILIZATION: (&str, &str) = ("targetAverageUtilization", "target.averageUtilization");
const CURRENT: (&str, &str) = ("currentValue", "current.value");
const CURRENT_AVERAGE: (&str, &str) = ("currentAverageValue", "current.averageValue");
const CURRENT_UTILIZATION: (&str, &str) = ("currentAverageUtilization", "current.averageUtilization");

#[rustfmt::skip]
const AUTOSCALER: &[Difference] = &[
    AlwaysShown("spec.metrics[].object", "targetValue", NO_QUANTITY),
    AlwaysShown("spec.metrics[].pods", "targetAverageValue", NO_QUANTITY),
    NO_REPLICAS,
    NO_CONDITIONS,
    AlwaysShown("status.currentMetrics[].containerResource", "currentAverageValue", NO_QUANTITY),
    AlwaysShown("status.currentMetrics[].external", "currentValue", NO_QUANTITY),
    AlwaysShown("status.currentMetrics[].object", "currentValue", NO_QUANTITY),
    AlwaysShown("status.currentMetrics[].pods", "currentAverageValue", NO_QUANTITY),
    AlwaysShown("status.currentMetrics[].resource", "currentAverageValue", NO_QUANTITY),
    Moved("spec.metrics[].containerResource", &[TARGET_UTILIZATION, TARGET_AVERAGE]),
    Moved("spec.metrics[].external", &[NAME, METRIC_SELECTOR, TARGET, TARGET_AVERAGE]),
    Moved("spec.metrics[].object", &[OBJECT, NAME, SELECTOR, TARGET, ("averageValue", "target.averageValue")]),
    Moved("spec.metrics[].pods", &[NAME, SELECTOR, TARGET_AVERAGE]),
    Moved("spec.metrics[].resource", &[TARGET_UTILIZATION, TARGET_AVERAGE]),
    Moved("status.currentMetrics[].containerResource", &[CURRENT_UTILIZATION, CURRENT_AVERAGE]),
    Moved("status.currentMetrics[].external", &[NAME, METRIC_SELECTOR, CURRENT, CURRENT_AVERAGE]),
    Moved("status.currentMetrics[].object", &[OBJECT, NAME, SELECTOR, CURRENT, ("averageValue", "current.averageValue")]),
    Moved("status.currentMetrics[].pods", &[NAME, SELECTOR, CURRENT_AVERAGE]),
    Moved("status.currentMetrics[].resource", &[CURRENT_UTILIZATION, CURRENT_AVERAGE]),
    Converted { to_old: autoscaler::target_types_to_old, to_new: autoscaler::target_types_to_new },
    Converted { to_old: autoscaler::behavior_to_old, to_new: autoscaler::behavior_to_new },
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::removed_apis::schema::Message;

    #[test]
    fn the_schema_has_every_version_of_every_row() {
        for row in REMOVED.iter().filter(|row| !row.successors.is_empty()) {
            for api_version in row.successors.iter().chain([&row.api_version]) {
                assert!(Message::of_kind(api_version, row.kind).is_some(), "{api_version} {}", row.kind);
            }
        }
    }

    #[test]
    fn a_row_that_changes_no_reply_has_its_successors_fields() {
        for row in REMOVED.iter().filter(|row| !row.has(Difference::changes_replies)) {
            let message = |api_version| Message::of_kind(api_version, row.kind).unwrap();
            let is_same = |successor: &&'static str| message(row.api_version).is_encoded_as(message(successor));
            assert!(row.successors.iter().all(is_same), "{} {}", row.api_version, row.kind);
        }
    }

    #[test]
    fn every_value_is_json() {
        for difference in REMOVED.iter().flat_map(|row| row.differences) {
            let values = match difference {
                Defaults(_, defaults) => defaults.iter().map(|(_, value)| value).collect(),
                AlwaysShown(_, _, value) => vec![value],
                _ => Vec::new(),
            };
            values.iter().for_each(|value| drop(serde_json::from_str::<serde_json::Value>(value).unwrap()));
        }
    }

    #[test]
    fn the_reference_page_lists_every_row() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/translation.md")).unwrap();
        for Removed { api_version, kind, release, .. } in REMOVED {
            let is_listed = |line: &str| {
                let words: Vec<_> = line.split([' ', '`', ',']).collect();
                [api_version, kind, release].iter().all(|word| words.contains(word))
            };
            assert!(page.lines().any(is_listed), "{api_version} {kind}");
        }
    }
}
