//! Tells a vcluster's Service from others, and where it leads.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::ServiceSpec;

use super::object::{MANAGED_BY, Metadata, Object};
use crate::config::vcluster::{Obstacle, Selection, VclusterService};
use crate::config::{ANNOTATION_PREFIX, LONGEST_ANNOTATION};
use crate::error::SetupError;

/// Since vcluster 0.24 and some patches before it, the chart puts this on the one Service that leads to the API.
const SERVICE_LABEL: &str = "vcluster.loft.sh/service";
/// More than there are to choose from.
const MOST_ANNOTATIONS: usize = 12;

/// The host leaves out what syncers have written, so that tenants' Services cost the gateway nothing.
pub fn selector(selection: Selection) -> String {
    match selection {
        Selection::App => format!("app=vcluster,!{MANAGED_BY}"),
        Selection::ServiceLabelAlone => format!("app!=vcluster,{SERVICE_LABEL}=true,!{MANAGED_BY}"),
    }
}

/// None if it is no vcluster's, or no longer.
pub fn read(Object { metadata, spec, .. }: Object, selection: Selection) -> Option<VclusterService> {
    if !leads_to_api(&metadata) || metadata.is_synced() || metadata.deletion_timestamp.is_some() {
        return None;
    }
    let id = metadata.id()?;
    let ours = metadata.annotations.into_iter().filter(|(key, _)| key.starts_with(ANNOTATION_PREFIX));
    // Enough of a long value is kept for it to be refused.
    let clipped = ours.map(|(key, value)| (key, value.trim().chars().take(LONGEST_ANNOTATION + 1).collect()));
    Some(VclusterService {
        id,
        uid: metadata.uid,
        selection,
        address: address(&spec.unwrap_or_default()),
        annotations: clipped.take(MOST_ANNOTATIONS).collect(),
    })
}

/// Every chart names that Service after the release, and the headless one and etcd's otherwise.
fn leads_to_api(service: &Metadata) -> bool {
    match service.labels.get(SERVICE_LABEL) {
        Some(value) => value == "true",
        None => service.labels.get("release") == Some(&service.name),
    }
}

/// The host chooses a cluster IP, and with a selector its endpoints too, from the pods of the Service's namespace.
fn address(spec: &ServiceSpec) -> Result<SocketAddr, Obstacle> {
    const FIX: &str = "give controlPlane.service.spec the type ClusterIP, NodePort or LoadBalancer, with a cluster IP";
    if spec.type_.as_deref() == Some("ExternalName") {
        return Err(SetupError::new("its Service is an ExternalName, which the gateway does not follow", FIX).into());
    }
    let ip = spec.cluster_ip.as_ref().and_then(|ip| ip.parse::<IpAddr>().ok());
    let ip = ip.ok_or_else(|| SetupError::new("its Service has no cluster IP", FIX))?;
    let port = spec.ports.iter().flatten().find(|port| port.name.as_deref() == Some("https"));
    let port = port.and_then(|port| u16::try_from(port.port).ok()).ok_or_else(|| {
        SetupError::new("its Service has no port named https", "name the API's port so in controlPlane.service.spec")
    })?;
    if spec.selector.as_ref().is_none_or(BTreeMap::is_empty) {
        return Err(Obstacle::Unreachable(SetupError::new(
            "its Service has no selector, and the gateway does not follow endpoints that were written by hand",
            "let the Service select the vcluster's pods, or list the cluster in --config",
        )));
    }
    Ok(SocketAddr::new(ip, port))
}
