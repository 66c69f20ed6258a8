//! The parts of the host's objects that discovery uses.
//!
//! k8s-openapi's types read `managedFields` too, where a tenant can store a time or a nesting that they refuse. One such
//! object would end every list and watch.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ServiceSpec;
use serde::Deserialize;

use crate::config::vcluster::VclusterId;

/// A syncer's label on what it writes.
pub const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";

/// A Service or a Secret.
#[derive(Clone, Deserialize)]
pub struct Object {
    pub metadata: Metadata,
    pub spec: Option<ServiceSpec>,
    pub data: Option<BTreeMap<String, ByteString>>,
}

/// A StatefulSet or a Deployment.
#[derive(Deserialize)]
pub struct Workload {
    #[serde(skip)]
    pub resource: &'static str,
    pub metadata: Metadata,
    pub spec: WorkloadSpec,
}

#[derive(Deserialize)]
pub struct WorkloadSpec {
    pub replicas: Option<i32>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub deletion_timestamp: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Metadata {
    pub fn id(&self) -> Option<VclusterId> {
        format!("{}/{}", self.namespace, self.name).parse().ok()
    }

    /// Whether a syncer made the object, from one that anybody inside a vcluster may have written.
    pub fn is_synced(&self) -> bool {
        self.labels.contains_key(MANAGED_BY) || self.annotations.contains_key("vcluster.loft.sh/object-name")
    }
}
