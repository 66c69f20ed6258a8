//! What a cluster must say, and must not, when the process serves others too.

use crate::config::ClusterConfig;
use crate::error::SetupError;

/// A cluster that has neighbours takes only the requests and the users that it names.
pub fn check_bounded(cluster: &ClusterConfig) -> Result<(), SetupError> {
    if cluster.server_names.is_empty() && cluster.path_prefix.is_empty() {
        return Err(SetupError::new(
            "it has neither serverNames nor pathPrefix, so it would get the requests for any cluster that is removed",
            "give it serverNames or a pathPrefix; only a proxy's sole cluster may lack both",
        ));
    }
    cluster.require_oidc_rule()
}

pub fn check_apart(earlier: &ClusterConfig, new: &ClusterConfig) -> Result<(), SetupError> {
    if earlier.name == new.name {
        return Err(SetupError::new("the name is used twice", "give each cluster its own name"));
    }
    if would_inherit(earlier, new) || would_inherit(new, earlier) {
        return Err(SetupError::new(
            format!("it and cluster {:?} match the same requests, so one would get the other's", earlier.name),
            "give each cluster its own serverNames or pathPrefix",
        ));
    }
    if share_a_name(earlier, new) && earlier.serving != new.serving {
        return Err(SetupError::new(
            format!("it shares a server name with cluster {:?}, but not the certificate", earlier.name),
            "give both the same serverNames and certificate settings",
        ));
    }
    Ok(())
}

/// Whether the requests for `removed` would run in `heir` without it. Under a shorter prefix they name no API path.
fn would_inherit(heir: &ClusterConfig, removed: &ClusterConfig) -> bool {
    (heir.server_names.is_empty() || share_a_name(heir, removed)) && heir.path_prefix == removed.path_prefix
}

fn share_a_name(one: &ClusterConfig, other: &ClusterConfig) -> bool {
    one.server_names.iter().any(|name| other.server_names.contains(name))
}
